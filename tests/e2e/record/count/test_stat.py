"""perfloom stat."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import PERFLOOM, perf, perfloom, run, tool, wait_until
from traces import build, piped, standin, started_perfloom

TOUCH_PAGES = (
    "import mmap; m = mmap.mmap(-1, 4096 * 5000); m.madvise(mmap.MADV_NOHUGEPAGE)\n"
    "for page in range(5000): m[page * 4096] = 1"
)


def rows(*arguments, **options):
    result = perfloom("stat", "-x,", "-o", "counts", *arguments, **options)
    assert "error" not in result.stderr
    return [line.split(",") for line in Path("counts").read_text().splitlines()]


def counts(*arguments, **options):
    return {row[2].removesuffix(":u"): row[0] for row in rows(*arguments, **options)}


def test_counts_agree_with_perf_and_follow_children():
    command = ("sh", "-c", f'{tool("/usr/bin/python3")} -S -c "{TOUCH_PAGES}"; true')
    events = ("-e", "page-faults,task-clock,cycles")
    ours = rows(*events, *command)
    theirs = [
        line.split(",") for line in perf("stat", "-x,", *events, *command).stderr.splitlines()
    ]
    assert int(ours[0][0]) > 5000
    assert int(ours[0][0]) == pytest.approx(int(theirs[0][0]), rel=0.02)
    assert [(row[1], row[2].split(":")[0], len(row)) for row in ours[:2]] == [
        (row[1], row[2].split(":")[0], len(row)) for row in theirs[:2]
    ]
    assert (ours[2][0] == "<not supported>") == (theirs[2][0] == "<not supported>")


def test_the_commands_output_and_status_are_its_own():
    result = perfloom("stat", "sh", "-c", "echo out; exit 3", status=3)
    assert result.stdout == "out\n"
    for word in ("task-clock", "context-switches", "cpu-migrations", "cycles", "time elapsed"):
        assert word in result.stderr


def test_multiplexed_counts_are_scaled_and_missing_ones_are_never_zero():
    events = ("-e", "cycles,instructions,branches,cache-misses")
    environment = standin(pmu=1)
    assert rows(*events, "true", env=environment) == [
        ["4000", "", "cycles", "1000", "25.00", "", ""],
        ["8000", "", "instructions", "3000", "75.00", "2.000", "insn per cycle"],
        ["<not counted>", "", "branches", "0", "0.00", "", ""],
        ["<not supported>", "", "cache-misses", "0", "100.00", "", ""],
    ]
    assert "scaled from 25.00%" in perfloom("stat", *events, "true", env=environment).stderr


def test_json_has_perfs_keys():
    ours = json.loads(perfloom("stat", "--json", "-o", "-", "-e", "task-clock", "true").stdout)
    theirs = json.loads(perf("stat", "-j", "-e", "task-clock", "true").stderr)
    theirs["metric-value"] = float(theirs["metric-value"])  # which perfs after 6.1 quote
    assert {key: type(value) for key, value in ours.items()} == {
        key: type(value) for key, value in theirs.items()
    }


def test_each_thread_and_process_gets_its_own_counts():
    command = (
        f'{tool("/usr/bin/python3")} -S -c "{TOUCH_PAGES}"; {build("busy.c", "-O2")} 9 3; true'
    )
    warnings = perfloom("stat", "--per-thread", "sh", "-c", "/bin/true; true").stderr
    if "this kernel" in warnings and int(os.uname().release.split(".")[0]) < 7:
        pytest.skip("this kernel does not tell the counts of a thread that ends")
    found = rows("--per-thread", "-e", "task-clock,page-faults", "sh", "-c", command)
    faults = [(row[0].rsplit("-", 1)[0], int(row[1])) for row in found if "faults" in row[3]]
    assert sorted(name for name, _ in faults) == ["busy", "python3", "sh"] + ["worker"] * 3
    assert [name for name, count in faults if count > 1000] == ["python3"]


def test_a_running_process_is_counted_until_ctrl_c():
    with piped(build("busy.c", "-O2"), 0) as busy:
        assert busy.stdout.readline() == "ready\n"
        waiting = ("sh", "-c", "touch counting; exec sleep 100")
        flags = ("-x,", "--per-thread", "-e", "task-clock", "-p", busy.pid)
        with started_perfloom("stat", *flags, *waiting) as counter:
            wait_until(Path("counting").exists)
            status = Path(f"/proc/{busy.pid}/status")
            before = status.read_text()
            wait_until(lambda: status.read_text()[-80:] != before[-80:])
            counter.send_signal(signal.SIGINT)
            row = counter.communicate(timeout=60)[1].split(",")
        assert (row[0], int(row[4]) > 0, busy.poll()) == (f"busy-{busy.pid}", True, None)


def test_what_a_user_may_not_count_is_not_shown_as_zero():
    if os.geteuid() or int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("needs root, and kernel.perf_event_paranoid=2")
    powerless = (tool("setpriv"), "--bounding-set=-all", "--inh-caps=-all")
    result = run(*powerless, PERFLOOM, "stat", "-x,", "-e", "cs,faults", "sleep", "0.01")
    assert "<not counted>,,cs," in result.stderr
    assert ",,faults:u," in result.stderr
    assert "perf_event_paranoid=1" in result.stderr


def test_exact_counts_are_exact():
    Path("loop.s").write_text(
        ".globl _start\n_start: mov $1000, %ecx\n1: call f\ndec %ecx\njnz 1b\n"
        "mov $60, %eax\nxor %edi, %edi\nsyscall\nf: ret\n"
    )
    run(tool("gcc"), "-nostdlib", "-static", "loop.s", "-o", "loop")
    assert counts("--exact", "./loop") == {
        "instructions": "4004",
        "branches": "3000",
        "calls": "1000",
    }
    found = rows("--exact", "--per-thread", "-e", "calls", build("busy.c", "-O2"), 100, 2)
    workers = [int(row[1]) for row in found if row[0].startswith("worker-")]
    assert len(found) == 3
    assert workers == [pytest.approx(8592, abs=100)] * 2  # 200 numbers take 8,392 steps


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-e", "cylces", "true"], "unknown event 'cylces'"),
        (["--exact", "-e", "cycles", "true"], "--exact counts instructions, branches and calls"),
        (["-x,", "--json", "true"], "does not go with --json"),
        ([], "name a command"),
    ],
)
def test_wrong_usage(arguments, message):
    assert message in perfloom("stat", *arguments, status=2).stderr
