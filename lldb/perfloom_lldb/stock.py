"""The commands against lldb-server or gdbserver, with nothing of perfloom on the target."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import lldb
from perfloom_lldb import host
from perfloom_lldb.backend import Failure
from perfloom_lldb.capture import Capture, Pmu, probe
from perfloom_lldb.counters import Counters
from perfloom_lldb.inferior import Inferior
from perfloom_lldb.served import Served


class Stock:
    def __init__(self, process: lldb.SBProcess) -> None:
        self.inferior = Inferior(process)
        self.pmu: Pmu | None = None
        self.captures: dict[int, Capture] = {}
        self.counters: Counters | None = None
        self.replay = host.Replay(self.inferior.target)

    def _status(self) -> str:
        lines = [
            f"thread {tid} is traced by pt into a ring of {capture.size} bytes\n"
            for tid, capture in self.captures.items()
        ]
        return "".join(lines) or "no thread is traced\n"

    def start_trace(self, tids: Sequence[int], size: int) -> str:
        self.pmu = self.pmu or probe(self.inferior)
        for tid in tids:
            if tid not in self.captures:
                self.captures[tid] = Capture(self.inferior, self.pmu, tid, size)
        return self._status()

    def stop_trace(self, tids: Sequence[int]) -> str:
        for tid in tids:
            if tid in self.captures:
                self.captures.pop(tid).close()
        return self._status()

    def _bundle(self, tid: int) -> AbstractContextManager[Path]:
        if not self.pmu or tid not in self.captures:
            raise Failure(f"thread {tid} is not traced, so it has no history; see intel-pt-start")
        return host.bundle(self.inferior, self.pmu.cpu, {tid: self.captures[tid].read()})

    def history(self, tid: int, flags: Sequence[str]) -> str:
        with self._bundle(tid) as folder:
            return host.history(folder, flags)

    def move(self, thread: lldb.SBThread, stride: str) -> str:
        """The server knows only the present, so the past is shown in a target of its own."""
        if not stride.startswith("back"):
            raise Failure("this is the present; go back first")
        origin = self.inferior.target
        with self._bundle(thread.GetThreadID()) as folder:
            process = self.replay.show(folder)
        index = origin.GetDebugger().GetIndexOfTarget(origin)
        note = f"This target is the past; 'target select {index}' returns to the program.\n"
        return note + Served(process).move(process.GetSelectedThread(), stride)

    def start_counting(self, events: Sequence[str]) -> str:
        counters = Counters(self.inferior, events)
        self.stop_counting()
        self.counters = counters
        return "counting from now on\n"

    def stop_counting(self) -> str:
        counters, self.counters = self.counters, None
        if counters:
            counters.close()
        return ""

    def counts(self) -> str:
        if not self.counters:
            raise Failure("nothing is being counted; start with 'perfcount EVENT...'")
        return self.counters.table()
