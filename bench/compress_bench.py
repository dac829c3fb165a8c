"""The size of record -z against that of perf record -z, for each sample."""

import subprocess
from pathlib import Path

from measure import PERFLOOM, ROOT, Command, measure, verdict

PYTHON = """
import json, time
data = [{"id": i, "name": str(i) * 3, "tags": list(range(i % 20))} for i in range(2000)]
while time.process_time() < 2:
    json.dumps(sorted(json.loads(json.dumps(data)), key=lambda item: item["name"]), indent=1)
"""
NODE: Command = ["node", "--perf-prof", "--no-opt", ROOT / "bench/many_functions.js", "5000", "2"]
CASES: dict[str, tuple[Command, Command]] = {
    "python3": ([], ["/usr/bin/python3", "-c", PYTHON]),
    "python3, -g": (["-g"], ["/usr/bin/python3", "-c", PYTHON]),
    "python3, DWARF stacks": (["--call-graph", "dwarf"], ["/usr/bin/python3", "-c", PYTHON]),
    "node, -g, with its dump": (["-g"], NODE),
}


def bytes_per_sample(recorder: Command, flags: Command, command: Command) -> float:
    measure([*recorder, "-z", "-o", "z.data", "-F", "4000", *flags, "--", *command])
    size = Path("z.data").stat().st_size
    for dump in Path().glob("jit-*.dump"):
        if recorder[0] == "perf":  # which leaves it outside, and needs it just as much
            packed = subprocess.run(["zstd", "-1c", dump], check=True, stdout=subprocess.PIPE)
            size += len(packed.stdout)
        dump.unlink()
    script: Command = [PERFLOOM, "script", "-i", "z.data", "-F", "tid"]
    return size / len(subprocess.run(script, check=True, capture_output=True).stdout.split())


def main() -> None:
    for name, (flags, command) in CASES.items():
        ours = bytes_per_sample([PERFLOOM, "record"], flags, command)
        theirs = bytes_per_sample(["perf", "record", "-N", "-k", "1"], flags, command)
        print(f"  {name}: {ours:.1f} bytes a sample, and with perf {theirs:.1f}")
        verdict("times the size", ours / theirs, at_most=1.2)


if __name__ == "__main__":
    main()
