"""A report of a --call-graph dwarf recording against perf's, and how far their stacks agree."""

import re
import subprocess
from pathlib import Path

from measure import PERFLOOM, interleave, measure, verdict

# Deep stacks through optimized code without frame pointers, and through shared libraries.
WORKLOAD = """
import json, re, time, zlib
data = [{"id": i, "name": str(i) * 3, "tags": list(range(i % 20))} for i in range(2000)]
while time.process_time() < 5:
    text = json.dumps(sorted(json.loads(json.dumps(data)), key=lambda item: item["name"]))
    zlib.compress(re.sub(r"[0-9]+", lambda match: match[0][::-1], text).encode())
"""


def user_stacks(*command: str | Path) -> list[list[str]]:
    text = subprocess.run(
        [*command, "script", "-F", "ip", "--no-inline"], capture_output=True, text=True, check=True
    ).stdout
    return [re.findall(r"^\t +(\w+)$", sample, re.MULTILINE) for sample in text.split("\n\n")]


def main() -> None:
    measure(
        ["perf", "record", "-o", "perf.data", "-N", "--call-graph", "dwarf"]
        + ["--", "/usr/bin/python3", "-c", WORKLOAD]
    )
    flags = ["report", "--children", "--stdio"]
    costs = interleave(
        {
            "perfloom": lambda: measure([PERFLOOM, *flags]),
            "perf": lambda: measure(["perf", *flags]),
            # perf then reads no lines at all, and perfloom still does.
            "perfloom --no-inline": lambda: measure([PERFLOOM, *flags, "--no-inline"]),
            "perf --no-inline": lambda: measure(["perf", *flags, "--no-inline"]),
        },
        rounds=3,
    )
    verdict("times as fast as perf", costs["perf"].seconds / costs["perfloom"].seconds, at_least=10)
    without = costs["perf --no-inline"].seconds / costs["perfloom --no-inline"].seconds
    print(f"  times as fast with --no-inline: {without:.3g}")

    pairs = zip(user_stacks(PERFLOOM), user_stacks("perf"), strict=True)
    unwound = [(ours, theirs) for ours, theirs in pairs if len(theirs) > 1]
    same = sum(ours == theirs for ours, theirs in unwound)
    deeper = sum(
        len(ours) > len(theirs) and ours[: len(theirs)] == theirs for ours, theirs in unwound
    )
    print(f"  of {len(unwound)} stacks that perf unwinds, ours goes further in {deeper}")
    verdict("percent of stacks that are the same", 100 * same / len(unwound), at_least=99)


if __name__ == "__main__":
    main()
