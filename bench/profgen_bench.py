"""profgen against llvm-profgen 22: time and peak memory, with equal output.

The samples come from `perfloom record -b`. A text is filled up to its size by repeating them, which
suits llvm-profgen, whose work follows the number of distinct samples.
"""

import filecmp
import os
from functools import partial
from pathlib import Path

from branch_samples import Trace, read_recording, samples_text
from measure import PERFLOOM, ROOT, Command, interleave, measure, verdict

MB = 1_000_000
PYTHON = Path("/usr/bin/python3.11d")
PYTHON_WORK = """
import argparse, ast, difflib, inspect, json, pickle, re, time, typing
sources = [inspect.getsource(module) for module in (argparse, difflib, typing, ast)]
while time.process_time() < 3:
    for source in sources:
        tree = ast.parse(source)
        compile(ast.unparse(tree), "source", "exec")
        pickle.loads(pickle.dumps(tree))
        json.loads(json.dumps(sorted(re.findall(r"\\w+", source))))
"""


def record(data: str, *arguments: str | Path) -> Trace:
    measure([PERFLOOM, "record", "-b", "--backend=software", "-F", "400", "-o", data, *arguments])
    return read_recording(data)


def write_text(trace: Trace, size: int, stacks: bool) -> str:
    with open("script.txt", "w") as text:
        text.writelines(map(str, trace.mappings))
        pieces = [
            samples_text(trace.samples[at : at + 500], stacks)
            for at in range(0, len(trace.samples), 500)
        ]
        while text.tell() < size:
            text.writelines(piece for piece in pieces if text.tell() < size)
    return "--perfscript=script.txt"


def compare(
    what: str, binary: Path, given: str, target: float, rounds: int = 5, on_one_core: float = 0
) -> None:
    size = Path(given.partition("=")[2]).stat().st_size
    print(f"{what}, {size / MB:.0f} MB", flush=True)
    flags = [f"--binary={binary}", given, "--format=text"]
    commands: dict[str, Command] = {
        "llvm-profgen-22": ["llvm-profgen-22", *flags, "--output=theirs.txt"],
        "perfloom profgen": [PERFLOOM, "profgen", *flags, "--output=ours.txt"],
    }
    if on_one_core:
        core = str(max(os.sched_getaffinity(0)))
        commands["perfloom profgen, one core"] = [
            "taskset",
            "-c",
            core,
            *commands["perfloom profgen"],
        ]
    runs = {name: partial(measure, command) for name, command in commands.items()}
    theirs, ours, *alone = interleave(runs, rounds).values()
    if not filecmp.cmp("theirs.txt", "ours.txt", shallow=False):
        raise SystemExit("the profiles differ")
    verdict("times as fast", theirs.seconds / ours.seconds, at_least=target)
    for cost in alone:
        verdict("times as fast on one core", theirs.seconds / cost.seconds, at_least=on_one_core)
    verdict("share of its peak memory", ours.peak_mb / theirs.peak_mb, at_most=0.5)


def main() -> None:
    small = Path("small").resolve()
    sources = sorted((ROOT / "tests/e2e/programs/profgen").glob("*.c"))
    measure(["clang-22", "-O2", "-g", "-fdebug-info-for-profiling", *sources, "-o", small])
    trace = record("small.data", "--", small, "2000")
    compare(
        "Branch text, small binary", small, write_text(trace, 200 * MB, False), 20, on_one_core=12
    )
    compare("perf.data, small binary", small, "--perfdata=small.data", 20, rounds=3)

    record("python.data", "--", PYTHON, "-c", PYTHON_WORK)
    compare("perf.data, python3.11-dbg", PYTHON, "--perfdata=python.data", 20, rounds=3)
    trace = record("python.data", "-g", "--", PYTHON, "-c", PYTHON_WORK)
    compare(
        "Branch text, python3.11-dbg",
        PYTHON,
        write_text(trace, 200 * MB, False),
        20,
        rounds=3,
        on_one_core=12,
    )
    compare("Hybrid text, python3.11-dbg", PYTHON, write_text(trace, 50 * MB, True), 10, rounds=1)


if __name__ == "__main__":
    main()
