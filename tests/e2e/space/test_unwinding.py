import re
from pathlib import Path

import pytest
from harness import BUILD, ROOT, compile_program, perf, perfloom
from profiles import share_of_stacks, stacks, stock_record

HOT = "shapes::burn<int>;shapes::spin"


def addresses(script_output):
    """Each sample's frames, within their pages: perfs differ in printing addresses or offsets."""
    samples = script_output.split("\n\n")
    return [[int(a, 16) % 4096 for a in re.findall(r"(?m)^\t +(\w+)$", text)] for text in samples]


@pytest.mark.parametrize("record", [lambda *words: perfloom("record", *words), stock_record])
def test_native_stacks_equal_perfs(native, record):
    record("--call-graph", "dwarf", native, "plt")
    fields = ("script", "-F", "ip", "--no-inline")
    pairs = list(
        zip(addresses(perfloom(*fields).stdout), addresses(perf(*fields).stdout), strict=True)
    )
    unwound = [(ours, theirs) for ours, theirs in pairs if len(theirs) >= 5]
    assert len(unwound) > 100
    assert sum(ours == theirs for ours, theirs in unwound) > 0.97 * len(unwound)


def test_a_stack_that_starts_in_the_loader_is_whole():
    Path("slow.c").write_text(
        "__attribute__((constructor)) void slow(void) { for (volatile int i = 0; i < 2e8; i++); }"
    )
    library = compile_program(Path("slow.c").resolve(), "-shared", "-fPIC")
    perfloom("record", "--call-graph", "dwarf", "env", f"LD_PRELOAD={library}", "true")
    text = perfloom("report").stdout
    complaint = r"([\d.]+)% of the stacks end in code without"
    broken = re.search(complaint, text)
    assert " slow " in text and (not broken or float(broken[1]) < 20)
    # Most stacks of this recording are broken, so the complaint is known to be in these words.
    control = perfloom("report", "-i", ROOT / "tests/e2e/released/0.1.0/jit.data").stdout
    assert float(re.search(complaint, control)[1]) > 20


def test_through_a_signal_frame(native):
    perfloom("record", "--call-graph", "dwarf", native, "signal")
    assert share_of_stacks(HOT, ";shapes::in_handler;") == 1
    assert share_of_stacks(HOT, ";main;") == 1


def test_through_the_vdso(native):
    perfloom("record", "--call-graph", "dwarf", native, "vdso")
    in_vdso = stacks("--dsos", "[vdso]")
    assert sum(in_vdso.values()) > 50
    assert all(";main;shapes::read_clock;" in stack for stack in in_vdso)


@pytest.mark.parametrize(
    "flags", [["-static"], ["-fno-asynchronous-unwind-tables", "-fno-exceptions"]]
)
def test_static_programs_and_debug_frame(flags):
    program = compile_program("profile/native.cpp", "-O2", "-g", "-pthread", *flags)
    perfloom("record", "--call-graph", "dwarf", program)
    assert share_of_stacks(HOT, ";_start;") == 1


def test_through_packed_and_moved_jit_code_without_frame_pointers():
    flags = ("--seconds", "0.4", "--no-frame-pointer", "--packed", "--move")
    perfloom("record", "--call-graph", "dwarf", BUILD / "example-jit", *flags)
    assert share_of_stacks(";is_prime", ";enter;start;count_primes;is_prime") == 1
    assert share_of_stacks(";is_prime", ";main;") == 1
    assert "note unwind-no-room" in perfloom("doctor", "-i", "perf.data").stdout


def test_through_plain_move_records_and_covered_neighbours(plain_jit):
    faults = ("dump", "unwind", "frameless", "neighbour", "move")
    stock_record("-k", "1", "--call-graph", "dwarf", plain_jit, *faults)
    assert share_of_stacks(";first", ";main;run_for_a_while;first") > 0.99


@pytest.mark.parametrize(("fault", "cause"), [("", "are deeper"), ("sparse", "were copied only")])
def test_a_short_copy_is_reported(plain_jit, fault, cause):
    perfloom("record", "--call-graph", "dwarf", plain_jit, "dump", "unwind", "deep", fault)
    assert re.search(rf"\b(9\d|100)\.\d\d% of the stacks {cause}", perfloom("report").stdout)
