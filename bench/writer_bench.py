"""libperfloom-jit against one write() for each record, on functions of 256 bytes."""

import statistics
import subprocess

from measure import BUILD, verdict

FUNCTIONS = 100_000
ROUNDS = 11
DETAILS = {"names": "name and code", "full": "with lines and unwind steps"}


def nanoseconds(way: str, detail: str, threads: int) -> float:
    command = [str(BUILD / "writer-bench"), way, detail, str(threads), str(FUNCTIONS)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compare(detail: str, threads: int) -> None:
    ways = ("write", "library")
    rounds = [[nanoseconds(way, detail, threads) for way in ways] for _ in range(ROUNDS)]
    peer, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"  {DETAILS[detail]}, threads: {threads}; write {peer:.0f} ns, library {ours:.0f} ns")
    verdict("times as fast", peer / ours, at_least=3)


if __name__ == "__main__":
    for detail in DETAILS:
        for threads in (1, 2):
            compare(detail, threads)
