"""The real programs that branch sampling is measured on, and how clang builds them."""

import math
import subprocess
from dataclasses import dataclass
from pathlib import Path

from measure import Command, measure

SOURCES = Path(__file__).resolve().parent / "pgo"
DUKTAPE = Path("/usr/share/duktape")
# What clang's manual recommends for a build that is sampled, and for the one that uses the samples.
FLAGS = [
    "-O2",
    "-gline-tables-only",
    "-fdebug-info-for-profiling",
    "-funique-internal-linkage-names",
]


@dataclass(frozen=True)
class Program:
    """Takes a number of rounds and an input, and does the same work in each round."""

    name: str
    compile: Command
    training_input: str | Path
    measured_input: str | Path

    def build(self, variant: str, *flags: str) -> Path:
        binary = Path(f"{self.name}-{variant}").resolve()
        measure([*self.compile, *FLAGS, *flags, "-lm", "-o", binary])
        return binary

    def plain(self) -> Path:
        binary = Path(f"{self.name}-plain").resolve()
        return binary if binary.exists() else self.build("plain")

    def rounds_for(self, seconds: float, given: str | Path) -> int:
        fastest = min(measure([self.plain(), "2", given]).cpu_seconds for _ in range(3))
        return math.ceil(2 * seconds / fastest)

    def training(self, seconds: float) -> Command:
        rounds = self.rounds_for(seconds, self.training_input)
        return [self.plain(), str(rounds), self.training_input]


PROGRAMS = [
    Program(
        "duktape",
        ["clang-22", f"-I{DUKTAPE}", SOURCES / "duktape_main.c", DUKTAPE / "duktape.c"],
        SOURCES / "train.js",
        SOURCES / "measure.js",
    ),
    Program("stb", ["clang-22", SOURCES / "stb_main.c"], "1", "2"),
    Program("json", ["clang++-22", SOURCES / "json_main.cpp"], "1", "2"),
]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout
