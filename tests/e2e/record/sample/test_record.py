import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import (
    BUILD,
    PERFLOOM,
    ordinary_user,
    perf,
    perfloom,
    recorded_size,
    run,
    started,
    tool,
    wait_until,
)
from profiles import assert_script_is_perfs, namespaces, report, rows, shares, take_map
from sampling import subject


def start(*command):
    """Returns once the program has printed its first line."""
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    process.stdout.readline()
    return process


def wait_for_samples():
    wait_until(lambda: recorded_size() >= 20000)


def test_threads_forks_and_exec_are_followed_and_the_status_is_passed_on(native):
    perfloom("record", "-g", "--", native, "family", status=7)
    burners = [row for row in rows("--sort", "pid,tid,sym") if "burn" in (row["symbol"] or "")]
    assert sorted(row["pid"] == row["tid"] for row in burners) == [False, True]
    assert len({row["pid"] for row in burners}) == 2
    assert_script_is_perfs("-G", "-F", "comm,pid,tid,time,period,event,ip")
    assert "shapes::burn<int>" in perf("report", "--stdio").stdout
    assert "use_clockid: 1" in perf("evlist", "-v").stdout


def test_several_events_and_a_fixed_period(native):
    perfloom("record", "-e", "cpu-clock,page-faults", "-c", "1000000", native)
    clock, faults = report()["events"]
    assert clock["period"] == clock["samples"] * 1000000 and clock["samples"] > 100
    assert faults["name"].startswith("page-faults") and faults["samples"] == 0


def test_a_running_process_is_recorded_and_left_running(native):
    with start(native, "forever") as subject:
        try:
            with subprocess.Popen([PERFLOOM, "record", "-p", str(subject.pid)]) as recorder:
                wait_for_samples()
                recorder.send_signal(signal.SIGINT)
            assert recorder.returncode == 0 and subject.poll() is None
        finally:
            subject.kill()
    assert shares()["shapes::burn<long>"] > 0.8
    assert {row["comm"] for row in rows("--sort", "comm")} == {"native"}


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_ctrl_c_leaves_a_whole_file_and_keeps_the_earlier_one(native, kill):
    Path("perf.data").write_text("earlier")
    with start(PERFLOOM, "record", native, "forever") as recorder:
        wait_for_samples()
        kill(recorder.pid, signal.SIGINT)
        assert "wrote" in recorder.communicate()[1]
    assert recorder.returncode == 128 + signal.SIGINT
    assert Path("perf.data.old").read_text() == "earlier"
    assert "warning" not in perfloom("report").stderr
    assert "burn" in perf("report", "--stdio").stdout
    assert sorted(path.name for path in Path().glob("*perf*") if "cache" not in path.name) == [
        "perf.data",
        "perf.data.old",
    ]


@pytest.mark.parametrize("command", ["record", "stat"])
def test_a_hangup_under_nohup_ends_nothing(command):
    script = "kill -HUP $PPID; sleep 0.2; exit 7"
    with started("sleep", "600") as process:
        run("nohup", PERFLOOM, command, "-p", process.pid, "sh", "-c", script, status=7)


@pytest.mark.parametrize("way", ["record", "record --exact", "stat", "trace", "trace --values"])
def test_the_command_inherits_blocked_and_ignored_signals(way):
    given = ["env", "--block-signal=USR1,TERM", "--ignore-signal=CHLD"]
    command = ["grep", "^Sig[BI]", "/proc/self/status"]
    assert run(*given, PERFLOOM, *way.split(), *command).stdout == run(*given, *command).stdout


def test_what_a_killed_recorder_wrote_can_be_read(native):
    with start(PERFLOOM, "record", native, "forever") as recorder:
        wait_for_samples()
        os.killpg(recorder.pid, signal.SIGKILL)
    assert "is cut short, or its recorder was killed" in perfloom("report").stderr
    assert shares()["shapes::burn<long>"] > 0.8


def test_a_killed_command_leaves_a_whole_recording_with_its_names():
    has_run = "[ $(cut -d' ' -f14 /proc/$!/stat) -ge 30 ]"
    command = f"{BUILD / 'example-jit'} --seconds 60 & until {has_run}; do sleep 0.05; done"
    command += "; kill -9 $! $$"
    perfloom("record", "--", "sh", "-c", command, status=128 + signal.SIGKILL)
    assert "cut short" not in perfloom("report").stderr
    assert shares()["is_prime"] > 0


def test_lost_samples_are_reported(native):
    # The command stops the recorder, so that the smallest buffer overflows.
    command = f"kill -STOP $PPID; {native}; kill -CONT $PPID"
    recorded = perfloom("record", "-m", "1", "-g", "--", "sh", "-c", command)
    lost = int(re.search(r"lost (\d+) samples", recorded.stderr)[1])
    assert lost > 100
    assert f"{lost} records" in perfloom("report").stderr
    assert "finding lost-records" in perfloom("doctor", "-i", "perf.data", status=1).stdout


def test_a_failed_start_says_why_and_keeps_the_earlier_recording():
    Path("perf.data").write_text("earlier")
    assert "cannot run no-such-program" in perfloom("record", "no-such-program", status=1).stderr
    assert "no process 4194303" in perfloom("record", "-p", "4194303", status=1).stderr
    assert "unknown event 'cycels'" in perfloom("record", "-e", "cycels", "true", status=2).stderr
    assert "cannot create no/x" in perfloom("record", "-o", "no/x", "true", status=1).stderr
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        ("perf.data", "earlier")
    ]


def test_cycles_are_sampled_where_there_is_a_pmu():
    stand_in = {"LD_PRELOAD": subject("lbr_kernel.c", "-shared", "-fPIC")}
    messages = perfloom("record", "true", env=stand_in).stderr
    assert "type=0 config=0 freq=4000 filter=0" in messages and " of cycles" in messages
    assert set(perf("script", "-F", "event,ip").stdout.split()) == {"cycles:", "2000"}


def test_an_event_that_the_machine_lacks_is_refused_with_a_remedy():
    if re.search(r"^PMU +yes", perfloom("doctor").stdout, re.MULTILINE):
        pytest.skip("this machine has a PMU")
    assert "use -e cpu-clock" in perfloom("record", "-e", "cycles", "true", status=1).stderr
    assert "samples of cpu-clock" in perfloom("record", "true").stderr


def test_an_unprivileged_user_records_within_the_mlock_limit(native):
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("kernel.perf_event_paranoid is not 2")
    as_user = ordinary_user()
    if not as_user and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("other workers use up this user's allowance; run it as root, or alone")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        for program in (PERFLOOM, native):
            shutil.copy(program, folder)

        def unprivileged(*arguments, **options):
            return run(
                "./perfloom",
                *arguments,
                cwd=folder,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0)),
                **as_user,
                **options,
            )

        assert (
            ":u to perf.data" in unprivileged("record", "--call-graph", "dwarf", "./native").stderr
        )
        assert "from main" in unprivileged("report").stdout
        refused = unprivileged("record", "-e", "cpu-clock:k", "true", status=1)
        assert "kernel.perf_event_paranoid=1" in refused.stderr
        if as_user:
            assert "another user's" in unprivileged("record", "-p", os.getpid(), status=1).stderr


@pytest.mark.parametrize("kind", ["dump", "map"])
def test_the_recording_keeps_the_jits_files(plain_jit, kind):
    take_map(perfloom("record", plain_jit, kind))
    for path in [*Path().glob("*.dump"), *Path().glob("*.map")]:
        path.unlink()
    assert shares()["first"] > 0.9
    assert [path.name for path in Path().iterdir()] == ["perf.data"]


def test_the_command_is_told_where_to_describe_its_code():
    show = ("record", "--", "sh", "-c", 'echo "$PERFLOOM_JIT"; ls -d "$JITDUMPDIR"')
    choice, folder = perfloom(*show).stdout.split()
    assert choice == "dump" and not Path(folder).exists()
    assert perfloom(*show, env={"PERFLOOM_JIT": "map", "JITDUMPDIR": "."}).stdout == "map\n.\n"


def test_stock_perf_injects_into_our_recording():
    perfloom("record", BUILD / "example-jit", "--seconds", "0.2", env={"JITDUMPDIR": Path.cwd()})
    perf("inject", "--jit", "-i", "perf.data", "-o", "injected.data")
    assert "is_prime" in perf("report", "--stdio", "-i", "injected.data").stdout


def test_the_vdso_and_kernel_names_travel_with_the_recording(native):
    perfloom("record", native, "vdso")
    kept = Path("perf.data").read_bytes()
    assert b"__vdso_clock_gettime" in kept
    kinds = {row["kind"] for row in rows()}
    assert "vdso" in kinds
    for row in rows():
        if row["kind"] == "kernel" and row["symbol"]:
            assert f" {row['symbol']}\n".encode() in kept


@pytest.mark.parametrize("kind", ["dump", "map"])
def test_a_process_in_namespaces_is_resolved_after_its_exit(plain_jit, kind):
    # Its binary and its files are on a mount that disappears with it.
    inside = (
        f"exec 3<{plain_jit}; mount -t tmpfs none /tmp && cd /tmp && cat <&3 >jit && chmod +x jit"
    )
    perfloom("record", "-g", *namespaces("-mpf"), "sh", "-c", f"{inside} && exec ./jit {kind}")
    first = rows()[0]
    assert first["symbol"] == "first"
    assert first["callers"][0]["symbol"] == "run_for_a_while"


def test_a_full_disk_is_an_error_and_what_was_written_stays(native):
    script = (
        f"mount -t tmpfs -o size=64k none small && "
        f"{{ {PERFLOOM} record --call-graph dwarf -o small/x {native}; echo $?; cp small/x .; }}"
    )
    Path("small").mkdir()
    result = run(*namespaces("-m"), tool("sh"), "-c", script)
    assert result.stdout == "1\n" and "No space left on device" in result.stderr
    assert report("-i", "x")["samples"] > 0
