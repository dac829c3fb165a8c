"""The size of record -z against that of perf record -z."""

import struct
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
SAMPLES = 8000


def size_of(recorder: Command, flags: Command, command: Command) -> float:
    """With its records scaled to SAMPLES, since no two runs take equally long."""
    measure([*recorder, "-z", "-o", "z.data", "-F", "4000", *flags, "--", *command])
    content = Path("z.data").read_bytes()
    records: int = struct.unpack_from("<Q", content, 48)[0]
    rest = len(content) - records
    for dump in Path().glob("jit-*.dump"):
        if recorder[0] == "perf":  # which leaves it outside, and needs it just as much
            packed = subprocess.run(["zstd", "-1c", dump], check=True, stdout=subprocess.PIPE)
            rest += len(packed.stdout)
        dump.unlink()
    script: Command = [PERFLOOM, "script", "-i", "z.data", "-F", "tid"]
    samples = len(subprocess.run(script, check=True, capture_output=True).stdout.split())
    return rest + records * SAMPLES / samples


def main() -> None:
    for name, (flags, command) in CASES.items():
        ours = size_of([PERFLOOM, "record"], flags, command)
        theirs = size_of(["perf", "record", "-N", "-k", "1"], flags, command)
        print(f"  {name}: {ours / 1000:.0f} kB, and with perf {theirs / 1000:.0f} kB")
        verdict("times the size", ours / theirs, at_most=1.2)


if __name__ == "__main__":
    main()
