"""What the commands need from a connection, whichever server is at its other end."""

from collections.abc import Sequence
from typing import Protocol

import lldb


class Failure(Exception):
    """A message for the user."""


class Backend(Protocol):
    def start_trace(self, tids: Sequence[int], size: int) -> str: ...

    def stop_trace(self, tids: Sequence[int]) -> str: ...

    def history(self, tid: int, flags: Sequence[str]) -> str:
        """`flags` are those of `perfloom history`."""

    def move(self, thread: lldb.SBThread, stride: str) -> str:
        """`stride` is one of `monitor stride`."""

    def start_counting(self, events: Sequence[str]) -> str: ...

    def stop_counting(self) -> str: ...

    def counts(self) -> str: ...


def run_command(subject: lldb.SBProcess | lldb.SBTarget, command: str) -> str:
    """Runs an LLDB command on that process or target, and gives its output."""
    result = lldb.SBCommandReturnObject()
    context = lldb.SBExecutionContext(subject)
    interpreter = context.GetTarget().GetDebugger().GetCommandInterpreter()
    interpreter.HandleCommand(command, context, result)
    if not result.Succeeded():
        raise Failure((result.GetError() or "").removeprefix("error: ").strip())
    return str(result.GetOutput() or "")


def check(error: lldb.SBError, doing: str) -> None:
    if error.Fail():
        raise Failure(f"cannot {doing}: {error.GetCString()}")
