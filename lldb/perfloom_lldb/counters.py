"""Counters that the debugged program opens on itself."""

import errno
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from perfloom_lldb.backend import Failure
from perfloom_lldb.inferior import (
    EXCLUDE_HV,
    EXCLUDE_KERNEL,
    INHERIT,
    Inferior,
    perf_attr,
    perf_event_open,
)

HARDWARE, SOFTWARE, CACHE = 0, 1, 3
EVENTS = {
    **{
        name: (kind, config)
        for kind, rows in {
            HARDWARE: "cycles,cpu-cycles instructions cache-references cache-misses "
            "branches,branch-instructions branch-misses bus-cycles stalled-cycles-frontend "
            "stalled-cycles-backend ref-cycles",
            SOFTWARE: "cpu-clock task-clock page-faults,faults context-switches,cs "
            "cpu-migrations,migrations minor-faults major-faults alignment-faults "
            "emulation-faults",
        }.items()
        for config, names in enumerate(rows.split())
        for name in names.split(",")
    },
    **{
        f"{cache}-{access}": (CACHE, number | bits)
        for number, cache in enumerate(["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB"])
        for access, bits in {
            "loads": 0,
            "stores": 0x100,
            "load-misses": 0x10000,
            "store-misses": 0x10100,
        }.items()
    },
}
CLOCKS = {EVENTS["cpu-clock"], EVENTS["task-clock"]}
KERNEL_ONLY = {EVENTS["context-switches"], EVENTS["cpu-migrations"]}
READING = struct.Struct("<QQQ")  # the value, and the times that it was enabled and running
READ_WITH_TIMES = 3


@dataclass
class Counter:
    name: str
    event: tuple[int, int]
    fds: list[int] = field(default_factory=list)
    trouble: str = ""
    shown: tuple[int, ...] = (0, 0, 0)

    def line(self, reading: Sequence[int]) -> str:
        value, enabled, running = reading
        if self.trouble or (enabled and not running):
            return f"{self.trouble or '<not counted>':>18}      {self.name}\n"
        scaled = value * enabled // running if running else value
        share = f"  ({running / enabled:.2%})" if running < enabled else ""
        if self.event in CLOCKS:
            return f"{scaled / 1e6:18,.2f} msec {self.name}{share}\n"
        return f"{scaled:18,}      {self.name}{share}\n"


class Counters:
    def __init__(self, inferior: Inferior, names: Sequence[str]) -> None:
        for name in names:
            if name not in EVENTS:
                raise Failure(f"unknown event '{name}'; the events are {', '.join(EVENTS)}")
        self.inferior = inferior
        self.counters = [Counter(name, EVENTS[name]) for name in names]
        try:
            for counter in self.counters:
                self._open(counter)
        except Failure:
            self.close()
            raise

    def _open_on_threads(self, counter: Counter, flags: int) -> int:
        """Gives an errno value, or 0."""
        attr = perf_attr(*counter.event, INHERIT | flags, READ_WITH_TIMES)
        tids = [thread.GetThreadID() for thread in self.inferior.process]
        with self.inferior.scratch(len(attr), attr) as address:
            results = self.inferior.call_all([perf_event_open(address, tid) for tid in tids])
        counter.fds += [fd for fd in results if fd >= 0]
        return max(0, -min(results))

    def _open(self, counter: Counter) -> None:
        failure = self._open_on_threads(counter, 0)
        if failure == errno.EACCES and counter.event in KERNEL_ONLY:
            counter.trouble = "<not permitted>"
            return
        if failure == errno.EACCES:
            counter.name += ":u"
            failure = self._open_on_threads(counter, EXCLUDE_KERNEL | EXCLUDE_HV)
        if failure in (errno.ENOENT, errno.EOPNOTSUPP, errno.ENODEV, errno.EINVAL):
            counter.trouble = "<not supported>"
        elif failure:
            raise Failure(f"the program cannot count {counter.name}: {os.strerror(failure)}")

    def _read(self) -> dict[int, tuple[int, ...]]:
        fds = [fd for counter in self.counters for fd in counter.fds]
        size = READING.size
        with self.inferior.scratch(size * len(fds) + size) as base:
            sizes = self.inferior.call_all(
                [("read", (fd, base + size * index, size)) for index, fd in enumerate(fds)]
            )
            if any(got != size for got in sizes):
                raise Failure("the program has closed its counters; start counting again")
            readings = READING.iter_unpack(self.inferior.read(base, size * len(fds)))
        return dict(zip(fds, readings, strict=True))

    def table(self) -> str:
        readings = self._read()
        recent, whole = "Since the last perfcount:\n", "Since counting began:\n"
        for counter in self.counters:
            total = tuple(sum(readings[fd][part] for fd in counter.fds) for part in range(3))
            recent += counter.line([a - b for a, b in zip(total, counter.shown, strict=True)])
            whole += counter.line(total)
            counter.shown = total
        return recent + whole

    def close(self) -> None:
        self.inferior.call_all([("close", (fd,)) for each in self.counters for fd in each.fds])
