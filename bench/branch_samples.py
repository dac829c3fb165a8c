"""Reads the samples of `perfloom record -b`, and prints them as perf script does.

Some versions of perf print the frames of a call stack as file offsets, which llvm-profgen cannot
use, so the profgen benchmark and tests make their text here.
"""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

RECORD_SAMPLE, RECORD_MMAP2 = 9, 10
SAMPLE_IP, SAMPLE_TID, SAMPLE_CALLCHAIN, SAMPLE_IDENTIFIER = 1, 2, 1 << 5, 1 << 16
# TIME, ADDR, ID, CPU, PERIOD and STREAM_ID: a word each, between the thread and the call stack.
SAMPLE_OTHER_WORDS = 1 << 2 | 1 << 3 | 1 << 6 | 1 << 7 | 1 << 8 | 1 << 9
FIRST_CONTEXT_MARK = 2**64 - 4095
PROT_EXEC = 4


@dataclass(frozen=True)
class Mapping:
    start: int
    size: int
    offset: int
    path: str
    pid: int = 100
    identity: str = "00:1d 1234 0"

    def __str__(self) -> str:
        place = f"{self.start:#x}({self.size:#x}) @ {self.offset:#x} {self.identity}"
        return f"PERF_RECORD_MMAP2 {self.pid}/{self.pid}: [{place}]: r-xp {self.path}\n"


@dataclass(frozen=True)
class Sample:
    frames: tuple[int, ...]
    branches: tuple[tuple[int, int], ...]
    count: int = 1

    def text(self, stacks: bool) -> str:
        count = f"{self.count}\n" if self.count != 1 else ""
        branches = "".join(f" {a:#x}/{b:#x}/P/-/-/{a % 23} " for a, b in self.branches)
        if not stacks:
            return f"{count}{self.frames[0]:16x}{branches}\n"
        frames = "".join(f"\t{frame:16x}\n" for frame in self.frames)
        return f"\n{count}{frames}{branches}\n"


@dataclass
class Trace:
    mappings: list[Mapping] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    def text(self, stacks: bool = False) -> str:
        return "".join(map(str, self.mappings)) + samples_text(self.samples, stacks)


def samples_text(samples: Iterable[Sample], stacks: bool = False) -> str:
    return "".join(sample.text(stacks) for sample in samples)


def parse_sample(body: bytes, sample_type: int) -> Sample:
    words = struct.unpack(f"<{len(body) // 8}Q", body)
    at = (sample_type & SAMPLE_IDENTIFIER).bit_count()
    frames: tuple[int, ...] = (words[at],)
    at += (sample_type & (SAMPLE_IP | SAMPLE_TID | SAMPLE_OTHER_WORDS)).bit_count()
    if sample_type & SAMPLE_CALLCHAIN:
        chain = words[at + 1 : at + 1 + words[at]]
        frames = tuple(frame for frame in chain if frame < FIRST_CONTEXT_MARK)
        at += 1 + len(chain)
    entries = words[at + 1 : at + 1 + 3 * words[at]]
    return Sample(frames, tuple(zip(entries[0::3], entries[1::3], strict=True)))


def read_recording(path: str | Path) -> Trace:
    """Of one process, whose mappings all stay."""
    data = Path(path).read_bytes()
    attributes, _, at, size = struct.unpack_from("<4Q", data, 24)
    (sample_type,) = struct.unpack_from("<Q", data, attributes + 24)
    trace = Trace()
    end = at + size
    while at < end:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        body = data[at + 8 : at + length]
        at += length
        if kind == RECORD_SAMPLE:
            trace.samples.append(parse_sample(body, sample_type))
        elif kind == RECORD_MMAP2 and body[56] & PROT_EXEC:
            start, mapped, offset = struct.unpack_from("<3Q", body, 8)
            name = body[64:].partition(b"\0")[0].decode()
            trace.mappings.append(Mapping(start, mapped, offset, name))
    return trace
