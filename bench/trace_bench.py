"""How much tracing or counting every instruction slows a program, beside valgrind and gdb.

Words after the benchmark's name choose programs, or the parts redis, cliffs and gdb.
"""

import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from measure import PERFLOOM, ROOT, Command, interleave, measure, verdict

PYTHON = "/usr/bin/python3"
# The ring keeps the speed of the disk out of it.
TRACE: Command = (PERFLOOM, "trace", "--backend", "translate", "--last", "16M", "--")
WATCHERS: dict[str, Command] = {
    "native": (),
    "perfloom trace": TRACE,
    "perfloom stat --exact": (PERFLOOM, "stat", "--exact", "--"),
    "valgrind --tool=none": ("valgrind", "--tool=none", "--trace-children=yes"),
}
ROUNDS = 3
GDB_STEPS = 20_000


@dataclass(frozen=True)
class Workload:
    command: Command
    most_for_trace: float | None = None
    most_for_count: float | None = None


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    return result.stdout + result.stderr


def workloads() -> dict[str, Workload]:
    cc1 = output_of("gcc", "-print-prog-name=cc1").strip()
    with open(cc1, "rb") as binary:
        Path("input").write_bytes(binary.read(12 << 20))
    Path("image.c").write_text("#define STB_IMAGE_IMPLEMENTATION\n#include <stb/stb_image.h>\n")
    output_of("gcc", "-E", "image.c", "-o", "image.i")
    script = "let s = 0; for (let i = 0; i < 5e6; i++) s += JSON.stringify({i}).length"
    loop = "i=0; while [ $i -lt 100 ]; do /bin/true; i=$((i + 1)); done"
    trees = ("/usr/include", "/usr/lib", "/usr/share")
    return {
        "find": Workload(("find", *trees, "-type", "f", "-size", "+1"), 4),
        # It would not read the files if it wrote to /dev/null.
        "tar": Workload(("tar", "cf", "/dev/zero", *["/usr/include"] * 3, "--hard-dereference"), 4),
        "dd": Workload(("dd", "if=/dev/zero", "of=/dev/null", "bs=512", "count=400000"), 4),
        "sh": Workload(("sh", "-c", loop), 8),
        "python3": Workload((PYTHON, "-c", "sum(len(str(i)) for i in range(10_000_000))"), 5, 3),
        "node": Workload(("node", "-e", script), 5, 3),
        "cc1": Workload((cc1, "-quiet", "-O1", "image.i", "-o", "image.s"), 5, 3),
        "gzip": Workload(("gzip", "-c", "input"), None, 1.6),
        "xz": Workload(("xz", "-1", "-T1", "-c", "input"), None, 1.6),
    }


def print_ratios(ratios: dict[str, float], workload: Workload) -> None:
    bounds = dict(
        zip(list(WATCHERS)[1:], (workload.most_for_trace, workload.most_for_count), strict=False)
    )
    for who, ratio in list(ratios.items())[1:]:
        if bounds.get(who):
            verdict(f"{who}, times native", ratio, at_most=bounds[who])
        else:
            print(f"  {who}, times native: {ratio:.3g}", flush=True)


def compare(name: str, workload: Workload, watchers: dict[str, Command]) -> None:
    print(name, flush=True)
    measure(workload.command)
    runs = {who: partial(measure, (*words, *workload.command)) for who, words in watchers.items()}
    # valgrind is slow, and only there for scale.
    costs = interleave(dict(list(runs.items())[:3]), ROUNDS) | interleave(
        dict(list(runs.items())[3:]), 1
    )
    print_ratios(
        {who: cost.seconds / costs["native"].seconds for who, cost in costs.items()}, workload
    )


def redis_throughput(watcher: Command) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    settings = ("--bind", "127.0.0.1", "--port", port, "--save", "", "--logfile", "redis.log")
    client = ("-h", "127.0.0.1", "-p", port)
    with subprocess.Popen(
        (*watcher, "redis-server", *settings), stderr=subprocess.DEVNULL
    ) as server:
        try:
            while subprocess.run(("redis-cli", *client, "ping"), capture_output=True).returncode:
                if server.poll() is not None:
                    raise SystemExit("redis-server did not start")
                time.sleep(0.05)
            load = output_of("redis-benchmark", *client, "--csv", "-n", "30000", "-t", "set,get")
        finally:
            server.terminate()
    return statistics.harmonic_mean(map(float, re.findall(r'^"[GS]ET","([\d.]+)"', load, re.M)))


def compare_redis(watchers: dict[str, Command]) -> None:
    print("redis-server", flush=True)
    runs = [
        {who: redis_throughput(words) for who, words in watchers.items()} for _ in range(ROUNDS)
    ]
    rates = {who: statistics.median(run[who] for run in runs) for who in watchers}
    for who, rate in rates.items():
        print(f"  {who:<44}{rate:8.0f} requests a second", flush=True)
    print_ratios({who: rates["native"] / rate for who, rate in rates.items()}, Workload((), 4))


def compare_sizes() -> None:
    """Four times the size takes four times as long if the cost is linear, and 16 if quadratic."""
    source = ROOT / "tests/e2e/programs/engine/cliffs.c"
    output_of("gcc", "-O2", "-pthread", source, "-o", "cliffs")
    for scene, size in (("mappings", 4000), ("execute-only", 100_000_000), ("threads", 1000)):
        print(f"cliffs: {scene}", flush=True)
        runs = {
            f"{who}, {count}": partial(measure, (*WATCHERS[who], "./cliffs", scene, str(count)))
            for who in list(WATCHERS)[:2]
            for count in (size, 4 * size)
        }
        native, large_native, small, large = interleave(runs, ROUNDS).values()
        print(f"  perfloom trace, times native: {small.seconds / native.seconds:.3g}")
        print(f"  native, four times the size: {large_native.seconds / native.seconds:.3g}")
        verdict("four times the size", large.seconds / small.seconds, at_most=6)


def compare_with_gdb() -> None:
    """gdb stops at the first AVX instruction, so both get a loop with no C library."""
    Path("loop.s").write_text(
        ".globl _start; _start: mov $200000000, %ebx; 1: call 2f; dec %ebx; jnz 1b;"
        "mov $60, %eax; xor %edi, %edi; syscall; 2: add %rbx, %rcx; ret\n"
    )
    output_of("gcc", "-nostdlib", "-static", "loop.s", "-o", "loop")
    traced = (*TRACE, "./loop")
    instructions = int(re.findall(r"traced (\d+) instructions", output_of(*traced))[0])
    gdb = ("gdb", "-batch", "-nx", "./loop", "-ex", "starti", "-ex", "record full")
    print("a loop of calls", flush=True)
    costs = interleave(
        {
            "perfloom trace": partial(measure, traced),
            "gdb, starting only": partial(measure, gdb),
            "gdb record full": partial(measure, (*gdb, "-ex", f"stepi {GDB_STEPS}")),
        },
        ROUNDS,
    )
    ours = instructions / costs["perfloom trace"].seconds
    theirs = GDB_STEPS / (costs["gdb record full"].seconds - costs["gdb, starting only"].seconds)
    print(f"  instructions a second: perfloom {ours:,.0f}, gdb {theirs:,.0f}", flush=True)


def main() -> None:
    def is_chosen(name: str) -> bool:
        return len(sys.argv) == 1 or name in sys.argv[1:]

    watchers = {who: words for who, words in WATCHERS.items() if shutil.which((*words, "true")[0])}
    for name, workload in workloads().items():
        if is_chosen(name):
            compare(name, workload, watchers)
    if is_chosen("redis"):
        compare_redis(watchers)
    if is_chosen("cliffs"):
        compare_sizes()
    if is_chosen("gdb") and shutil.which("gdb"):
        compare_with_gdb()
    if is_chosen("python3"):
        print("python3 -c pass", flush=True)
        start = partial(measure, (*TRACE, PYTHON, "-c", "pass"))
        seconds = interleave({"perfloom trace": start}, ROUNDS)["perfloom trace"].seconds
        verdict("seconds", seconds, at_most=2)


if __name__ == "__main__":
    main()
