"""Cuts the debugger's own expressions out of a thread's Intel PT packets.

An expression runs in the traced thread, in code that is gone when the trace is decoded. It shows as
a stop at one address, some tracing elsewhere, and a start at the first address again.
"""

from collections.abc import Iterator, Set
from typing import NamedTuple

PSB = b"\x02\x82" * 8
PSB_END, MODE_64_BIT = b"\x02\x23", b"\x99\x01"
TIP, TIP_PGE, TIP_PGD, FUP = 0x0D, 0x11, 0x01, 0x1D
ADDRESS_SIZES = {0: 0, 1: 2, 2: 4, 3: 6, 4: 6, 6: 8}
WHOLE_ADDRESS = 6 << 5
SIZES = {0x19: 8, 0x59: 2, 0x99: 2}  # TSC, MTC, MODE
EXTENDED_SIZES = {0x82: 16, 0x23: 2, 0xF3: 2, 0x83: 2, 0x03: 4, 0x73: 7, 0xC8: 7, 0x43: 8, 0xA3: 8}


class Packet(NamedTuple):
    data: bytes  # an address is written whole, so it does not depend on the packets before
    kind: int = 0  # of those that carry an address
    address: int | None = None


def _with_address(packets: bytes, at: int, last: int) -> tuple[Packet, int]:
    kind, form = packets[at] & 0x1F, packets[at] >> 5
    size = ADDRESS_SIZES[form]
    if not size:
        return Packet(bytes([kind]), kind), 1
    address = int.from_bytes(packets[at + 1 : at + 1 + size], "little", signed=form == 3)
    address = address % 2**64 if form == 3 else last >> 8 * size << 8 * size | address
    whole = bytes([WHOLE_ADDRESS | kind]) + address.to_bytes(8, "little")
    return Packet(whole, kind, address), 1 + size


def split(packets: bytes) -> Iterator[Packet]:
    """What cannot be read is passed on as it is, up to the next PSB, for the decoder to report."""
    at = last = 0
    while at < len(packets):
        first = packets[at]
        if first & 0x1F in (TIP, TIP_PGE, TIP_PGD, FUP) and first >> 5 in ADDRESS_SIZES:
            packet, size = _with_address(packets, at, last)
            last = last if packet.address is None else packet.address
        else:
            if first == 2:
                size = EXTENDED_SIZES.get(packets[at + 1], 0) if at + 1 < len(packets) else 0
            else:
                size = SIZES.get(first, 0) if first & 1 else 1
            size = size or max(packets.find(PSB, at + 1) - at, 0) or len(packets) - at
            packet = Packet(packets[at : at + size])
            last = 0 if packet.data == PSB else last
        at += size
        yield packet


def _skip_setup(packets: list[Packet], start: int) -> list[Packet]:
    """Tracing begins inside an expression, which ends where the thread then first goes on."""
    for index, packet in enumerate(packets):
        if packet.kind == TIP_PGE and packet.address == start:
            return [Packet(PSB + MODE_64_BIT + PSB_END), *packets[index:]]
    return packets


def without_expressions(packets: bytes, pauses: Set[int], start: int | None) -> bytes:
    """Expressions ran at `pauses`. `start` is where tracing began, if the ring still holds that."""
    every = list(split(packets))
    kept: list[bytes] = []
    previous, awaited = Packet(b""), None
    for packet in every if start is None else _skip_setup(every, start):
        if packet.kind == TIP_PGE and packet.address == awaited:
            awaited = None
        if awaited is None:
            kept.append(packet.data)
            if packet.kind == TIP_PGD and previous.kind == FUP and previous.address in pauses:
                awaited = previous.address
        if packet.kind or packet.data == PSB_END:
            previous = packet
    return b"".join(kept)
