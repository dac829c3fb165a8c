"""Programs behave in the code cache as they do alone, and it traces what single-stepping does."""

import json
import os
from pathlib import Path

import pytest
from harness import PERFLOOM, compile_program, perfloom, run, tool
from modes import built
from traces import addresses, needs_libipt, perf_addresses, trace

SANITIZER_OPTIONS = ("ASAN_OPTIONS", "UBSAN_OPTIONS")


def trace_repeatably(backend, *command):
    """With fixed addresses, and on one processor, where stepping is fastest."""
    processor = min(os.sched_getaffinity(0))
    fixed = (tool("setarch"), "-R", tool("taskset"), "-c", processor)
    if run(*fixed, "true", status=None).returncode != 0:
        pytest.skip("addresses cannot be fixed here")
    flags = ("-q", "--backend", backend, "-o", f"{backend}.data")
    # The C library reads through the environment, step by step.
    bare = (tool("env"), "-i", *(f"{name}={os.environ[name]}" for name in SANITIZER_OPTIONS))
    result = run(*fixed, *bare, PERFLOOM, "trace", *flags, "--", *command, status=None)
    if result.returncode == 77:
        pytest.skip("this machine has no restartable sequences")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def compare_back_ends(*command):
    assert trace_repeatably("translate", *command) == trace_repeatably("step", *command)
    translated = addresses("--all-threads", "-i", "translate.data")
    stepped = addresses("--all-threads", "-i", "step.data")
    pairs = enumerate(zip(translated, stepped, strict=False))
    differences = (index for index, (ours, theirs) in pairs if ours != theirs)
    assert (len(translated), next(differences, None)) == (len(stepped), None)
    return translated


@needs_libipt
@pytest.mark.parametrize(
    "scene",
    [
        *("signals", "faults", "trap-flag", "rare-instructions", "thread", "processes"),
        *("vdso", "jit", "hot-patch", "sequence"),
    ],
)
def test_translate_equals_step(scene):
    assert compare_back_ends(built("features.c", "-static", "-fno-pie"), scene)


@needs_libipt
def test_translate_equals_step_with_libraries_that_come_and_go():
    for name, rounds in (("first", 3), ("second", 5)):
        flags = ("-O2", "-shared", "-fPIC", f"-DROUNDS={rounds}")
        compile_program("engine/library.c", *flags, output=f"{name}.so")
    assert compare_back_ends(built("features.c", "-pie", "-fPIE"), "libraries")


@needs_libipt
def test_translate_equals_step_with_exceptions():
    assert compare_back_ends(built("exceptions.cpp", "-static-pie"))


@needs_libipt
@pytest.mark.parametrize("scene", ["signals", "trap-flag", "rare-instructions", "sequence"])
def test_stock_perf_reads_the_same(scene):
    trace_repeatably("translate", built("features.c", "-static", "-fno-pie"), scene)
    assert perf_addresses("-i", "translate.data") == addresses("-i", "translate.data")


def assert_decodes():
    result = perfloom("history", "--all-threads", "--format", "chrome", "-o", os.devnull)
    assert "warning" not in result.stderr


@needs_libipt
@pytest.mark.parametrize(
    "scene",
    [
        *("timer", "restarts", "ignored-signals", "job-control", "sequences", "shared-jit"),
        *("crowd", "exec-from-thread", "main-leaves-first"),
    ],
)
def test_behaviour_is_unchanged(scene):
    result = trace("-q", "--last", "64K", "--", built("races.c", "-static"), scene, status=None)
    if result.returncode == 77:
        pytest.skip("this machine has no restartable sequences")
    assert (result.returncode, result.stdout, result.stderr) == (0, f"{scene} went well\n", "")


@needs_libipt
def test_a_threaded_cpp_program():
    result = trace("--", built("exceptions.cpp"), "three", "more", "threads")
    assert result.stdout == f"{3 * (1 + 3 * 200)}\n"
    assert_decodes()


@needs_libipt
def test_the_c_compiler():
    cc1 = run(tool("gcc"), "-print-prog-name=cc1").stdout.strip()
    Path("sum.c").write_text(
        "int sum(int *a, int n) { int s = 0; while (n--) s += a[n]; return s; }"
    )
    command = (cc1, "-quiet", "-O2", "sum.c", "-o", "-")
    assert trace("--", *command).stdout == run(*command).stdout
    assert_decodes()


def exact_counts(rounds):
    source = Path("loop.S").resolve()
    source.write_text(
        f".globl _start; _start: mov ${rounds}, %ebx; 1: call 2f; dec %ebx; jnz 1b;"
        "mov $60, %eax; xor %edi, %edi; syscall; 2: ret\n"
    )
    program = compile_program(source, "-nostdlib", "-static")
    lines = perfloom("stat", "--exact", "--json", "--", program).stderr.splitlines()
    counts = [json.loads(line) for line in lines]
    return {count["event"]: count["counter-value"] for count in counts}


def test_counts_are_exact():
    counts = exact_counts(10_000_000)
    assert counts == {"instructions:u": "40000004", "branches:u": "30000000", "calls:u": "10000000"}
