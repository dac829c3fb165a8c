"""Loads the program's shared libraries where LLDB has not: it misreads gdbserver's list of them."""

from xml.etree import ElementTree

import lldb
from perfloom_lldb.backend import Failure, run_command

HEADER_SIZE = 1024  # holds the build id


def _read_list(process: lldb.SBProcess) -> str:
    text = ""
    while True:
        request = f"qXfer:libraries-svr4:read::{len(text.encode()):x},fff"
        output = run_command(process, f"process plugin packet send {request}")
        reply = output.partition("response: ")[2].removesuffix("\n")
        text += reply[1:]
        if not reply.startswith("m"):
            return text if reply.startswith("l") else ""


def _is_loaded_at(process: lldb.SBProcess, path: str, address: int) -> bool:
    """The file of that name on this machine may be another build."""
    try:
        with open(path, "rb") as file:
            header = file.read(HEADER_SIZE)
    except OSError:
        return False
    return bool(header == process.ReadMemory(address, HEADER_SIZE, lldb.SBError()))


def load_missing(process: lldb.SBProcess) -> None:
    target = process.GetTarget()
    headers = {each.GetObjectFileHeaderAddress().GetLoadAddress(target) for each in target.modules}
    try:
        libraries = ElementTree.fromstring(_read_list(process) or "<none/>")
    except ElementTree.ParseError as error:
        raise Failure(f"cannot read the server's list of libraries: {error}") from None
    for library in libraries:
        path, address = library.get("name", ""), int(library.get("l_addr", "0"), 16)
        if address not in headers and _is_loaded_at(process, path, address):
            target.SetModuleLoadAddress(target.AddModule(path, None, None), address)
