"""What a profile of examples/llvm/workload.c must show, whichever JIT ran it."""

import re
import struct
from collections import Counter
from pathlib import Path

from harness import ROOT, compile_program, perfloom

EXAMPLES = ROOT / "examples" / "llvm"
RECORD = ("record", "-e", "cpu-clock:u", "-F", 1000, "--call-graph", "dwarf")
INLINED = "scramble:6 churn:13 entry:21"


def compile_workload(version, *flags):
    flags = ("-O2", "-g", "-fPIC", "-fomit-frame-pointer", "-c", *flags)
    return compile_program(EXAMPLES / "workload.c", *flags, compiler=f"clang-{version}")


def stacks():
    """Counts the samples by thread and stack, innermost first; the workload's frames have lines."""
    found = Counter()
    for sample in perfloom("script", "-F", "tid,ip,sym,srcline").stdout.strip().split("\n\n"):
        frames = re.findall(r"^\t *\w+ (.*)(?:\n  workload\.c(:\d+))?", sample, re.MULTILINE)
        if frames:
            found[int(sample.split()[0]), " ".join(name + line for name, line in frames)] += 1
    return found


def check_profile(root="main", threads=1, inlined=INLINED):
    found = stacks()
    hot = {key: count for key, count in found.items() if re.match("scramble|churn", key[1])}
    assert sum(hot.values()) > 20, found
    assert len({tid for tid, _ in hot}) == threads
    for _, stack in hot:
        assert re.match(rf"({inlined}|churn:(0|9|1[0-5]) entry:21) (.* )?{root}\b", stack), stack
    assert sum(count for (_, stack), count in hot.items() if stack.startswith(inlined)) > 5


def dump_events():
    """The loads and unloads in the fullest dump here, as (name or None, address, size)."""
    data = max(
        (path.read_bytes() for path in Path().glob("jit-*.dump")),
        key=lambda data: len(data.rstrip(b"\0")),
    )
    offset = 40
    while any(data[offset : offset + 8]):
        kind, size = struct.unpack_from("2I", data, offset)
        record = data[offset : offset + size]
        if kind == 0:
            yield record[56:].split(b"\0")[0].decode(), *struct.unpack_from("2Q", record, 32)
        elif record[32:44] == b"perfloom\1\0\3\0":
            yield None, *struct.unpack_from("Q24xQ", record, 16)
        offset += size
