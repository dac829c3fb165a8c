"""The libraries keep what abi/baseline.txt promises."""

import shutil
from pathlib import Path

import pytest
from harness import BUILD, ROOT, run, tool

pytestmark = pytest.mark.portable


def check(*arguments, **options):
    tool("gdb")
    return run(ROOT / "scripts/check_abi.py", *arguments, **options).stderr.splitlines()


def test_the_libraries_match_the_baseline():
    assert check("--build", BUILD) == []


def test_each_kind_of_break_is_caught_and_never_recorded():
    shutil.copytree(ROOT / "include", "include")
    header = Path("include/perfloom/jit.h")
    text = header.read_text()
    for old, new in [
        ("uint16_t kind;", "uint32_t kind;"),
        ("PERFLOOM_JIT_RESTORED = 3", "PERFLOOM_JIT_RESTORED = 4"),
        ("uint64_t address, uint64_t size,", "uint64_t address, uint32_t size,"),
    ]:
        text = text.replace(old, new)
    header.write_text(text)
    shutil.copy(BUILD / "libperfloom-jit.so", ".")
    flags = ("-shared", "-Wl,-soname,libperfloom-object.so.1", "-o", "libperfloom-object.so")
    run(tool("gcc"), *flags, "-xc", "-", input="int leaked;")
    baseline = Path(shutil.copy(ROOT / "abi/baseline.txt", "."))

    flags = ("--build", ".", "--include", "include", "--baseline", baseline, "--update")
    problems = "\n".join(check(*flags, status=1))
    for expected in [
        "no longer true: struct perfloom_jit_step has at 6, size 2: uint16_t reg",
        "no longer true: struct perfloom_jit_step has size 12",
        "no longer true: PERFLOOM_JIT_RESTORED is 3",
        "no longer true: perfloom_jit_unload is int (",
        "no longer true: libperfloom-object.so.1 exports perfloom_object_load@@PERFLOOM_OBJECT_1",
        "not in the baseline: libperfloom-object.so.1 exports leaked",
    ]:
        assert expected in problems
    assert baseline.read_text() == (ROOT / "abi/baseline.txt").read_text()
