"""A replay equals its recording. Each checks registers at every event and memory at the end."""

import mmap
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import (
    PERFLOOM,
    PROGRAMS,
    ROOT,
    compile_program,
    ordinary_user,
    perf,
    perfloom,
    recorded_size,
    run,
    started,
    state,
    tool,
    wait_until,
)
from replays import RECORD, repeat, replay
from traces import addresses, history, needs_libipt, threads

SOURCES = PROGRAMS / "replay"
CORNER_FILES = sorted(SOURCES.glob("corners/*.c"))
ENDING_OTHERWISE = {"crash", "leader_ends", "traced_to_the_end"}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def is_reading(pid):
    """Whether a thread of it sleeps in read or recvmsg."""
    calls = {path.read_text().split()[0] for path in Path(f"/proc/{pid}/task").glob("*/syscall")}
    return calls & {"0", "47"} and state(pid) == "S"


def cases_of(*paths):
    return [name for path in paths for name in re.findall(r"^CASE\((\w+)", path.read_text(), re.M)]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    flags = ("-O1", "-D_GNU_SOURCE", "-pthread")
    compile_program(SOURCES / "threads.c", *flags, "-g", output=folder / "threads")
    compile_program(SOURCES / "calls.c", *flags, "-static", output=folder / "calls")
    others = (SOURCES / "traps.c", *CORNER_FILES)
    compile_program(SOURCES / "cases.c", *others, *flags, "-lm", output=folder / "cases")
    return folder


@pytest.mark.parametrize("trap", sorted({*cases_of(SOURCES / "traps.c")} - ENDING_OTHERWISE))
def test_trap(programs, trap):
    recorded = repeat(programs / "cases", trap)
    assert recorded.stdout.endswith("done\n")
    refused = re.findall(r"warning: (\w+)", recorded.stderr)
    assert refused == (["io_uring_setup", "io_setup", "userfaultfd"] if "refused" in trap else [])


@pytest.mark.parametrize("corner", cases_of(*CORNER_FILES))
def test_corner(programs, corner):
    """It checks itself, and has to pass natively too."""
    Path("native").mkdir()
    native = run(programs / "cases", corner, cwd="native", status=None)
    if native.returncode == 77:
        pytest.skip("the kernel, the processor or the user lacks what it needs")
    assert native.stdout.endswith("done\n"), native.stderr
    recorded = repeat(programs / "cases", corner)
    assert recorded.stdout.endswith("done\n")
    said = "the program traces it" if corner.startswith("tracing") else "PR_SET_DUMPABLE"
    assert all(said in line for line in recorded.stderr.splitlines())


def test_an_exec_by_the_last_thread(programs):
    assert repeat(programs / "cases", "leader_ends").stdout.endswith("replaced\n")


def test_a_crash_is_replayed_and_the_replay_succeeds(programs):
    repeat(programs / "cases", "crash", status=128 + signal.SIGSEGV)
    assert "the run was the same; the program was killed by signal 11" in replay().stderr


@pytest.mark.parametrize("seed", range(4))
def test_random_programs(programs, seed):
    flags = [f"--chaos={seed}"] if seed >= 2 else []
    assert repeat(programs / "threads", "random", seed, flags=flags).stdout.count("\n") > 10


def rows_of_the_table():
    """Each row and command, and whether it has outputs. The traps make those that map or refuse."""
    text = (ROOT / "src/engine/replay/calls/x86/call_table.c").read_text()
    rows = {name: rest for name, rest in re.findall(r"^    ROW\((\w+), (.*)", text, re.MULTILINE)}
    for call, name, rest in re.findall(r"^    COMMAND\((\w+), (\w+), (.*)", text, re.MULTILINE):
        rows.pop(call, None)
        rows[name.replace("_CODE", "")] = rest if rest.startswith("0") else "OUT"
    del rows["rt_sigreturn"]
    return {
        name: "OUT" in rest for name, rest in rows.items() if not re.search("MAPS|REFUSED", rest)
    }


@pytest.mark.parametrize("company", ["", "a second thread"])
def test_the_search_for_written_memory_audits_every_row(programs, company):
    made = repeat(programs / "calls", company, flags=["--audit"]).stdout.splitlines()
    rows = rows_of_the_table()
    assert len(rows) > 250
    assert set(rows) <= {line.split()[0] for line in made}
    # What a machine may lack does not count.
    written = {
        line.split()[0] for line in made if line.endswith((" ok", "EINTR", "ENOSYS", "OTSUP"))
    }
    assert {name for name in rows if rows[name]} - written <= {
        "FUTEX_WAIT_REQUEUE_PI",
        "mq_timedreceive",
    }


def test_the_audit_sees_a_write_that_a_row_lacks(programs):
    Path("outside").write_text("a")
    command = (*RECORD, "--audit", "--", programs / "threads", "share")
    with started(*command, **PIPES, stderr=subprocess.PIPE) as recording:
        pid = int(recording.stdout.readline())
        wait_until(lambda: is_reading(pid))
        with open("outside", "r+") as outside:
            outside.write("b")
        assert "the audit found that read wrote at 0x" in recording.communicate("\n")[1]


def test_calls_in_the_cache_give_what_native_ones_do(programs):
    Path("native").mkdir()
    assert repeat(programs / "calls").stdout == run(programs / "calls", cwd="native").stdout


def test_chaos_finds_a_race_and_each_replay_has_it(programs):
    for seed in range(200):
        result = run(*RECORD, f"--chaos={seed}", "--", programs / "threads", "race", status=None)
        if result.returncode:
            break
    assert result.returncode == 1
    assert int(result.stdout) < 160
    for _ in range(2):
        replayed = replay()
        assert replayed.stdout == result.stdout
        assert "exited with 1" in replayed.stderr


def test_it_is_private_whole_in_itself_and_touches_nothing():
    shutil.copy(tool("dash"), "shell")
    Path("input").write_text("b\na\n")
    script = "sort input | tee copy; cat input; echo to errors >&2; echo $$ >/dev/null; exit 7"
    recorded = repeat("./shell", "-c", script, status=7)
    assert recorded.stdout == "a\nb\nb\na\n"
    assert Path("perf.data").stat().st_mode & 0o777 == 0o600
    for name in ("shell", "input", "copy"):
        Path(name).unlink()
    Path("elsewhere").mkdir()
    assert replay("-i", "../perf.data", cwd="elsewhere").stdout == recorded.stdout
    assert sorted(path.name for path in Path().rglob("*")) == ["elsewhere", "perf.data"]
    assert "replayable-run" in perf("evlist").stdout
    assert not perf("script").stdout


def test_an_ordinary_user_can(programs, tmp_path):
    for path in (tmp_path, *list(tmp_path.parents)[:-2]):
        path.chmod(path.stat().st_mode | 0o001)
    tmp_path.chmod(0o777)
    shutil.copy(PERFLOOM, "perfloom"), shutil.copy(programs / "cases", "cases")
    script = "./cases mapped_files && ./cases shared_memory && ./cases it_hides_itself"
    recorded = run("./perfloom", "trace", "--values", "--", "sh", "-c", script, **ordinary_user())
    assert run("./perfloom", "replay", **ordinary_user()).stdout == recorded.stdout


def test_a_replay_runs_under_a_filter_with_no_file_but_its_own(programs):
    run(*RECORD, "--", "head", "-c", "1000000", "/dev/zero")
    with started(PERFLOOM, "replay", stdout=subprocess.PIPE) as replaying:
        replaying.stdout.read(1)  # and then it waits for the pipe
        children = Path(f"/proc/{replaying.pid}/task/{replaying.pid}/children")
        if not children.exists():
            pytest.skip("this kernel does not list children")
        pids = children.read_text().split()
        assert len(pids) == 2
        for pid in pids:
            assert "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()
            files = {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
            assert all(name.startswith("/memfd:perfloom-") for name in files)


def test_a_divergence_is_an_error_that_says_where(programs):
    Path("outside").write_text("a")
    command = (*RECORD, "--", programs / "threads", "watch")
    with started(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recording:
        assert recording.stdout.readline() == "mapped\n"
        with open("outside", "r+") as outside:
            outside.write("b")
        assert "outside is mapped, and has been changed from outside" in recording.stderr.read()
        assert recording.wait(60) == 0
    said = replay(status=1).stderr
    assert re.search(r"diverged at event \d+: thread \d+ \(threads\) is at tick \d+ at 0x", said)


def test_more_processes_than_open_files_allow_is_no_divergence():
    run(*RECORD, "--", "sh", "-c", "yes" + " | cat" * 12 + " | head -1")
    said = run("sh", "-c", f"ulimit -n 24; exec {PERFLOOM} replay", status=1).stderr
    assert "too many processes at once" in said and "ulimit -Hn" in said


def test_an_outside_sharer_is_reported(programs):
    Path("outside").write_text("a")
    with open("outside", "r+") as outside, mmap.mmap(outside.fileno(), 1):
        said = repeat(programs / "threads", "share").stderr
    assert f"outside is shared with process {os.getpid()}" in said


def test_a_sleeping_thread_outlives_a_killed_perfloom(programs):
    ours, theirs = socket.socketpair()
    command = (*RECORD, "--", programs / "threads", "relay")
    with ours, theirs, started(*command, stdin=theirs, stdout=subprocess.PIPE) as recording:
        pid = int(recording.stdout.readline())
        wait_until(lambda: is_reading(pid))
        recording.kill()
        recording.wait()
        ours.sendall(b"in two parts")
        assert recording.stdout.read() == "in |two parts\n"


def test_the_status_of_a_command_that_was_let_go(programs):
    said = repeat(programs / "cases", "traced_to_the_end", status=5).stderr
    assert "runs on unrecorded, since the program traces it" in said


def test_a_signal_to_the_whole_group_is_recorded():
    script = "trap 'echo caught' USR1; kill -USR1 0; echo on"
    assert repeat("sh", "-c", script, process_group=0).stdout == "caught\non\n"


def test_what_a_killed_perfloom_wrote_replays(programs):
    with started(*RECORD, "--", "cat", **PIPES) as recording:
        print("first", file=recording.stdin, flush=True)
        assert recording.stdout.readline() == "first\n"
        wait_until(lambda: recorded_size() and replay(status=None).stdout)
        recording.kill()
        recording.wait()
        print("second", file=recording.stdin, flush=True)
        assert recording.stdout.readline() == "second\n"
    replayed = replay()
    assert replayed.stdout == "first\n"
    assert "up to where the recording was cut" in replayed.stderr


def test_a_full_disk_ends_the_recording_and_not_the_program(programs):
    limit = ("prlimit", "--fsize=40000000:unlimited", "--")
    command = ("prlimit", "--fsize=unlimited", "--", programs / "threads", "gulp", 1500)
    recorded = run(*limit, *RECORD, "--", *command, status=1)
    assert "cannot write perf.data" in recorded.stderr
    assert recorded.stdout.count("\n") == 1500
    replayed = replay().stdout
    assert replayed.count("\n") > 1000
    assert recorded.stdout.startswith(replayed)


def test_last_keeps_only_the_end(programs):
    script = f"{programs}/threads gulp 400 | cat"
    recorded = run(*RECORD, "--last", "2M", "--", "sh", "-c", script).stdout
    replayed = replay().stdout
    assert replayed.count("\n") > 20 and recorded.endswith(replayed)
    # Not by the lines, since cat may come late and pass them all on at once.
    gulps = perfloom("history", "--all-threads", "--find", "getrandom", "--all").stdout
    assert 20 < gulps.count("getrandom(") < 200
    assert recorded_size() < 8e6


@pytest.mark.parametrize("megabytes", [1, 64])
def test_attaching_and_leaving(programs, megabytes):
    def ask(letter):
        print(letter, end="", file=process.stdin, flush=True)
        return process.stdout.readline()

    with started(programs / "threads", "serve", megabytes, **PIPES) as process:
        ask("a")
        with started(*RECORD, "-p", process.pid) as recording:
            wait_until(recorded_size)
            answers = ask("b") + ask("c")
            recording.send_signal(signal.SIGINT)
            assert recording.wait(60) == 0
        assert ask("d").startswith("d ")
        assert "perfloom" not in Path(f"/proc/{process.pid}/maps").read_text().replace(
            str(programs), ""
        )
        assert not run("ps", "-o", "pid=", "--ppid", process.pid, status=None).stdout
    assert replay().stdout == answers


@needs_libipt
def test_history_has_the_true_order_of_threads(programs):
    repeat(programs / "threads", "rally")
    turns = threads("--all-threads", "--calls", "--all")
    played = [line.get("function") for turn in turns for line in turn["calls"]]
    assert [name for name in played if name in ("ping", "pong")] == ["ping", "pong"] * 3
    assert len(addresses("--all-threads", "--last", 50)) == 50


@needs_libipt
def test_history_ends_at_the_crash(programs):
    repeat(programs / "cases", "crash", status=128 + signal.SIGSEGV)
    lines = history().splitlines()
    assert "killed by SIGSEGV" in lines[0]
    assert "movb" in lines[-1]


def test_what_is_no_recording_with_values():
    perfloom("trace", "--backend", "translate", "--", "true")
    assert "trace --values" in replay(status=1).stderr
    before = Path("perf.data").read_bytes()
    assert "cannot run" in run(*RECORD, "--", "./absent", status=1).stderr
    assert Path("perf.data").read_bytes() == before
    assert "goes with --values" in perfloom("trace", "--chaos", "--", "true", status=2).stderr
    run(*RECORD, "--", "true")
    damaged = bytearray(Path("perf.data").read_bytes())
    damaged[1000] ^= 1
    Path("perf.data").write_bytes(damaged)
    assert re.search("block at offset 0x[0-9a-f]+ is damaged", replay(status=1).stderr)
