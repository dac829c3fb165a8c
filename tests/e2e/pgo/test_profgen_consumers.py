"""clang, gcc and BOLT read what profgen writes, and it changes what they make."""

import re
from pathlib import Path

import pytest
from harness import BUILD, ROOT, perfloom, run, tool
from profgen_support import PROBES, C, build, ours, recording_of, write


@pytest.mark.parametrize(
    ("compiler", "compile_flags", "flags"),
    [
        ("clang-22", "-fdebug-info-for-profiling", "--ignore-stack-samples"),
        ("clang-22", "-fdebug-info-for-profiling", "--use-md5 --populate-profile-symbol-list"),
        ("clang-22", PROBES, "--ignore-stack-samples"),
        ("clang-22", PROBES, ""),
        ("clang-22", PROBES, "--gen-cs-nested-profile=0"),
        ("clang-14", "-fdebug-info-for-profiling", "--ignore-stack-samples --format=binary"),
    ],
)
def test_clang(compiler, compile_flags, flags):
    binary = build(compiler, "-O2", compile_flags, *C)
    ours("--binary", binary, "--pd", recording_of(binary), "-o", "app.prof", *flags.split())
    command = [tool(compiler), "-O2", "-g", compile_flags, "-Werror", "-S", "-o", "-", C[0]]
    assert ".text.hot" not in run(*command).stdout
    assembly = run(*command, "-fprofile-sample-use=app.prof").stdout
    before = assembly[: assembly.index("\nlast_in_chain:")]
    assert re.findall(r"\.section\s+([\w.]+)", before)[-1].startswith(".text.hot")


def test_gcc():
    binary = build("gcc", "-O2", *C)
    ours("--binary", binary, "--pd", recording_of(binary), "--format=gcc", "-o", "app.afdo")
    command = [tool("gcc"), "-O2", "-S", "-o", "-", C[0]]
    assert ".text.hot" not in run(*command).stdout
    guided = run(*command, "-fauto-profile=app.afdo")
    assert ".text.hot" in guided.stdout and not guided.stderr


def test_gcc_gets_the_highest_count_of_a_line():
    write("f.c", "void a(void), b(void);\nvoid f(int x) {\n if (x)\n  a();\n else\n  b();\n}\n")
    given = write("given", "f:5000:1000\n 1: 1000\n 2.1: 700\n 2.2: 40\n")
    ours(
        "--binary",
        build("gcc", "-O2", *C),
        "--llvm-sample-profile",
        given,
        "--format=gcc",
        "-o",
        "f.afdo",
    )
    run(
        tool("gcc"),
        "-O2",
        "-c",
        "f.c",
        "-fauto-profile=f.afdo",
        "-fdump-ipa-afdo-blocks-details=dump",
    )
    assert re.findall(r"basic block .* count (\d+)", Path("dump").read_text()) == [
        "1000",
        "700",
        "300",
        "1000",
    ]


def bolted(binary):
    """How many taken branches BOLT expects before and after it has reordered the blocks."""
    flags = ["-data=app.fdata", "-reorder-blocks=ext-tsp", "-dyno-stats", "-o", "app.bolt"]
    log = run(tool("llvm-bolt-22"), binary, *flags).stdout
    assert re.search(r"modified layout of [1-9]", log) and "invalid (possibly stale)" not in log
    assert run("./app.bolt", 0).stdout == run(binary, 0).stdout
    return [int(count) for count in re.findall(r"(\d+) : taken branches", log)]


def test_bolt():
    binary = build("clang-22", "-O2", "-g0", "-Wl,--emit-relocs", *C)
    ours("--binary", binary, "--pd", recording_of(binary), "--format=bolt", "-o", "app.fdata")
    before, after = bolted(binary)
    assert after < before

    def edges(path):
        lines = Path(path).read_text().splitlines()
        return sorted(line for line in lines if line.count("[unknown]") + line.count("@PLT") == 0)

    tool("perf")
    run(
        tool("/usr/lib/llvm-22/bin/perf2bolt"), binary, "-p", recording_of(binary), "-o", "expected"
    )
    assert edges("app.fdata") == edges("expected")


def test_bolt_without_branch_records():
    binary = build("clang-22", "-O2", "-g0", "-Wl,--emit-relocs", *C)
    perfloom("record", "--", binary, 100)
    ours("--binary", binary, "--pd=perf.data", "--format=bolt", "-o", "app.fdata")
    assert Path("app.fdata").read_text().startswith("no_lbr\n")
    bolted(binary)


def test_demo():
    tool("clang-22")
    result = run(ROOT / "scripts/demo-pgo", env={"PERFLOOM_BUILD": BUILD})
    assert re.search(r"used [1-9]\d* of \d+ samples", result.stderr)
    answers = re.findall(r"\d+ words on \d+ lines", result.stdout)
    assert answers == answers[:1] * 3
