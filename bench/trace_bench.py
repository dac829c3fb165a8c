"""How much tracing every instruction slows a program, beside valgrind and gdb's recorder."""

import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

from measure import PERFLOOM, Command, interleave, measure, verdict

PYTHON = "/usr/bin/python3"
TRACE: Command = (PERFLOOM, "trace", "--backend", "translate")
ROUNDS = 3
GDB_STEPS = 20_000


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    return result.stdout + result.stderr


def workloads() -> dict[str, Command]:
    cc1 = output_of("gcc", "-print-prog-name=cc1").strip()
    with open(cc1, "rb") as binary:
        Path("input").write_bytes(binary.read(12 << 20))
    Path("image.c").write_text("#define STB_IMAGE_IMPLEMENTATION\n#include <stb/stb_image.h>\n")
    output_of("gcc", "-E", "image.c", "-o", "image.i")
    script = "let s = 0; for (let i = 0; i < 5e6; i++) s += JSON.stringify({i}).length"
    return {
        "gzip": ("gzip", "-c", "input"),
        "xz": ("xz", "-1", "-T1", "-c", "input"),
        "python3": (PYTHON, "-c", "sum(len(str(i)) for i in range(10_000_000))"),
        "node": ("node", "-e", script),
        "cc1": (cc1, "-quiet", "-O1", "image.i", "-o", "image.s"),
    }


def compare(name: str, command: Command) -> None:
    """The ring keeps the speed of the disk out of it."""
    traced = (*TRACE, "--last", "16M", "--", *command)
    contenders = {
        "native": command,
        "perfloom trace": traced,
        "perfloom stat --exact": (PERFLOOM, "stat", "--exact", "--", *command),
    }
    if shutil.which("valgrind"):
        contenders["valgrind --tool=none"] = ("valgrind", "--tool=none", *command)
    print(name, flush=True)
    costs = interleave({who: partial(measure, what) for who, what in contenders.items()}, ROUNDS)
    ratios = {who: cost.seconds / costs["native"].seconds for who, cost in costs.items()}
    verdict("perfloom trace, times native", ratios["perfloom trace"], at_most=15)
    for who in list(ratios)[2:]:
        print(f"  {who}, times native: {ratios[who]:.3g}", flush=True)


def compare_with_gdb() -> None:
    """gdb stops at the first AVX instruction, so both get a loop with no C library."""
    Path("loop.s").write_text(
        ".globl _start; _start: mov $200000000, %ebx; 1: call 2f; dec %ebx; jnz 1b;"
        "mov $60, %eax; xor %edi, %edi; syscall; 2: add %rbx, %rcx; ret\n"
    )
    output_of("gcc", "-nostdlib", "-static", "loop.s", "-o", "loop")
    traced = (*TRACE, "--last", "16M", "--", "./loop")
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
    for name, command in workloads().items():
        compare(name, command)
    if shutil.which("gdb"):
        compare_with_gdb()
    print("python3 -c pass", flush=True)
    start = partial(measure, (*TRACE, "--", PYTHON, "-c", "pass"))
    seconds = interleave({"perfloom trace": start}, ROUNDS)["perfloom trace"].seconds
    verdict("seconds", seconds, at_most=2)


if __name__ == "__main__":
    main()
