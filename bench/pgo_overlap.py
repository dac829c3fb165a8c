"""How often each instruction of a program ran: exactly, and according to a profile."""

import bisect
import re
from collections import Counter
from pathlib import Path

from measure import Command, measure
from pgo_programs import output_of

Calls = Counter[tuple[int, int]]  # by source and target


def instruction_addresses(binary: Path) -> list[int]:
    listing = output_of("objdump", "-d", "-j", ".text", "--no-show-raw-insn", binary)
    return [int(address, 16) for address in re.findall(r"^ +([0-9a-f]+):\t", listing, re.M)]


def exact_counts(binary: Path, arguments: Command) -> tuple[Counter[int], Calls]:
    """Of each instruction, and of the calls within the program."""
    # Valgrind 3.19 gives up on clang's DWARF 5.
    stripped = Path("stripped").resolve()
    measure(["strip", "--strip-debug", binary, "-o", stripped])
    return callgrind_counts([stripped, *arguments], stripped)


def callgrind_counts(command: Command, code: Path) -> tuple[Counter[int], Calls]:
    """The same for one file of code that a command uses."""
    flags = ["--dump-instr=yes", "--dump-line=no", "--compress-pos=no", "--compress-strings=no"]
    flags += ["--skip-plt=no", "--callgrind-out-file=callgrind.out"]
    measure(["valgrind", "--tool=callgrind", *flags, *command])
    counts: Counter[int] = Counter()
    calls: Calls = Counter()
    is_ours = is_callee_ours = False
    call: list[str] = []
    for line in Path("callgrind.out").read_text().splitlines():
        if line.startswith("ob="):
            is_ours = is_callee_ours = line == f"ob={code}"
        elif line.startswith("cob="):
            is_callee_ours = line == f"cob={code}"
        elif is_ours and line.startswith("0x"):
            address, count = line.split()
            if not call:
                counts[int(address, 16)] += int(count)
            elif is_callee_ours:
                calls[int(address, 16), int(call[1], 16)] += int(call[0])
            is_callee_ours = True
        call = line.removeprefix("calls=").split() if line.startswith("calls=") else []
    return counts, calls


def branch_counts(
    binary: Path, recording: str, profgen: Command = ("llvm-profgen-22",)
) -> Counter[int]:
    """From the ranges that llvm-profgen finds between branches."""
    flags = ["--skip-symbolization", "--use-offset=false", "--output=ranges.txt"]
    measure([*profgen, f"--binary={binary}", f"--perfdata={recording}", *flags])
    addresses = instruction_addresses(binary)
    counts: Counter[int] = Counter()
    for start, end, count in re.findall(
        r"^(\w+)-(\w+):(\d+)", Path("ranges.txt").read_text(), re.M
    ):
        first = bisect.bisect_left(addresses, int(start, 16))
        for address in addresses[first : bisect.bisect_right(addresses, int(end, 16))]:
            counts[address] += int(count)
    return counts


def timer_counts(binary: Path, recording: str) -> Counter[int]:
    """From the sampled addresses alone, for a position-independent program."""
    text = output_of("perf", "script", "-i", recording, "-F", "ip,dso", "--show-mmap-events")
    name = re.escape(str(binary))
    start, offset = re.findall(rf"\[(0x\w+)\(0x\w+\) @ (\w+) .*r-xp {name}", text)[0]
    load_bias = int(start, 16) - int(offset, 16)
    return Counter(int(ip, 16) - load_bias for ip in re.findall(rf"(\w+) \({name}\)", text))


def overlap(counts: Counter[int], exact: Counter[int]) -> float:
    """The sum over instructions of the smaller of their two shares."""
    total, exact_total = counts.total(), exact.total()
    return sum(min(count / total, exact[at] / exact_total) for at, count in counts.items())
