"""Compilers, linkers and BOLT read what perfloom writes, and it changes what they make."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, ROOT, perfloom, run, tool
from profgen_support import (
    PROBES,
    C,
    Trace,
    build,
    copy,
    disassemble,
    failure,
    ours,
    recording_of,
    trace_of,
    write,
)

pytestmark = pytest.mark.peer_bound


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


def counts_of(binary):
    perfloom("record", "-b", "--exact", "--", binary, 20)
    return "perf.data"


@pytest.mark.parametrize("training", [recording_of, counts_of])
def test_gcc(training):
    binary = build("gcc", "-O2", *C)
    ours("--binary", binary, "--pd", training(binary), "--format=gcc", "-o", "app.afdo")
    command = [tool("gcc"), "-O2", "-S", "-o", "-", C[0]]
    assert ".text.hot" not in run(*command).stdout
    guided = run(*command, "-fauto-profile=app.afdo")
    assert ".text.hot" in guided.stdout and not guided.stderr


@pytest.mark.parametrize("release", [12, 13, 14, 15, 16])
def test_each_gcc_finds_lambdas_and_constructors(release):
    compiler, source = f"g++-{release}", PROGRAMS / "pgo/closures.cpp"
    binary = build(compiler, "-O2", source)
    said = ours("--pd", recording_of(binary), "--format=gcc", "-o", "app.afdo").stderr
    assert f"for gcc {release}, in version {2 + (release == 16)}" in said
    flags = ["-fauto-profile=app.afdo", "-fdump-tree-optimized=dump"]
    if release == 16:  # which drops the counts of a constructor that it inlines early
        flags.append("--param=early-inlining-insns=0")
    assert not run(tool(compiler), "-O2", "-g", "-c", source, *flags).stderr
    checked = perfloom(
        "doctor", "--profile=app.afdo", "--binary", binary, "--min-match=100", "--min-density=0"
    )
    assert checked.stdout.endswith("No findings.\n")
    chances = re.findall(r"== ([1235])\)\n.*\[([\d.]+)%\]", Path("dump").read_text())
    expected = {"1": 100 / 4, "2": 100 / 64, "3": 100 / 8, "5": 100 / 16}
    assert {rest: float(chance) for rest, chance in chances} == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize(("name", "version"), [("libgomp.so.9", 2), ("libother.so", 3)])
def test_a_library_from_a_newer_gcc(name, version):
    library = copy(build("g++-16", "-xc", "-O2", "-shared", "-fPIC", C[1]), name)
    perfloom("record", "--exact", "--", build("g++-12", "-O2", "-xc", C[0], "-xnone", library), 0)
    said = ours("--pd=perf.data", "--format=gcc", "-o", "app.afdo").stderr
    assert f"in version {version} of" in said
    assert ("does not read the format of gcc 16" in said) == (version == 3)


def test_the_version_for_gcc_can_be_given():
    binary = build("gcc", "-O2", *C)
    flags = ["--binary", binary, "--format=gcc", "-o"]
    ours(*flags, "2.afdo", "--pd", recording_of(binary), "--gcov-version=2")
    ours(*flags, "3.afdo", "--pd", recording_of(binary), "--gcov-version=3")
    command = [tool("g++-16"), "-xc", "-O2", "-S", "-o", "-", C[0]]
    assert "version 2" in run(*command, "-fauto-profile=2.afdo", status=1).stderr
    assert ".text.hot" in run(*command, "-fauto-profile=3.afdo").stdout
    ours(*flags, "again.afdo", "--llvm-sample-profile=3.afdo", "--gcov-version=2")
    assert Path("again.afdo").read_bytes() == Path("2.afdo").read_bytes()
    Path("cut").write_bytes(Path("3.afdo").read_bytes()[:-40])
    assert "cut: " in failure("--binary", binary, "--llvm-sample-profile=cut")


def test_gcc_16_gets_every_round_of_a_vectorized_loop():
    source = "int a[4000];\nvoid f(int n) {\nfor (int i = 0; i < n; i++)\na[i] += i;\n}\n"
    source += "int main(int n, char **) { for (int i = 0; i < 200000; i++) f(3997 + n); }\n"
    binary = build(
        "g++-16", "-O3", "-fno-ipa-cp", "-fno-inline", Path(write("f.cpp", source)).resolve()
    )
    flags = ["--binary", binary, "--pd", recording_of(binary)]
    ours(*flags, "--format=gcc", "-o", "f.afdo")
    text = ours(
        "--binary", binary, "--llvm-sample-profile=f.afdo", "--format=text", "-o", "-"
    ).stdout
    counters = ours(*flags, "--skip-symbolization", "-o", "-").stdout
    rounds = max(map(int, re.findall(r"->\w+:(\d+)", counters)))
    stores = max(map(int, re.findall(r"(?m)^ 2(?:\.\d+)?: (\d+)", text)))
    assert stores == pytest.approx(4 * rounds, rel=0.1)


def test_rustc():
    source, unstable = PROGRAMS / "profgen/words.rs", {"RUSTC_BOOTSTRAP": 1}
    command = [tool("rustc"), "-O", "-Cdebuginfo=1", "-Zdebug-info-for-profiling", source]
    run(*command, "-o", "app", env=unstable)
    assert "found " in ours("--pd", counts_of("./app"), "-o", "app.prof").stderr
    assembly = [*command, "--emit=asm", "-o", "-"]
    assert ".text.hot" not in run(*assembly, env=unstable).stdout
    guided = run(*assembly, "-Zprofile-sample-use=app.prof", env=unstable)
    assert re.search(r"\.text\.hot\S*checksum", guided.stdout) and not guided.stderr


def test_go():
    shutil.copy(PROGRAMS / "pgo/shapes.go", ".")
    go, env = [tool("go-1.26"), "build", "-o", "app"], {"GOCACHE": BUILD / "go-cache"}
    plain = run(*go, "-gcflags=-m", "shapes.go", env=env).stderr
    assert "devirtualizing" not in plain and "inlining call to mix" not in plain
    perfloom("record", "--call-graph", "dwarf", "-F", 1000, "./app")
    perfloom("report", "--format", "pprof", "-o", "default.pgo")
    assert "--format pprof" in ours("--pd=perf.data", "-o", "out").stderr
    # What -pgo gives each package, without compiling the runtime again.
    guided = run(
        *go, f"-gcflags=-m -pgoprofile={Path.cwd()}/default.pgo", "shapes.go", env=env
    ).stderr
    assert re.search(r"PGO devirtualizing interface call .* to Square.Area", guided)
    assert "inlining call to mix" in guided


@pytest.mark.parametrize("linker", ["lld", "gold", "mold"])
def test_linkers_follow_the_order(linker):
    flags = ["-O2", "-ffunction-sections", f"-fuse-ld={linker}", *C]
    binary = build("gcc", *flags)
    said = ours("--pd", recording_of(binary), "--format=order", "-o", "app.order").stderr
    advised = re.search(r"link with (.*)", said)[1].split()
    assert advised[0] == f"-fuse-ld={linker}"
    assert not run(tool("gcc"), *flags, *advised, "-o", "ordered").stderr
    assert run("./ordered", 0).stdout == run(binary, 0).stdout

    ours("--pd", recording_of(binary), "--format=order", "--linker=lld", "-o", "names")
    wanted = Path("names").read_text().split()
    assert "last_in_chain" in wanted and "never_runs" not in wanted
    wanted = [name for name in wanted if name not in ("helper", "complain")]  # twice; cold
    # A burst may catch the C runtime, whose functions have no sections of their own.
    words = {word for path in C for word in re.findall(r"\w+", Path(path).read_text())}
    wanted = [name for name in wanted if name.split(".")[0] in words]
    assert len(wanted) > 5

    def placed(path):
        names = [line.split()[-1] for line in run(tool("nm"), "-n", path).stdout.splitlines()]
        return [name for name in names if name in wanted or name == "never_runs"]

    assert [name for name in placed("ordered") if name != "never_runs"] == wanted
    assert placed("ordered").index("never_runs") in (0, len(wanted))
    assert placed("ordered") != placed(binary)


def test_a_function_goes_after_its_most_frequent_caller():
    binary = build("gcc", "-O2", *C)
    _, at = disassemble(binary)
    calls = [
        ("main", "dispatch", 9000),
        ("dispatch", "last_in_chain", 5000),
        ("one_round", "last_in_chain", 40),
        ("main", "never_runs", 1),
    ]
    text = f"1\n{at['main']:x}-{at['main']:x}:9000\n{len(calls)}\n"
    text += "".join(f"{at[caller]:x}->{at[callee]:x}:{count}\n" for caller, callee, count in calls)
    flags = ["--use-offset=0", "--format=order", "-o", "-"]
    order = ours("--binary", binary, "--up", write("counters", text), *flags).stdout
    assert order.split() == ["main", "dispatch", "last_in_chain", "never_runs"]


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
        tool("gcc-12"),  # later ones tell the discriminators apart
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


def lines_of(path):
    return sorted(Path(path).read_text().splitlines())


def lines_of_perf2bolt(binary):
    tool("perf")
    run(tool("/usr/lib/llvm-22/bin/perf2bolt"), binary, "-p", recording_of(binary), "-o", "theirs")
    head = "1 __BOLT_PSEUDO_.plt "  # where lazy binding passes, if a burst meets that
    kept = (line for line in lines_of("theirs") if not line.startswith(head))
    return sorted(re.sub(rf"{head}\w+", "0 [unknown] 0", line) for line in kept)


@pytest.mark.parametrize("compiler", ["clang-22", "gcc"])
def test_bolt(compiler):
    binary = build(compiler, "-O2", "-g0", "-Wl,--emit-relocs", *C)
    ours("--binary", binary, "--pd", recording_of(binary), "--format=bolt", "-o", "app.fdata")
    before, after = bolted(binary)
    assert after < before
    assert lines_of("app.fdata") == lines_of_perf2bolt(binary)
    assert "1 qsort@PLT 0 0 [unknown] 0" in Path("app.fdata").read_text()


def test_bolt_on_its_own_output():
    binary, rewritten = (
        build("clang-22", "-O2", "-g0", "-Wl,--emit-relocs", *C),
        Path("once").resolve(),
    )
    ours("--pd", recording_of(binary), "--format=bolt", "-o", "first")
    command = [tool("llvm-bolt-22"), binary, "-data=first", "-reorder-blocks=ext-tsp"]
    run(*command, "-reorder-functions=cdsort", "-split-functions", "--enable-bat", "-o", rewritten)
    ours("--pd", recording_of(rewritten), "--format=bolt", "-o", "app.fdata")
    before, after = bolted(binary)
    assert after < before and "1 helper/other_unit.c/1 " in Path("app.fdata").read_text()

    # With that table perf2bolt passes over the newest two of 32 records, for a fault of Skylake.
    trace = trace_of(rewritten)
    samples = [
        replace(s, branches=s.branches[2 * (len(s.branches) == 32) :]) for s in trace.samples
    ]
    ours(
        "--ps", write("text", Trace(trace.mappings, samples).text()), "--format=bolt", "-o", "ours"
    )
    assert lines_of("ours") == lines_of_perf2bolt(rewritten)

    ours("--pd", counts_of(rewritten), "--format=bolt", "-o", "app.fdata")
    before, after = bolted(binary)
    assert after < before

    run(*command, "-o", "untranslatable")
    perfloom("record", "./untranslatable", 30)
    assert "--enable-bat" in failure("--pd=perf.data", "--format=bolt")


def test_bolt_without_branch_records():
    binary = build("clang-22", "-O2", "-g0", "-Wl,--emit-relocs", *C)
    perfloom("record", "--", binary, 100)
    ours("--binary", binary, "--pd=perf.data", "--format=bolt", "-o", "app.fdata")
    assert Path("app.fdata").read_text().startswith("no_lbr\n")
    bolted(binary)


@pytest.mark.parametrize("clang", ["clang-14", "clang-22"])
def test_demo(clang):
    result = run(ROOT / "scripts/demo-pgo", env={"PERFLOOM_BUILD": BUILD, "CLANG": tool(clang)})
    assert re.search(r"used [1-9]\d* of \d+ instructions", result.stderr)
    answers = re.findall(r"\d+ words on \d+ lines", result.stdout)
    assert answers == answers[:1] * 3
