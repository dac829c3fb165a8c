"""What the profgen tests share: sample programs, their samples, and llvm-profgen as the oracle."""

import functools
import random
import re
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from harness import PROGRAMS, ROOT, perfloom, run, tool

sys.path.append(str(ROOT / "bench"))
from branch_samples import Mapping, Sample, Trace, read_recording, samples_text  # noqa: E402

__all__ = ["Mapping", "Sample", "Trace", "samples_text"]

C = (PROGRAMS / "profgen/shapes.c", PROGRAMS / "profgen/other_unit.c")
CXX = ("-std=c++20", PROGRAMS / "profgen/classes.cpp")
PROBES = "-fpseudo-probe-for-profiling"
KERNEL_ADDRESS = 0xFFFFFFFF81000ABC


@functools.cache
def build(compiler, *arguments):
    """Builds once, in a folder of its own; the folders of earlier tests stay."""
    folder = Path(f"build{build.cache_info().misses}").resolve()
    folder.mkdir()
    run(tool(compiler), "-g", *arguments, "-o", "app", cwd=folder)
    return folder / "app"


@functools.cache
def recording_of(binary):
    data = binary.with_name("perf.data")
    for milliseconds in (60, 200, 1000):
        flags = ["-b", "-g", "--backend=software", "-F", 300, "--burst", 1000]
        perfloom("record", *flags, "-o", data, "--", binary, milliseconds)
        if len(read_recording(data).samples) >= 400:
            break
    return data


@functools.cache
def trace_of(binary):
    return read_recording(recording_of(binary))


def write(name, text):
    Path(name).write_text(text)
    return name


def ours(*arguments, **options):
    return perfloom("profgen", *arguments, **options)


def oracle(*arguments, **options):
    return run(tool("llvm-profgen-22"), *arguments, **options)


def profile(binary, *arguments, converter=ours, **options):
    """The text profile."""
    flags = ["--binary", binary, "--format=text", "--output=profile.txt"]
    converter(*flags, *arguments, **options)
    return Path("profile.txt").read_text()


def profile_of_text(binary, text, *flags, **options):
    return profile(binary, "--perfscript", write("script.txt", text), *flags, **options)


def same_as_oracle(binary, *arguments):
    expected = profile(binary, *arguments, converter=oracle)
    assert expected and profile(binary, *arguments) == expected
    return expected


def same_in_both_modes(binary, trace, *flags):
    """Compares counters and profiles, flat and with contexts, and returns the profiles."""
    profiles = []
    for stacks in (False, True):
        script = ["--perfscript", write("script.txt", trace.text(stacks)), *flags]
        same_as_oracle(binary, *script, "--skip-symbolization")
        profiles.append(same_as_oracle(binary, *script))
    return profiles


def failure(*arguments, status=1, **options):
    """The message of a conversion that must fail and leave its output alone."""
    write("kept.prof", "earlier")
    message = ours("--output=kept.prof", *arguments, status=status, **options).stderr
    assert Path("kept.prof").read_text() == "earlier"
    return message


def copy(binary, name):
    Path(name).parent.mkdir(exist_ok=True)
    return Path(shutil.copy(binary, name)).resolve()


def own_mapping(trace, binary):
    return next(mapping for mapping in trace.mappings if mapping.path == str(binary))


def moved(samples, distance):
    return [
        replace(
            sample,
            frames=tuple(frame + distance for frame in sample.frames),
            branches=tuple((a + distance, b + distance) for a, b in sample.branches),
        )
        for sample in samples
    ]


@dataclass(frozen=True)
class Instruction:
    kind: str
    target: int | None
    next: int


KINDS = {
    "call": r"call\w*|blr?",
    "return": r"ret\w*",
    "jump": r"jmp\w*|br?",
    "conditional": r"j\w+|b\.\w+|[ct]bn?z",
}


@functools.cache
def disassemble(binary):
    """The instructions by address, and the addresses of the symbols."""
    text = run(tool("llvm-objdump-22"), "-d", "--no-show-raw-insn", binary).stdout
    lines = re.findall(r"(?m)^ *([0-9a-f]+):\s+(\S+)(?:\s+(?:[\w#, ]*, )?0x([0-9a-f]+) <)?", text)
    code = {}
    for (address, mnemonic, target), following in zip(lines, lines[1:], strict=False):
        kind = next((k for k, words in KINDS.items() if re.fullmatch(words, mnemonic)), "plain")
        code[int(address, 16)] = Instruction(
            kind, int(target, 16) if target else None, int(following[0], 16)
        )
    symbols = {name: int(at, 16) for at, name in re.findall(r"(?m)^([0-9a-f]+) <(.*)>:", text)}
    return code, symbols


def walk(binary, starts, bias=0, count=400):
    """Samples of a seeded random walk from these functions, for code that cannot run here."""
    code, symbols = disassemble(binary)
    entries = [at for name, at in symbols.items() if re.fullmatch(starts, name)]
    chance = random.Random(1)
    samples, stack, branches, at = [], [], [], entries[0]
    while len(samples) < count:
        instruction = code.get(at)
        if not instruction or len(stack) > 12 or (instruction.kind == "return" and not stack):
            stack, branches, at = [], [], chance.choice(entries)
            continue
        if branches and chance.random() < 0.05:
            samples.append(Sample((at, *reversed(stack)), tuple(reversed(branches[-16:]))))
        kind = instruction.kind
        if kind == "plain" or (kind == "conditional" and chance.random() < 0.5):
            at = instruction.next
            continue
        target = stack.pop() if kind == "return" else instruction.target or chance.choice(entries)
        if kind == "call":
            stack.append(instruction.next)
        branches.append((at, target))
        at = target
    return moved(samples, bias)


def damage_one(sample, others, chance):
    """What interrupts, skid, filters and missing frame pointers do to a sample."""
    frames, branches = list(sample.frames), list(sample.branches)
    i, f = chance.randrange(len(branches)), chance.randrange(len(frames))
    source, target = branches[i]
    other = chance.choice(others)
    branches[i : i + 1] = chance.choice(
        [
            *[[(source, target)]] * 6,
            [],
            [(source, target)] * 2,
            [(KERNEL_ADDRESS, target), (source, target)],
            [(KERNEL_ADDRESS, target), (target, KERNEL_ADDRESS), (source, target)],
            [(KERNEL_ADDRESS, KERNEL_ADDRESS + 9), (source, target)],
            [(source + chance.randint(-3, 3), target)],
            [(source, target + chance.randint(-3, 3))],
            [(source, chance.choice(other.branches)[1])],
            [(0, 0)],
        ]
    )
    frames = chance.choice(
        [
            *[frames] * 4,
            frames[: f + 1],
            other.frames,
            [KERNEL_ADDRESS, KERNEL_ADDRESS + 9, *frames],
            [*frames[:f], KERNEL_ADDRESS, *frames[f:]],
            [*frames[:f], frames[f] + chance.randint(-4, 9), *frames[f + 1 :]],
        ]
    )
    kept = chance.choice([len(branches), len(branches), i + 1])
    return Sample(tuple(frames), tuple(branches[:kept]), chance.choice([1, 1, 7, 40000]))


def damaged(binary, trace, seed):
    code, _ = disassemble(binary)
    mapping = own_mapping(trace, binary)
    position_independent = binary.read_bytes()[16] == 3
    first_segment = re.search(
        r"LOAD +(\w+) (\w+) .* R E", run(tool("readelf"), "-lW", binary).stdout
    )
    shift = int(first_segment[2], 16) - int(first_segment[1], 16)
    bias = mapping.start - mapping.offset - shift if position_independent else 0
    after_calls = {instruction.next for instruction in code.values() if instruction.kind == "call"}

    def oracle_handles(source, target):
        # After a return to where no call is, llvm-profgen takes frames off unrelated contexts.
        is_return = source - bias in code and code[source - bias].kind == "return"
        return not is_return or target - bias not in code or target - bias in after_calls

    chance = random.Random(seed)
    intact = [sample for sample in trace.samples if sample.branches]
    samples = [intact[0], *(damage_one(sample, intact, chance) for sample in intact)]
    usable = [s for s in samples if s.branches and all(oracle_handles(*b) for b in s.branches)]
    return Trace(trace.mappings, usable)
