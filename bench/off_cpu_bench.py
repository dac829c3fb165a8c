"""What --off-cpu costs a program whose threads switch 10,000 times a second."""

import statistics
import subprocess

from measure import PERFLOOM, ROOT, Command, verdict

HANDOVERS = 3000
WANTED_RATE = 10_000
ROUNDS = 31


def seconds(prefix: Command, steps: int) -> float:
    """By the program's own clock, so without the recorder's start and end."""
    command = [*prefix, "./ping_pong", str(HANDOVERS), str(steps)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def steps_for_rate() -> int:
    steps = 10_000
    for _ in range(6):
        took = statistics.median(seconds([], steps) for _ in range(3))
        steps = max(1, round(steps * HANDOVERS / WANTED_RATE / took))
    return steps


def main() -> None:
    source = ROOT / "bench/ping_pong.c"
    subprocess.run(["gcc", "-O2", "-pthread", source, "-o", "ping_pong"], check=True)
    steps = steps_for_rate()
    ways: dict[str, Command] = {
        "alone": [],
        "record -g": [PERFLOOM, "record", "-q", "-g", "--"],
        "record --off-cpu": [PERFLOOM, "record", "-q", "--off-cpu", "--"],
    }
    rounds = [{name: seconds(way, steps) for name, way in ways.items()} for _ in range(ROUNDS)]
    for name in ways:
        rate = HANDOVERS / statistics.median(times[name] for times in rounds)
        print(f"  {name:<20}{rate:8.0f} switches a second")
    for base in ("alone", "record -g"):
        costs = [100 * (times["record --off-cpu"] / times[base] - 1) for times in rounds]
        low, median, high = statistics.quantiles(costs)
        print(f"  slower than {base}: {median:.1f}%, with quartiles {low:.1f}% and {high:.1f}%")
    verdict("percent that --off-cpu adds to a recording", median, at_least=-100, at_most=5)


if __name__ == "__main__":
    main()
