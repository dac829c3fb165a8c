"""doctor --profile: a good profile passes, and each way of being unfit is found."""

import re
from pathlib import Path

import pytest
from harness import perfloom, run, tool
from profgen_support import PROBES, C, Trace, build, ours, recording_of, trace_of, write

LINES = ("clang-22", "-O2", "-fdebug-info-for-profiling", "-funique-internal-linkage-names")
KINDS = {
    "lines": (LINES, "--ignore-stack-samples"),
    "hashed": (LINES, "--use-md5"),
    "contexts": (LINES, "--gen-cs-nested-profile=0 --format=text"),
    "probes": ((*LINES, PROBES), ""),
    "gcc": (("gcc", "-O2"), "--format=gcc --gcov-version=2"),
    "bolt": (("gcc", "-O2", "-Wl,--emit-relocs"), "--format=bolt"),
}


def made(kind, name="app.prof"):
    """The weight makes up for a short recording."""
    compiler, flags = KINDS[kind]
    binary = build(*compiler, *C)
    ours(
        "--binary",
        binary,
        "--pd",
        recording_of(binary),
        "--weights=100",
        "-o",
        name,
        *flags.split(),
    )
    return binary


def doctor(binary, *flags, profile="app.prof"):
    """The figures, the ids of the findings, and all the text."""
    result = perfloom("doctor", "--profile", profile, "--binary", binary, *flags, status=None)
    findings = re.findall(r"(?m)^finding profile-(\S+):", result.stdout)
    assert result.returncode == bool(findings), result.stderr
    figures = re.findall(r"(?m)^  (\w+) +([\d.]+)", result.stdout)
    return [float(figure) for _, figure in figures], findings, result.stdout


def edited(old, new):
    text = C[0].read_text()
    assert old in text
    Path("shapes.c").write_text(text.replace(old, new))
    return Path("shapes.c").resolve()


@pytest.mark.parametrize("kind", KINDS)
def test_a_profile_fits_its_own_binary(kind):
    figures, findings, text = doctor(made(kind), "--against=app.prof")
    assert figures[:2] == [100, 100] and figures[3] == 100 and not findings
    assert text.endswith("No findings.\n")


def test_it_fits_the_binary_that_was_built_with_it():
    made("lines")
    figures, findings, _ = doctor(build(*LINES, f"-fprofile-sample-use={Path.cwd()}/app.prof", *C))
    assert figures[0] > 99 and not findings


@pytest.mark.parametrize("kind", ["lines", "probes", "gcc", "bolt"])
def test_a_function_that_has_changed(kind):
    compiler, flags = KINDS[kind]
    binary = build(*compiler, edited("", ""), C[1])
    ours("--pd", recording_of(binary), "-o", "app.prof", *flags.split())
    loop = "    for (unsigned i = 0; i < 40 + (value & 7); i++)\n"
    source = edited(loop, f"    if (sink == 77)\n        sink = value / 3;\n\n{loop}")
    _, findings, text = doctor(build(*compiler, C[1], source), "--min-match=99")
    assert "stale" in findings and "in last_in_chain alone" in text.partition("profile-stale")[2]


def test_lines_that_moved_onto_other_lines_are_noticed_by_their_calls():
    def program(*calls):
        text = "volatile int sink;\n__attribute__((noinline)) void a(void) { sink = 1; }\n"
        text += "__attribute__((noinline)) void b(void) { sink = 2; }\nint main(void) {\n"
        text += "".join(f"{call}\n" for call in calls) + "return sink; }\n"
        return build(*LINES, Path(write(f"{len(calls)}.c", text)).resolve())

    write("app.prof", "main:900:100\n 1: 100 a:100\n 2: 100 b:100\n")
    assert doctor(program("a();", "b();"))[:2] == ([100, 100, 100], [])
    assert doctor(program("a();", "sink = 0;", "b();"))[:2] == ([100, 50, 100], ["stale"])
    write("app.prof", "main:900:100\n 1: 100 a:100\ngone:900:1\n 1: 300\n")
    figures, findings, text = doctor(program("a();", "b();"))
    assert (figures[:2], findings) == ([25, 25], ["functions"]) and "75.0% in gone" in text


@pytest.mark.parametrize(
    ("kind", "compiler", "remedy"),
    [
        ("lines", ("clang-22", "-O2", "-gline-tables-only"), "-fdebug-info-for-profiling"),
        ("lines", ("clang-22", "-O2", LINES[3]), "-fdebug-info-for-profiling"),
        ("lines", LINES[:3], "-funique-internal-linkage-names"),
        ("lines", (*LINES, "-g0"), "compile with -g,"),
        ("probes", LINES, PROBES),
        ("bolt", ("gcc", "-O2"), "--emit-relocs"),
        ("lines", ("gcc", "-O2"), "with --format=gcc"),
        ("gcc", LINES, "without --format=gcc"),
        ("gcc", ("g++-16", "-O2", "-shared", "-fPIC"), "--gcov-version=3"),
    ],
)
def test_missing_flags(kind, compiler, remedy):
    made(kind)
    _, findings, text = doctor(build(*compiler, *C))
    assert findings[0] in ("flag", "reader") and re.search(f"remedy: .*{remedy}", text)


def test_static_functions_that_share_a_name():
    binary = build(*LINES[:3], *C)
    ours("--pd", recording_of(binary), "--weights=100", "-o", "app.prof")
    _, findings, text = doctor(binary)
    assert findings == ["flag"] and "share the name helper" in text


def test_density_and_overlap():
    binary = build(*LINES, *C)
    trace = trace_of(binary)
    ours("--ps", write("few", Trace(trace.mappings, trace.samples[:20]).text()), "-o", "app.prof")
    said = ours("--binary", binary, "--llvm-sample-profile=app.prof", "--show-density", "-o", "out")
    figures, findings, text = doctor(binary)
    assert findings == ["density"] and f">= {figures[2]} " in said.stdout
    assert "--min-density=0" in text
    assert not doctor(binary, "--min-density=0")[1]

    write("app.prof", "main:1:1\n 1: 600\n 2: 400\n")
    write("other", "last_in_chain:1:1\n 1: 5\n 2: main:1\n  1: 1\nmain:1:1\n 1: 2\n 2: 2\n")
    figures, findings, _ = doctor(binary, "--against=other", "--min-match=0")
    assert (figures[3], findings) == (50, ["overlap"])
    assert not doctor(binary, "--against=other", "--min-match=0", "--min-overlap=50")[1]


def test_several_binaries():
    library = build(*LINES, "-shared", "-fPIC", "-Dhelper=other", C[1])
    run(tool("cp"), library, "libother.so")
    binary = build(*LINES, C[0], Path("libother.so").resolve())
    ours("--pd", recording_of(binary), "--weights=100", "-o", "app.prof")
    assert doctor(binary)[0][0] < 100 == doctor(f"{binary},libother.so")[0][1]


def test_bad_input():
    binary = made("lines")
    made("bolt", "app.fdata")
    assert doctor(binary, profile=write("empty", ""))[1] == ["empty"]
    hostile = doctor(binary, profile=write("hostile", "\x1b[2J:1:1\n 1: 100\n"))[2]
    assert "\\x1b[2J" in hostile
    fdata = Path("app.fdata").read_text()
    Path("dos").write_bytes(b"\xef\xbb\xbf" + fdata.replace("\n", "\r\n").encode())
    assert doctor(binary, profile="dos")[0] == doctor(binary, profile="app.fdata")[0]
    for flags, status, message in [
        (["--profile=app.prof", "--against=app.fdata"], 1, "of the same kind"),
        (["--profile", write("cut", f"{fdata}1 main 4")], 1, f"cut:{fdata.count(chr(10)) + 1}:"),
        (["--profile", write("counters", "1\n10-20:3\n0\n")], 1, "checks sample profiles"),
        (["--profile=none"], 1, "none"),
        ([], 2, "both --profile and --binary"),
        (["--profile=app.prof", "-i", "perf.data"], 2, "cannot be used with --profile"),
        (["--profile=app.prof", "--min-match=101"], 2, "percentage"),
        (["--profile=app.prof", "--min-overlap=95"], 2, "needs another profile"),
    ]:
        assert message in perfloom("doctor", "--binary", binary, *flags, status=status).stderr


def test_a_source_under_another_path_is_named_as_the_cause():
    source = "static __attribute__((noinline)) void work(volatile long n) { while (n--); }\n"
    for name in ("here", "there"):
        Path(name).mkdir()
        Path(name, "a.c").write_text(source + "int main(void) { work(99999); }")
        run(tool(LINES[0]), *LINES[1:], "-g", f"{name}/a.c", "-o", f"{name}/a")
    perfloom("record", "--exact", "here/a")
    made = ours("--binary=here/a", "--pd=perf.data", "--event=cycles", "-o", "app.prof")
    assert "--event has no effect" in made.stderr
    _, findings, text = doctor("there/a")
    assert findings == ["functions"] and "by the same path" in text
