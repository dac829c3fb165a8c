"""Backtraces in the past. LLDB cannot unwind without a stack, so the frames come from the trace.

They are printed and not handed to LLDB: its scripted frame providers deadlock in version 22.
"""

from collections.abc import Iterator

import lldb


def from_server(thread: lldb.SBThread) -> list[tuple[int, int]] | None:
    """Each frame's address, and one in its line. Empty in the present; None for another server."""
    text = lldb.SBStream()
    if not thread.GetInfoItemByPathAsString("perfloom.frames", text):
        return None
    numbers = [int(word, 16) for word in (text.GetData() or "").split()]
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _at(file: lldb.SBFileSpec, line: int) -> str:
    return f" at {file.GetFilename()}:{line}" if file and line else ""


def _places(address: lldb.SBAddress) -> Iterator[str]:
    """The inlined calls at an address, innermost first, and then the function that holds them."""
    context = address.GetSymbolContext(lldb.eSymbolContextEverything)
    module = f"{context.module.file.basename}`" if context.module else ""
    source = _at(context.line_entry.file, context.line_entry.line)
    block = context.block.GetContainingInlinedBlock()
    while block:
        yield f"{module}{block.GetInlinedName()}{source} [inlined]"
        source = _at(block.GetInlinedCallSiteFile(), block.GetInlinedCallSiteLine())
        block = block.GetParent().GetContainingInlinedBlock()
    yield f"{module}{context.function.name or context.symbol.name or '??'}{source}"


def backtrace(thread: lldb.SBThread) -> list[str]:
    """One line for each frame; none unless the thread is in the past."""
    target = thread.GetProcess().GetTarget()
    places = (
        f"{address:#018x} {place}"
        for address, in_line in from_server(thread) or []
        for place in _places(target.ResolveLoadAddress(in_line))
    )
    return [
        f"    frame #{index}: {''.join(c if c.isprintable() else ascii(c)[1:-1] for c in place)}\n"
        for index, place in enumerate(places)
    ]
