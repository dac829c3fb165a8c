"""`record --exact`, and all that reads its counts."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    PATIENCE,
    PERFLOOM,
    PROGRAMS,
    compile_program,
    perf,
    perfloom,
    run,
    started,
    tool,
    wait_until,
)

SOURCE = PROGRAMS / "exact/work.c"
FOR_PROFILES = ["-O2", "-g", "-fdebug-info-for-profiling", "-pthread"]


@pytest.fixture
def work():
    return compile_program(SOURCE, "-O0", "-g", "-pthread")


def record(*command, flags=(), output="perf.data", **options):
    return perfloom("record", "-b", "--exact", *flags, "-o", output, "--", *command, **options)


def counts(event, recording="perf.data"):
    report = json.loads(perfloom("report", "-i", recording, "--format", "json").stdout)
    rows = next(one for one in report["events"] if one["name"] == f"exact-{event}")["rows"]
    return {row["symbol"] or "": row["self_period"] for row in rows}


def line_of(name):
    lines = SOURCE.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"/* {name} */"))


@pytest.mark.parametrize("flags", [(), ("-g",)])
@pytest.mark.parametrize(
    ("way", "times"), [("plain", 1), ("threads", 5), ("fork", 3), ("exec", 2), ("crash", 2)]
)
def test_no_count_is_lost(work, way, times, flags):
    status = 128 + signal.SIGSEGV if way == "crash" else 0
    assert "the exact counts" in record(work, way, 50000, flags=flags, status=status).stderr
    calls = counts("calls")
    assert (calls["work"], calls["rare"], calls["common"]) == (times, 5000 * times, 45000 * times)
    assert "never" not in calls


def test_instructions_equal_callgrinds(work):
    record(work, "plain", 1000)
    run(tool("valgrind"), "--tool=callgrind", "--callgrind-out-file=out", work, "plain", 1000)
    listing = run(tool("callgrind_annotate"), "--threshold=100", "--auto=no", "out").stdout
    theirs = {name: count for count, name in re.findall(r"([\d,]+) .*work\.c:(\w+)", listing)}
    ours = counts("instructions")
    for name in ("work", "rare", "common"):
        assert ours[name] == int(theirs[name].replace(",", ""))


def test_a_running_process_is_counted_from_then_on(work):
    with (
        started("sh", "-c", f"read go; exec {work} plain 1000", stdin=subprocess.PIPE) as shell,
        started(PERFLOOM, "record", "--exact", "-p", shell.pid) as recorder,
    ):
        wait_until(lambda: "TracerPid:\t0" not in Path(f"/proc/{shell.pid}/status").read_text())
        shell.communicate("go\n")
        assert recorder.wait(PATIENCE) == 0
    assert (counts("calls")["rare"], counts("calls")["common"]) == (100, 900)


def test_the_size_follows_the_code(work):
    for runs in (2, 60):
        record("sh", "-c", f"for i in $(seq {runs}); do {work} plain 100; done", output=f"{runs}")
    assert counts("calls", "60")["rare"] == 600
    assert Path("60").stat().st_size < 1.1 * Path("2").stat().st_size


def test_perf_passes_over_the_counts(work):
    record(work, "plain", 10)
    assert str(work) in perf("script", "--show-mmap-events").stdout


def test_contexts_survive_recursion_longjmp_and_signals(work):
    record(work, "escape", 5000, flags=["-g"])
    folded = perfloom("report", "--format", "folded").stdout
    stacks = [line.rpartition(" ")[0] for line in folded.splitlines()]
    assert [s.partition(";main;")[2] for s in stacks if s.endswith(";common")] == ["escape;common"]
    assert [s for s in stacks if s.endswith(";rare")] == ["work;handle;rare"]
    assert max(s.count(";descend") for s in stacks) == 2


@pytest.mark.parametrize("flags", [(), ("-g",)])
@pytest.mark.parametrize("probes", [(), ("-fpseudo-probe-for-profiling",)])
def test_profgen_gives_the_targets_of_an_indirect_call(flags, probes):
    build = [flag for flag in FOR_PROFILES if not probes or "debug-info" not in flag]
    work = compile_program(SOURCE, *build, *probes, compiler="clang-22")
    record("sh", "-c", f"{work} plain 1000; {work} plain 3000", flags=flags)
    plain = ["--csspgo-preinliner=false", "--gen-cs-nested-profile=false"]
    perfloom("profgen", "--perfdata=perf.data", "--format=text", *plain, "-o", "text")
    profile = Path("text").read_text()
    assert "common:3600 rare:400" in profile
    assert bool(re.search(r"^\[main:\S+ @ work:\S+ @ rare\]:\d+:400$", profile, re.M)) == bool(
        flags
    )
    run("clang-22", *build, *probes, "-Werror", "-fprofile-sample-use=text", "-c", SOURCE)


def test_profgen_writes_the_other_formats():
    work = compile_program(SOURCE, "-O1", "-g", "-pthread", "-Wl,-q")
    record(work, "plain", 1000)
    for name in ("bolt", "gcc", "order", "extbinary"):
        perfloom("profgen", "--perfdata=perf.data", f"--format={name}", "-o", name)
    assert re.search(r"^1 work \w+ 1 rare 0 0 100$", Path("bolt").read_text(), re.M)
    assert {"work", "common"} <= set(Path("order").read_text().split())
    told = run(tool("llvm-bolt-22"), work, "-data=bolt", "-o", "bolted")
    assert "stale" not in told.stdout + told.stderr


def test_annotate_and_branch_reports_are_exact(work):
    record(work, "plain", 1000)
    assert "taken 90.0% (900 of 1000)" in perfloom("annotate", "work").stdout
    assert re.search(r" 900  work +common", perfloom("report", "-b").stdout)
    assert '"noun":"instruction"' in perfloom("report", "--format", "html").stdout


def test_diff_guards_after_the_old_binary_is_gone(work):
    record(work, "plain", 100000, output="old")
    compile_program(SOURCE, "-O0", "-g", "-pthread", "-Wl,--build-id=0x12345678")
    record(work, "plain", 100000, output="same")
    record(work, "plain", 101000, output="more")
    same = perfloom("diff", "--fail-above=0.1", "--threshold=0", "--dsos=work", "old", "same")
    assert "(+0.000%)" in same.stdout and "0 slower, 0 faster" in same.stdout
    more = perfloom("diff", "--fail-above=0.5", "--threshold=0.5", "old", "more", status=1)
    assert re.search(r"slower .* \+1\.0% .* common", more.stdout)


def test_lcov_has_lines_functions_and_branches(work):
    record(work, "plain", 1000)
    perfloom("report", "--format", "lcov", "-o", "work.info")
    lines = Path("work.info").read_text().splitlines()
    choice = line_of("choice")
    assert [line for line in lines if line.startswith("SF:")] == [f"SF:{SOURCE}"]
    assert {f"DA:{line_of('rare')},100", f"DA:{line_of('never')},0"} <= set(lines)
    assert {"FNDA:900,common", "FNDA:0,never", "FNDA:1,work"} <= set(lines)
    assert {f"BRDA:{choice},0,0,100", f"BRDA:{choice},0,1,900"} <= set(lines)
    told = run(tool("genhtml"), "--branch-coverage", "-o", "html", "work.info")
    assert re.search(r"branches\.*: \d", told.stdout)
    assert all("unsupported" in line for line in told.stderr.splitlines())  # lcov 2 wants ends


def test_lcov_lists_a_file_once_and_a_function_where_it_is_declared():
    Path("sub").mkdir()
    Path("shared.h").write_text("\n" * 50 + "static int twice(int n)\n{\n    return 2 * n;\n}\n")
    Path("body.h").write_text("return twice(n);\n")
    Path("sub/one.c").write_text('#include "../shared.h"\nint one(int n) { return twice(n); }\n')
    Path("two.c").write_text(
        '#include "./shared.h"\nint one(int);\n'
        '__attribute__((always_inline)) static inline int two(int n) {\n#include "body.h"\n}\n'
        "int main(int n, char **words) { return one(n) - two(n); }\n"
    )
    record(compile_program(Path("two.c").resolve(), "-g", "sub/one.c"))
    text = perfloom("report", "--format", "lcov").stdout
    files = re.findall(r"(?s)SF:\S*/(\S+)\n(.*?)end_of_record", text)
    assert [name for name, _ in files] == ["body.h", "shared.h", "one.c", "two.c"]
    lines = {name: set(part.splitlines()) for name, part in files}
    assert {"FN:51,twice", "FNDA:2,twice", "DA:51,2", "DA:53,2"} <= lines["shared.h"]
    assert {"FN:3,two", "DA:3,1"} <= lines["two.c"] and "FN:3,two" not in lines["body.h"]


def test_jit_code_is_named_and_counted():
    script = "function hot(n){let s=0;while(n--)s+=n&3;return s}for(let i=0;i<3000;i++)hot(3000)"
    record(tool("node"), "--perf-prof", "--no-concurrent-recompilation", "-e", script)
    assert sum(n for name, n in counts("instructions").items() if "hot" in name) > 3000 * 3000


@pytest.mark.parametrize("generations", [1, 2])
def test_generated_code_that_only_a_descendant_runs_is_named(generations):
    record(compile_program(PROGRAMS / "exact/zygote.c"), generations)
    assert counts("instructions")["inherited"] == 2002


def test_counts_of_an_interrupted_command_are_not_called_exact():
    told = record("sh", "-c", "kill $PPID; while :; do :; done", status=128 + signal.SIGTERM)
    assert "the partial counts" in told.stderr
    guard = perfloom("diff", "--fail-above=1", "perf.data", "perf.data", status=1)
    assert "needs exact counts" in guard.stderr


def test_profgen_warns_that_exact_counts_drown_samples(work):
    record(work, "plain", 1000, output="exact")
    perfloom("record", "-b", "-F", 1000, "-o", "sampled", "--", work, "plain", 5000000)
    for flags, warns in [
        (["--pd=exact,sampled"], True),
        (["--pd=exact,exact"], False),
        (["--pd=exact,sampled", "--weights=1,1000"], False),
    ]:
        told = perfloom("profgen", "--binary", work, *flags, "-o", "out").stderr
        assert ("exact counts outweigh" in told) == warns


def test_counts_of_a_killed_thread_are_never_called_exact(work):
    script = f"{work} plain 100000000000 & sleep 1; kill -9 $!; wait"
    told = record("sh", "-c", script).stderr
    report = perfloom("report", "--brief").stdout
    assert ("not exact" in told) == ("counted exactly" not in report)
    assert "not exact" in told or counts("calls")["common"] > 0


def test_what_does_not_go_with_exact_counts_is_refused(work):
    assert "-F does not go" in record(work, flags=["-F", "9"], status=2).stderr
    record(work, "plain", 10)
    assert "add up all threads" in perfloom("report", "--pid", "1", status=1).stderr
    Path("cut").write_bytes(Path("perf.data").read_bytes()[:-100])
    assert "lost its exact counts" in perfloom("report", "-i", "cut", status=1).stderr
