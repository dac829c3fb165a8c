"""Reads the branch samples of an uncompressed recording, for one file of code."""

import bisect
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from pgo_overlap import instruction_addresses
from pgo_programs import output_of

RECORD_SAMPLE, RECORD_MMAP2 = 9, 10
Ranges = Counter[tuple[int, int]]  # by the addresses of their first and last instructions


def records(recording: Path) -> Iterator[tuple[int, bytes]]:
    data = recording.read_bytes()
    at, size = struct.unpack_from("QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, length = struct.unpack_from("IHH", data, at)
        yield kind, data[at + 8 : at + length]
        at += length


def burst_ranges(recording: Path, code: Path) -> dict[int, Ranges]:
    """What ran between the branches of each burst, by the burst's time."""
    segment = re.findall(r"LOAD +(\w+) (\w+) .* R E", output_of("readelf", "-lW", code))[0]
    shift = int(segment[1], 16) - int(segment[0], 16)
    biases: dict[int, int] = {}
    bursts: dict[tuple[int, int], Ranges] = defaultdict(Counter)
    for kind, body in records(recording):
        if kind == RECORD_MMAP2 and body[64:].startswith(bytes(code) + b"\0"):
            pid, _, start, _, offset = struct.unpack_from("IIQQQ", body)
            biases[pid] = start - offset - shift
        elif kind == RECORD_SAMPLE:
            _, pid, _, time = struct.unpack_from("QIIQ", body)
            entries = memoryview(body)[40:].cast("Q")
            bursts[pid, time].update(zip(entries[4::3], entries[::3], strict=False))
    return {
        time: Counter({(a - biases[pid], b - biases[pid]): n for (a, b), n in ranges.items()})
        for (pid, time), ranges in bursts.items()
        if pid in biases
    }


def sampled_counts(code: Path, recording: Path, *, weighs_alike: bool = False) -> Counter[int]:
    """Of each instruction, in arbitrary units."""
    addresses = instruction_addresses(code)
    steps = [0] * (len(addresses) + 1)
    for ranges in burst_ranges(recording, code).values():
        weight = 10**9 // max(ranges.total(), 1) if weighs_alike else 1
        for (first, last), count in ranges.items():
            steps[bisect.bisect_left(addresses, first)] += weight * count
            steps[bisect.bisect_right(addresses, last)] -= weight * count
    return +Counter(dict(zip(addresses, accumulate(steps), strict=False)))
