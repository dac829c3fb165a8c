"""Calls the C library of the debugged program, by evaluating expressions in it."""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import lldb
from perfloom_lldb import libraries
from perfloom_lldb.backend import Failure, check

Call = tuple[str, Sequence[int]]

SYS_PERF_EVENT_OPEN = 298
PERF_FLAG_FD_CLOEXEC = 8
PERF_ATTR_SIZE = 112
INHERIT, EXCLUDE_KERNEL, EXCLUDE_HV = 1 << 1, 1 << 5, 1 << 6
RETURN_INT = {"open", "close", "ioctl", "munmap"}
TIMEOUT_MICROSECONDS = 30_000_000


def perf_attr(kind: int, config: int, flags: int, read_format: int = 0) -> bytes:
    fields = struct.pack("<IIQQQQQ", kind, PERF_ATTR_SIZE, config, 0, 0, read_format, flags)
    return fields.ljust(PERF_ATTR_SIZE, b"\0")


def perf_event_open(attr_address: int, tid: int) -> Call:
    return "syscall", (SYS_PERF_EVENT_OPEN, attr_address, tid, -1, -1, PERF_FLAG_FD_CLOEXEC)


class Inferior:
    def __init__(self, process: lldb.SBProcess) -> None:
        self.process = process
        self.target = process.GetTarget()
        if not self.target.GetTriple().startswith("x86_64"):
            raise Failure(f"this needs an x86-64 Linux target, not {self.target.GetTriple()}")
        self.is_static = not self.target.GetModuleAtIndex(0).FindSection(".interp")
        self.pauses: set[int] = set()  # where a thread stood when it was made to run an expression

    def function(self, name: str) -> int:
        """The definition that the dynamic linker would take. LLDB calls no weak one external."""
        for module in self.target.modules:
            file = module.file.basename or ""
            is_c_library = file.startswith(("libc.", "libc-", "ld-musl")) or self.is_static
            for found in module.FindSymbols(name, lldb.eSymbolTypeCode):
                address = int(found.symbol.GetStartAddress().GetLoadAddress(self.target))
                is_exported = found.symbol.IsExternal() and not file.startswith("ld-")
                if address != lldb.LLDB_INVALID_ADDRESS and (is_exported or is_c_library):
                    return address
        raise Failure(
            f"the program has no {name}() to call: run it until its C library is loaded, "
            "or debug it through 'perfloom serve'"
        )

    def evaluate(self, statements: str) -> None:
        options = lldb.SBExpressionOptions()
        options.SetLanguage(lldb.eLanguageTypeC_plus_plus)
        options.SetIgnoreBreakpoints(True)
        options.SetUnwindOnError(True)
        options.SetTryAllThreads(False)
        options.SetSuppressPersistentResult(True)
        options.SetTimeoutInMicroSeconds(TIMEOUT_MICROSECONDS)
        thread = self.process.GetSelectedThread()
        self.pauses.add(thread.GetFrameAtIndex(0).GetPC())
        with outside_system_call(thread):
            value = thread.GetFrameAtIndex(0).EvaluateExpression(f"{statements} 0", options)
        check(value.GetError(), "evaluate an expression in the program")

    def call_all(self, calls: Sequence[Call], then: str = "") -> list[int]:
        """The results, with -errno for a failure. The program's own errno is left as it was."""
        with self.scratch(8 * len(calls) + 8) as results:
            errno = f"*((int *(*)()){self.function('__errno_location')}UL)()"
            code = [f"int perfloom_kept = {errno}; long perfloom_got;"]
            for index, (name, arguments) in enumerate(calls):
                returned = "int" if name in RETURN_INT else "long"
                words = ", ".join(f"{argument}L" for argument in arguments)
                code.append(
                    f"perfloom_got = (({returned} (*)(long, ...)){self.function(name)}UL)({words});"
                    f"if (perfloom_got == -1) perfloom_got = -{errno};"
                    f"((long *){results}UL)[{index}] = perfloom_got;"
                )
            self.evaluate(f"{' '.join(code)} {then} {errno} = perfloom_kept;")
            return list(struct.unpack(f"<{len(calls)}q", self.read(results, 8 * len(calls))))

    def call(self, name: str, *arguments: int) -> int:
        (result,) = self.call_all([(name, arguments)])
        if result < 0:
            raise OSError(-result, os.strerror(-result))
        return result

    @contextmanager
    def scratch(self, size: int, content: bytes = b"") -> Iterator[int]:
        libraries.load_missing(self.process)
        self.function("mmap")  # LLDB needs it to allocate, and would never try again
        error = lldb.SBError()
        permissions = lldb.ePermissionsReadable | lldb.ePermissionsWritable
        thread = self.process.GetSelectedThread()
        self.pauses.add(thread.GetFrameAtIndex(0).GetPC())
        with outside_system_call(thread):
            address = self.process.AllocateMemory(size, permissions, error)
        check(error, "allocate memory in the program")
        try:
            if content:
                self.process.WriteMemory(address, content, error)
                check(error, "write to the program's memory")
            yield address
        finally:
            self.process.DeallocateMemory(address)

    def read(self, address: int, size: int) -> bytes:
        if not size:
            return b""
        error = lldb.SBError()
        data = self.process.ReadMemory(address, size, error)
        check(error, "read the program's memory")
        return bytes(data)

    def read_files(self, paths: Sequence[str]) -> list[str | None]:
        """The first page of each file of the target, or None where there is no such file."""
        page = 4096
        names = b"".join(path.encode().ljust(page, b"\0") for path in paths)
        with self.scratch(len(names), names) as base:
            pages = range(base, base + len(names), page)
            fds = self.call_all([("open", (name, os.O_RDONLY)) for name in pages])
            reads: list[Call] = [
                ("read", (fd, at, page)) for fd, at in zip(fds, pages, strict=True)
            ]
            sizes = self.call_all(reads + [("close", (fd,)) for fd in fds if fd >= 0])
            return [
                self.read(at, size).decode(errors="replace") if size >= 0 else None
                for at, size in zip(pages, sizes, strict=False)
            ]


@contextmanager
def outside_system_call(thread: lldb.SBThread) -> Iterator[None]:
    """Under gdbserver the kernel would restart an interrupted call at the expression's address.

    Reading this register matters too: there LLDB writes all registers at once, fetched or not.
    """
    register = thread.GetFrameAtIndex(0).FindRegister("orig_rax")
    number = register.GetValueAsSigned() if register.IsValid() else -1
    if number != -1:
        register.SetValueFromCString(str(2**64 - 1))
    try:
        yield
    finally:
        if number != -1:
            thread.GetFrameAtIndex(0).FindRegister("orig_rax").SetValueFromCString(str(number))
