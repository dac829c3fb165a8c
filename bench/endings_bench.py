"""How often an attached program is harmed or held up when perfloom is killed or stopped,
at a random moment after it has attached."""

import random
import select
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from measure import PERFLOOM, ROOT, Command

PROGRAMS = ROOT / "tests/e2e/programs"
MODES: dict[str, Command] = {
    "trace": (PERFLOOM, "trace", "--backend", "translate", "--last", "64K"),
    "stat --exact": (PERFLOOM, "stat", "--exact"),
    "record -b": (PERFLOOM, "record", "-b", "--backend=software"),
    "record, by the timer": ("./refuse", "perf", PERFLOOM, "record"),
}
TRIALS = 20


def all_move(program: subprocess.Popen[bytes]) -> bool:
    assert program.stdin and program.stdout
    answers = []
    for _ in range(8):
        time.sleep(0.05)
        if program.poll() is not None:
            return False
        program.stdin.write(b"?")
        if not select.select([program.stdout], [], [], 0.4)[0]:
            return False
        answers.append(program.stdout.read(1))
        if b"4" in answers[1:]:
            return True
    return False


def wait_until_watched(mode: Command, pid: int) -> None:
    has_cache = mode[-1] != "record"
    while has_cache and "perfloom-cache" not in Path(f"/proc/{pid}/maps").read_text():
        time.sleep(0.002)


def trial(mode: Command, ending: signal.Signals, delay: float) -> str:
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    # Under the timer's filter too, as in a container.
    command = (*mode[: mode.index(PERFLOOM)], "./self_check")
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=quiet, bufsize=0) as program:
        time.sleep(0.02)
        watching = (*mode, "-p", str(program.pid))
        with subprocess.Popen(watching, stderr=quiet, process_group=0) as watcher:
            wait_until_watched(mode, program.pid)
            time.sleep(delay)
            watcher.send_signal(ending)
            moves = all_move(program)
            watcher.send_signal(signal.SIGCONT)
            watcher.terminate()
        program.communicate(timeout=60)
    if program.returncode:
        return "harmed"
    return "unharmed" if moves else "held up"


def main() -> None:
    for source in ("engine/self_check.c", "branches/refuse.c"):
        path = PROGRAMS / source
        subprocess.run(
            ("gcc", "-O2", "-D_GNU_SOURCE", "-pthread", path, "-o", path.stem), check=True
        )
    chance = random.Random(1)
    for ending in (signal.SIGKILL, signal.SIGTSTP, signal.SIGSTOP):
        print(ending.name, flush=True)
        for name, mode in MODES.items():
            outcomes = Counter(
                trial(mode, ending, chance.uniform(0.05, 0.15)) for _ in range(TRIALS)
            )
            print(
                f"  {name:<24}",
                ", ".join(f"{n} {what}" for what, n in outcomes.items()),
                flush=True,
            )


if __name__ == "__main__":
    main()
