"""The sessions in docs/debugging.md and in the guide give the output that they show."""

import re
import shlex
from pathlib import Path

import pytest
from debugging import gdb, lldb, serving
from harness import PERFLOOM, run
from installing import code_blocks
from traces import needs_libipt

pytestmark = needs_libipt

GUIDE, MANUAL = "debug-backwards.md", "../debugging.md"
VARYING = re.compile(r"(0x[0-9a-f]+|\b\d{3,}\b|(?<=\+)\d+|\s+)")


def pattern_of(line):
    """Addresses, offsets, process ids and indexes differ between machines."""
    parts = VARYING.split(line.strip())
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = (r"\s+" if part.isspace() else r"\w+" for part in parts[1::2])
    return "".join(parts)


def script_of(*sessions):
    steps = re.split(r"^\((?:gdb|lldb)\) ", "".join(sessions), flags=re.MULTILINE)[1:]
    return [(command, *map(pattern_of, shown)) for command, *shown in map(str.splitlines, steps)]


def commands(page, block):
    lines = code_blocks(page, "sh")[block].replace("perfloom ", f"{PERFLOOM} ").splitlines()
    return [shlex.split(line.removesuffix("&")) for line in lines]


def follow_in_gdb(command, *sessions):
    _, program, _, target = command
    gdb(program, target.removeprefix("target remote "), *script_of(*sessions))


@pytest.fixture(autouse=True)
def program(scratch_folder):
    Path("sum.c").write_text(*code_blocks(GUIDE, "c"))
    run(*commands(GUIDE, 0)[0])


def test_the_guide():
    *live, saved = code_blocks(GUIDE, "gdb")
    follow_in_gdb(commands(GUIDE, 0)[1], *live)
    trace, history, debugger = commands(GUIDE, 1)
    run(*trace, status=139)
    assert "give_up" in run(*history).stdout
    follow_in_gdb(debugger, saved)


@pytest.mark.parametrize(("block", "debugger"), list(enumerate([gdb, lldb])))
def test_the_manual(block, debugger):
    with serving(*commands(MANUAL, block)[0][3:]) as server:
        debugger("./sum", server.address, *script_of(*code_blocks(MANUAL, debugger.__name__)))
