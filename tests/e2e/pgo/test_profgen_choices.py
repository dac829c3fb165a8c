"""What profgen finds by itself, what it weighs and leaves out, and what it says of that."""

import gzip
import re
from dataclasses import replace
from pathlib import Path

import pytest
from harness import perf, perfloom, run, tool
from profgen_support import (
    PROBES,
    C,
    Trace,
    build,
    copy,
    failure,
    ours,
    profile,
    profile_of_text,
    recording_of,
    samples_text,
    trace_of,
    walk,
    write,
)

FLAG = "-fdebug-info-for-profiling"
HOT = "extern volatile int sink;\nvoid hot(long n) { for (long i = 0; i < n; i++) sink += i; }\n"
MAIN = """volatile int sink;
void hot(long);
static inline void mix(long i) { if (i % 8) sink ^= i; }
int main(int count, char **words) { hot(count); for (long i = 0; i < count; i++) mix(i); }
"""


def sources(**texts):
    return [Path(write(name.replace("_", "."), text)).resolve() for name, text in texts.items()]


def summary(binary, starts, *flags, status=0):
    text = samples_text(walk(binary, starts, count=200))
    return ours("--binary", binary, "--ps=-", "-o", "out", *flags, input=text, status=status).stderr


def used(said):
    return int(re.search(r"used (\d+) of", said)[1])


def test_functions_that_line_tables_leave_out():
    files = sources(hot_c=HOT, main_c=MAIN)
    binary = build("clang-22", "-O2", "-gline-tables-only", *files)
    said = summary(binary, "hot|main")
    assert re.search(rf"warning: \d+% .* in no function .*\(hot\); compile with {FLAG}", said)
    assert used(said) == 0 == 200 - sum(map(int, re.findall(r"dropped (\d+) [a-z]+ [a-z]", said)))
    said = summary(binary, "hot", status=1)
    assert said.endswith(f"compile with {FLAG}\n") and "-gline-tables-only" not in said

    ours(
        "--binary",
        binary,
        "--ps=-",
        "--skip-symbolization",
        "-o",
        "counters",
        input=samples_text(walk(binary, "hot|main")),
    )
    assert "of the counts" in ours("--binary", binary, "--up=counters", "-o", "out").stderr
    said = summary(build("clang-22", "-O2", "-gline-tables-only", FLAG, *files), "hot|main")
    assert used(said) == 200 and FLAG not in said


def test_names_that_clang_will_not_match():
    [file] = sources(
        main_cpp=f"namespace app {{ {MAIN.replace('hot(count);', '')} }}\nint main() {{}}"
    )
    said = summary(build("clang++-22", "-O2", "-gline-tables-only", file), ".*app.*main.*")
    assert re.search(
        rf"warning: 100% .* no compiler will match \(_ZN3app4main\w+\); compile with {FLAG}", said
    )
    assert used(summary(build("clang++-22", "-O2", file), ".*app.*main.*")) == 200


@pytest.mark.parametrize(("flags", "remedy"), [([], "compile with -g\n"), ([PROBES], PROBES)])
def test_a_file_that_was_compiled_differently(flags, remedy):
    hot, main = sources(hot_c=HOT, main_c=MAIN)
    run(tool("clang-22"), "-O2", "-c", hot)
    binary = build("clang-22", "-O2", *flags, main, Path("hot.o").resolve())
    said = summary(binary, "hot|main")
    assert 0 < used(said) < 200 and remedy in said
    assert used(summary(binary, "hot|main", "--format=bolt")) == 200


def test_missing_dwo_files_take_one_warning_and_only_with_samples():
    idle = sources(**{f"idle{i}_c": f"int idle{i}(int x) {{ return x + {i}; }}" for i in range(4)})
    files = sources(hot_c=HOT, main_c=MAIN)
    binary = build("gcc", "-O2", "-gsplit-dwarf", *idle, *files)
    for part in binary.parent.glob("*idle*.dwo"):
        part.unlink()
    assert ".dwo" not in summary(binary, "hot|main")
    next(binary.parent.glob("*hot.dwo")).unlink()
    [warning] = re.findall(r"warning: .*\.dwo.*", summary(binary, "hot|main"))
    assert "hot.dwo" in warning and "--dwp" in warning


def test_counters_of_another_build():
    binary = build("gcc", "-O2", *C)
    ours("--binary", binary, "--pd", recording_of(binary), "--skip-symbolization", "-o", "old")
    assert "branch instr" not in ours("--binary", binary, "--up=old", "-o", "out").stderr
    [added] = sources(added_c="volatile int more;\nvoid added(void) { while (more) more--; }\n")
    other = build("gcc", "-O2", added, *C)
    assert (
        "branches in old do not start at branch"
        in ours("--binary", other, "--up=old", "-o", "out").stderr
    )


def test_finding_the_binaries():
    library = copy(build("gcc", "-O2", "-shared", "-fPIC", "-Dhelper=other", C[1]), "libother.so")
    never_run = ("-nostartfiles", *sources(idle_c="void idle(void) {}"))
    idle = copy(build("gcc", "-shared", "-fPIC", *never_run), "idle.so")
    binary = build("gcc", "-O2", C[0], library, "-Wl,--no-as-needed", idle)
    data, text = recording_of(binary), trace_of(binary).text(stacks=True)
    flags = ["--format=text", "-o", "-", "--ignore-stack-samples"]
    expected = ours(f"--binary={binary},{library}", "--pd", data, *flags).stdout
    result = ours("--pd", data, *flags)
    assert result.stdout == expected
    assert re.findall(r"found (.*)", result.stderr) == [str(binary), str(library)]
    assert ours("--ps=-", *flags, input=text).stdout == expected
    packed = gzip.compress(data.read_bytes(), 1)
    assert ours("--pd=-", *flags, input=packed, text=False).stdout.decode() == expected
    ours("--pd", data, "--format=bolt", "-o", "each/")
    assert sorted(path.name for path in Path("each").iterdir()) == [
        "app.fdata",
        "libother.so.fdata",
    ]

    assert "--show-mmap-events" in failure("--ps=-", input=samples_text(trace_of(binary).samples))
    assert "--binary is missing" in failure("--up=counters", status=2)


def test_a_found_binary_that_was_rebuilt():
    binary = copy(build("gcc", "-O2", *C), "app")
    perfloom("record", binary, 30)
    copy(build("gcc", "-O1", *C), "app")
    assert "was recorded with the build id" in failure("--pd=perf.data")


@pytest.mark.parametrize("stacks", [False, True])
def test_weights(stacks):
    binary = build("gcc", "-O2", *C)
    trace = trace_of(binary)
    first, second = trace.samples[:150], trace.samples[150:300]
    for name, samples in (("a", first), ("b", second)):
        write(name, Trace(trace.mappings, samples).text(stacks))
        write(f"{name}.counters", profile(binary, "--ps", name, "--skip-symbolization"))
        write(f"{name}.prof", profile(binary, "--ps", name))
    heavy = [replace(sample, count=3) for sample in second]
    expected = profile_of_text(binary, Trace(trace.mappings, first + heavy).text(stacks))
    assert profile(binary, "--ps=a", "--pd=b", "--weights=1,3") == expected
    assert "of 300 samples" in ours("--ps=a,b", "--weights=1,3", "-o", "out").stderr
    counters = ["--up=b.counters,a.counters", "--recover-inlined-contexts"]
    assert profile(binary, *counters, "--weights=3,1") == expected
    weighted = profile(binary, "--llvm-sample-profile=a.prof,b.prof", "--weights=1,3")
    assert weighted == profile(binary, "--llvm-sample-profile=a.prof,b.prof,b.prof,b.prof")


def test_one_binary_under_two_names():
    binary = build("gcc", "-O2", *C)
    script = write("script.txt", trace_of(binary).text())
    for twin in (binary, copy(binary, "twin")):
        for samples in (recording_of(binary), script):
            flags = [f"--binary={binary},{twin}", "--pd", samples, "--format=text"]
            result = ours(*flags, "-o", "-")
            assert "names one binary twice" in result.stderr and "no mmap" not in result.stderr
            assert result.stdout == profile(binary, "--pd", samples)


@pytest.mark.parametrize(
    ("first", "second", "flags"),
    [
        ("f", "f", []),
        ("[a:1 @ f]", "[b:1 @ f]", ["--csspgo-preinliner=0", "--profile-summary-hot-count=99"]),
    ],
)
def test_counts_with_another_checksum_are_not_lost_in_silence(first, second, flags):
    given = ["--binary", build("gcc", "-O2", *C), "--llvm-sample-profile=a,b", "-o", "out", *flags]
    write("a", f"{first}:9:9\n 1: 9\n !CFGChecksum: 1\n")
    for checksum in (1, 2):
        write("b", f"{second}:5:5\n 1: 5\n !CFGChecksum: {checksum}\n")
        assert ("left out, the most of f;" in ours(*given).stderr) == (checksum == 2)


def test_gcc_is_known_whatever_its_flags_say():
    binary = build("gcc", "-O2", "-frandom-seed=out/clang/hot.o", *sources(hot_c=HOT, main_c=MAIN))
    assert "the profile is for gcc" in summary(binary, "hot|main", "--format=gcc")


def test_hashed_names_are_not_taken_for_plain_ones():
    binary = build("gcc", "-O2", *C)
    write("samples", trace_of(binary).text(False))
    ours("--binary", binary, "--ps=samples", "-o", "plain")
    ours("--binary", binary, "--ps=samples", "--use-md5", "-o", "hashed")
    for inputs in ("plain,hashed", "hashed,plain"):
        assert "only some have MD5" in failure("--binary", binary, "--llvm-sample-profile", inputs)
    for name in ("extbinary", "binary", "gcc"):
        flags = ["--llvm-sample-profile=hashed,hashed", f"--format={name}", "-o", "out"]
        assert ("MD5" in ours("--binary", binary, *flags).stderr) == (name != "extbinary")


def test_one_of_several_events_in_a_recording():
    binary = build("gcc", "-O2", *C)
    perf("record", "-e", "page-faults/period=1/u", "-e", "cpu-clock:u", "--", binary, 60)
    counts = perfloom("script", "-F", "event").stdout
    result = ours("--pd=perf.data", "--format=text", "-o", "-")
    assert "chose the event cpu-clock:u; --event can choose page-faults" in result.stderr
    assert f"dropped {counts.count('page-faults')} of other events" in result.stderr
    assert profile(binary, "--pd=perf.data", "--event=cpu-clock") == result.stdout
    said = ours(
        "--pd=perf.data", "--binary", binary, "--event=page-faults", "-o", "out", status=None
    )
    assert f"dropped {counts.count('cpu-clock')} of other events" in said.stderr
    assert "takes one of page-faults" in failure("--pd=perf.data", "--event=cycles")


def test_one_of_several_events_in_text():
    binary = build("gcc", "-O2", *C)
    trace = trace_of(binary)
    events = ["cpu_core/cycles/u", "branch-misses:u", "cpu_atom/cycles/u"]
    text = "".join(map(str, trace.mappings))
    for i, sample in enumerate(trace.samples):
        text += f"tmux: server 100 12.5: 7 {events[i % 3]}: {sample.text(False)}"
    misses = trace.samples[1::3]
    cycles = [sample for i, sample in enumerate(trace.samples) if i % 3 != 1]
    assert profile_of_text(binary, text) == profile_of_text(
        binary, Trace(trace.mappings, cycles).text()
    )
    assert "names no events" in ours("--ps=script.txt", "--event=cycles", "-o", "out").stderr
    chosen = profile_of_text(binary, text, "--event=branch-misses")
    assert "chose the event cpu_core/cycles/u" in ours("--ps=script.txt", "-o", "out").stderr
    assert "no samples of the event" in failure("--binary", binary, "--ps=script.txt", "--event=x")
    assert chosen == profile_of_text(binary, Trace(trace.mappings, misses).text())
