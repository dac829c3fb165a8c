"""Decodes captured packets on the debugger's machine, with the perfloom program."""

import json
import os
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import lldb
from perfloom_lldb.backend import Failure, run_command
from perfloom_lldb.inferior import Inferior
from perfloom_lldb.served import synchronous


def find_program() -> str:
    """Named by PERFLOOM, installed with this script, built beside it, or on PATH."""
    scripts = Path(__file__).resolve().parent.parent
    near = [scripts.parent.parent / "bin" / "perfloom", scripts.parent / "build" / "perfloom"]
    named = os.environ.get("PERFLOOM")
    for candidate in [named] if named else [*map(str, near), "perfloom"]:
        if found := shutil.which(candidate):
            return found
    raise Failure("cannot find the perfloom program: put it on PATH, or name it in PERFLOOM")


def _copy_vdso(inferior: Inferior, address: int, path: Path) -> None:
    header = inferior.read(address, 64)
    table, entry_size, count = struct.unpack_from("<Q10xHH", header, 40)
    path.write_bytes(inferior.read(address, table + entry_size * count))


def _describe_modules(inferior: Inferior, folder: Path) -> Iterator[dict[str, str]]:
    for module in inferior.target.modules:
        address = module.GetObjectFileHeaderAddress().GetLoadAddress(inferior.target)
        path = module.GetFileSpec().fullpath
        if address == lldb.LLDB_INVALID_ADDRESS:
            continue
        if path.startswith("[vdso]"):
            _copy_vdso(inferior, address, folder / "vdso")
            yield {"systemPath": "[vdso]", "file": "vdso", "loadAddress": hex(address)}
        elif os.path.isfile(path):
            yield {"systemPath": path, "loadAddress": hex(address)}


@contextmanager
def bundle(
    inferior: Inferior, cpu: Mapping[str, int], traces: Mapping[int, bytes]
) -> Iterator[Path]:
    """A private folder that holds an LLDB trace bundle."""
    with tempfile.TemporaryDirectory(prefix="perfloom-") as name:
        folder = Path(name)
        for tid, packets in traces.items():
            (folder / f"{tid}.pt").write_bytes(packets)
        process = {
            "pid": inferior.process.GetProcessID(),
            "threads": [{"tid": tid, "iptTrace": f"{tid}.pt"} for tid in traces],
            "modules": list(_describe_modules(inferior, folder)),
        }
        cpu_info: dict[str, object] = {"vendor": "GenuineIntel", **cpu}
        description = {"type": "intel-pt", "cpuInfo": cpu_info, "processes": [process]}
        (folder / "trace.json").write_text(json.dumps(description))
        yield folder


def history(folder: Path, flags: Sequence[str]) -> str:
    command = [find_program(), "history", "-i", str(folder), *flags]
    result = subprocess.run(
        command, capture_output=True, errors="replace", stdin=subprocess.DEVNULL
    )
    if result.returncode:
        raise Failure(result.stderr.strip())
    return result.stdout + result.stderr


class Replay:
    """A second target, in which `perfloom serve` shows a bundle as a saved trace.

    It is used again for each bundle: LLDB can crash when a target with a process is deleted.
    """

    def __init__(self, origin: lldb.SBTarget) -> None:
        self.origin = origin
        self.debugger = origin.GetDebugger()
        self.target = lldb.SBTarget()
        self.server: subprocess.Popen[str] | None = None

    def show(self, folder: Path) -> lldb.SBProcess:
        self._end()
        socket = folder / "socket"
        try:
            self._serve(folder, socket)
            if not self.target.IsValid():
                self.target = self.debugger.CreateTarget(self.origin.GetExecutable().fullpath)
            self.debugger.SetSelectedTarget(self.target)
            # ConnectRemote() would leave the first stop to LLDB's event thread, which then races
            # with the first move and keeps the frames from before it.
            with synchronous(self.debugger):
                run_command(self.target, f"process connect -p gdb-remote 'unix-connect://{socket}'")
        except Failure:
            self._end()
            self.debugger.SetSelectedTarget(self.origin)
            raise
        return self.target.GetProcess()

    def _serve(self, folder: Path, socket: Path) -> None:
        self.server = subprocess.Popen(
            [find_program(), "serve", str(socket), "-i", str(folder)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,  # Ctrl-C in LLDB is not for it
        )
        said = ""
        for line in self.server.stderr or ():
            if line.startswith("perfloom: serving"):
                return
            said += line
        raise Failure(said.strip())

    def _end(self) -> None:
        if self.target.GetProcess().is_alive:
            self.target.GetProcess().Detach()
        if self.server:
            self.server.terminate()
            self.server.communicate()
            self.server = None
