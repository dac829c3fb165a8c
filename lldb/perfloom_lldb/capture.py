"""Intel PT that the debugged program captures of itself, into a ring that it maps."""

import errno
import mmap
import re
import struct
from contextlib import ExitStack
from dataclasses import dataclass

from perfloom_lldb.backend import Failure
from perfloom_lldb.inferior import EXCLUDE_HV, EXCLUDE_KERNEL, Inferior, perf_attr, perf_event_open
from perfloom_lldb.packets import PSB, without_expressions

DEVICE = "/sys/bus/event_source/devices/intel_pt"
PAGE = 4096
HEADER_SIZE = 2 * PAGE  # the kernel's control page, and the least data ring
AUX_HEAD_AT, AUX_OFFSET_AT, AUX_SIZE_AT = 1056, 1072, 1080
IOCTL_ENABLE, IOCTL_DISABLE = 0x2400, 0x2401
# Without return compression, a stretch of packets can be cut out and the rest still decodes.
CONFIG_BITS = ("pt", "branch", "noretcomp")


@dataclass(frozen=True)
class Pmu:
    attr: bytes
    cpu: dict[str, int]


def probe(inferior: Inferior) -> Pmu:
    paths = [f"{DEVICE}/type", "/proc/cpuinfo", *(f"{DEVICE}/format/{bit}" for bit in CONFIG_BITS)]
    kind, cpu_info, *formats = inferior.read_files(paths)
    if kind is None:
        raise Failure(
            "the target has no Intel PT; debug it through 'perfloom serve', "
            "which traces without the hardware"
        )
    bits = [re.match(r"config:(\d+)", text or "") for text in formats]
    cpu = {}
    for key, label in {"family": "cpu family", "model": "model", "stepping": "stepping"}.items():
        found = re.search(rf"^{label}\s*: (\d+)", cpu_info or "", re.MULTILINE)
        cpu[key] = int(found[1]) if found else 0
    config = sum(1 << int(bit[1]) for bit in bits if bit)
    return Pmu(perf_attr(int(kind), config, EXCLUDE_KERNEL | EXCLUDE_HV), cpu)


class Capture:
    """One thread's. The ring is mapped read-only, which makes the hardware overwrite it."""

    def __init__(self, inferior: Inferior, pmu: Pmu, tid: int, size: int) -> None:
        self.inferior = inferior
        self.size = max(PAGE, 1 << (size - 1).bit_length())
        self.start = inferior.process.GetThreadByID(tid).GetFrameAtIndex(0).GetPC()
        try:
            with ExitStack() as undo:
                self._open(pmu, tid, undo)
                self.undo = undo.pop_all()
        except OSError as error:
            remedy = (
                "ask for a smaller buffer"
                if error.errno in (errno.EPERM, errno.ENOMEM)
                else "see kernel.perf_event_paranoid on the target"
            )
            raise Failure(f"cannot trace thread {tid}: {error.strerror}; {remedy}") from None

    def _open(self, pmu: Pmu, tid: int, undo: ExitStack) -> None:
        inferior = self.inferior
        with inferior.scratch(len(pmu.attr), pmu.attr) as attr:
            name, arguments = perf_event_open(attr, tid)
            self.fd = inferior.call(name, *arguments)
        undo.callback(inferior.call, "close", self.fd)
        writable = mmap.PROT_READ | mmap.PROT_WRITE
        self.header = inferior.call("mmap", 0, HEADER_SIZE, writable, mmap.MAP_SHARED, self.fd, 0)
        undo.callback(inferior.call, "munmap", self.header, HEADER_SIZE)
        inferior.evaluate(
            f"*(long *){self.header + AUX_OFFSET_AT}UL = {HEADER_SIZE};"
            f"*(long *){self.header + AUX_SIZE_AT}UL = {self.size};"
        )
        self.ring = inferior.call(
            "mmap", 0, self.size, mmap.PROT_READ, mmap.MAP_SHARED, self.fd, HEADER_SIZE
        )
        undo.callback(inferior.call, "munmap", self.ring, self.size)
        inferior.call("ioctl", self.fd, IOCTL_ENABLE, 0)

    def read(self) -> bytes:
        """What the ring holds, from its oldest PSB on, of the program's own instructions."""
        # A debugger cannot read the kernel's pages, so the program copies them.
        with self.inferior.scratch(self.size + 8) as copy:
            self.inferior.call_all(
                [("ioctl", (self.fd, IOCTL_DISABLE, 0))],
                then=f"for (long perfloom_at = 0; perfloom_at < {self.size // 8}; perfloom_at++)"
                f" ((long *){copy}UL)[perfloom_at] = ((long *){self.ring}UL)[perfloom_at];"
                f"*(long *){copy + self.size}UL = *(long *){self.header + AUX_HEAD_AT}UL;",
            )
            data = self.inferior.read(copy, self.size + 8)
        self.inferior.call("ioctl", self.fd, IOCTL_ENABLE, 0)
        head = struct.unpack_from("<Q", data, self.size)[0] % self.size
        packets = data[head : self.size] + data[:head]
        if PSB not in packets:
            return b""
        start = None if any(data[head : self.size]) else self.start
        return without_expressions(packets[packets.find(PSB) :], self.inferior.pauses, start)

    def close(self) -> None:
        self.undo.close()
