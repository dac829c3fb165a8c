"""serve: gdb's `continue` with tracing on, against the same under its own `record full`."""

import re
import statistics
import subprocess
import sys
from collections.abc import Sequence

from measure import PERFLOOM, ROOT, Command, verdict

BUSY = ROOT / "tests" / "e2e" / "programs" / "history" / "busy.c"
ROUNDS = 3
TIMED = (
    "python import time; start = time.perf_counter(); gdb.execute('{}');"
    "print('took', time.perf_counter() - start)"
)


def gdb(start: Sequence[str], count: str) -> tuple[float, float, str]:
    """The seconds from work() to report(), those of the first step back, and gdb's output."""
    commands = [*start, "break report", TIMED.format("continue"), count]
    commands += [TIMED.format("reverse-stepi"), "kill"]
    words = ["gdb", "-nx", "-batch", "-iex", "set sysroot /", "./busy"]
    words += [word for command in commands for word in ("-ex", command)]
    result = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    times = re.findall(r"^took (.*)", result.stdout, re.MULTILINE)
    if len(times) != 2 or "Breakpoint 2, report" not in result.stdout:
        sys.exit(f"gdb did not get to report() and back:\n{result.stdout}")
    return float(times[0]), float(times[1]), result.stdout


def served() -> tuple[float, float]:
    """Instructions a second, and the seconds of the first step back."""
    command: Command = [PERFLOOM, "serve", ":0", "--backend=translate", "--", "./busy", "2000000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        target = f"target remote {server.stderr.readline().split()[-1]}"
        try:
            start = [target, "break work", "continue", "record btrace pt"]
            seconds, back, output = gdb(start, "monitor history --last 1")
        finally:
            server.terminate()
    return int(re.findall(r"^ *(\d+)  0x", output, re.MULTILINE)[0]) / seconds, back


def recorded_in_full() -> tuple[float, float]:
    seconds, back, output = gdb(["break work", "run 100", "record full"], "info record")
    return int(re.findall(r"Log contains (\d+) instructions", output)[0]) / seconds, back


def main() -> None:
    subprocess.run(["gcc", "-O2", "-g", "-D_GNU_SOURCE", BUSY, "-o", "busy"], check=True)
    contenders = {"perfloom serve": served, "gdb record full": recorded_in_full}
    runs = [{name: run() for name, run in contenders.items()} for _ in range(ROUNDS)]
    speeds = []
    for name in contenders:
        speed, back = (statistics.median(run[name][part] for run in runs) for part in (0, 1))
        print(f"  {name:<20}{speed:15,.0f} instructions a second, {back:.3f} s to step back")
        speeds.append(speed)
    verdict("times as fast as record full", speeds[0] / speeds[1], at_least=10_000)


if __name__ == "__main__":
    main()
