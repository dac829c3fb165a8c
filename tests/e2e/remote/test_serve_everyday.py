"""Forks, system calls, `run` and conditions, under each debugger."""

import re
import signal
from pathlib import Path

import pytest
from debugging import EACH_GDB, background, gdb, lldb, serving
from harness import compile_program, tool, wait_until
from traces import needs_libipt

pytestmark = needs_libipt

TO_MAIN = ["tbreak main", "continue"]
TRACED_OR_NOT = pytest.mark.parametrize(
    "trace", [[], ["monitor trace start"]], ids=["plain", "traced"]
)


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    output = tmp_path_factory.mktemp("serve") / "family"
    return compile_program("serve/family.c", "-O0", "-g", "-pthread", output=output)


def has_printed(server, text):
    wait_until(lambda: text in server.log.read_text())


@EACH_GDB
@TRACED_OR_NOT
def test_following_the_child(family, build, trace):
    history = [("monitor history --calls --last 2", "main", "work")] if trace else []
    with serving("--", family, "fork") as server:
        gdb(
            family,
            server.address,
            *TO_MAIN,
            *trace,
            "set follow-fork-mode child",
            "break work",
            ("continue", r"Breakpoint 2[.\d]*, work \(round=5\)"),
            (f"print (int)getppid() == {server.pid}", "= 1$"),
            *history,
            "watch state.visits",
            ("continue", "New value = 1"),
            ("continue", "Inferior 2 .* exited with code 05"),
            build=build,
        )
        server.finish(5)
        has_printed(server, "child status 0x500\nmode fork")


@EACH_GDB
def test_debugging_parent_and_child(family, build):
    with serving("--", family, "fork") as server:
        gdb(
            family,
            server.address,
            *TO_MAIN,
            "set detach-on-fork off",
            "catch fork",
            ("continue", r"Catchpoint 2 \(forked process \d+\)"),
            "tbreak await",
            ("continue", "await"),
            "set var state.small = 9",
            "inferior 2",
            "break work if round == 5",
            ("continue", r"work \(round=5\)"),
            ("print state.small", "= -3 "),
            ("continue", "Inferior 2 .* exited with code 05"),
            "inferior 1",
            ("print state.small", "= 9 "),
            ("continue", "Inferior 1 .* exited with code 02"),
            build=build,
        )
        assert "child status 0x500" in server.finish(2)


@EACH_GDB
@TRACED_OR_NOT
@pytest.mark.parametrize(("followed", "status"), [("parent", 2), ("child", 1)])
def test_a_vfork_and_an_exec(family, build, trace, followed, status):
    with serving("--", family, "spawn") as server:
        gdb(
            family,
            server.address,
            *TO_MAIN,
            *trace,
            f"set follow-fork-mode {followed}",
            "break work",
            ("continue", rf"work \(round={status}\)"),
            ("continue", f"exited with code 0{status}"),
            build=build,
        )
        server.finish(status)
        has_printed(server, "child status 0x100\nmode spawn")


@TRACED_OR_NOT
def test_threads_that_fork_at_once(family, trace):
    with serving("--", family, "forks") as server:
        script = [*TO_MAIN, *trace, "break work", ("continue", r"work \(round=2\)")]
        outputs = gdb(family, server.address, *script, ("continue", "exited with code 02"))
    assert outputs[-2].count("Detaching after fork") == 15


@pytest.mark.parametrize("mode", ["fork", "spawn"])
@pytest.mark.parametrize("followed", ["parent", "child"])
def test_lldb_follows_forks(family, mode, followed):
    status = 2 if followed == "parent" else {"fork": 5, "spawn": 1}[mode]
    with serving("--", family, mode) as server:
        lldb(
            family,
            server.address,
            f"settings set target.process.follow-fork-mode {followed}",
            "settings set target.process.stop-on-exec false",
            "b work",
            ("continue", rf"work\(round={status}\)"),
            ("continue", f"exited with status = {status}"),
        )
        has_printed(server, f"00\nmode {mode}")


@EACH_GDB
@TRACED_OR_NOT
def test_catching_system_calls(family, build, trace):
    getppid, write, exit_group = 110, 1, 231
    with serving("--", family, "calls") as server:
        gdb(
            family,
            server.address,
            *TO_MAIN,
            *trace,
            f"catch syscall {getppid} {write}",
            ("continue", "call to syscall", "getppid"),
            ("continue", "returned from syscall", "getppid"),
            ("print $rax", f"= {server.process.pid}$"),
            ("continue", "call to syscall", "write"),
            ("print (char *)$rsi", r'"hello\\n"'),
            ("print work(7)", "= 7$"),
            ("continue", "call to syscall", "write"),
            "set var $rdx = 4",
            ("continue", "returned from syscall", "write"),
            "delete",
            "tbreak work",
            "continue",
            "catch syscall",
            ("continue", "call to syscall"),
            "delete",
            f"catch syscall {exit_group}",
            ("continue", "call to syscall", "_exit"),
            ("continue", "exited with code 02"),
            build=build,
        )
        assert re.search(r"hellparent \d+\nwrote 4\n", server.finish(2))


@TRACED_OR_NOT
def test_detaching_at_the_entry_of_a_call(family, trace):
    with serving("--", family, "calls") as server:
        script = [*TO_MAIN, *trace, "catch syscall write", ("continue", "call to syscall write")]
        gdb(family, server.address, *script, ("detach", "detached"))
        has_printed(server, "wrote 6\nmode calls")


def test_catching_the_calls_that_fork_and_exec(family):
    with serving("--", "env", family, "spawn") as server:
        gdb(
            None,
            server.address,
            "catch syscall execve clone3",
            ("continue", "call to syscall execve"),
            ("continue", "executing new program", "returned from syscall execve"),
            ("continue", "call to syscall clone3"),
            ("continue", "Detaching after vfork", "returned from syscall clone3"),
            ("continue", "exited with code 02"),
        )


@EACH_GDB
def test_run(family, build):
    Path("elsewhere").mkdir()
    with serving("--", family, "first", env={"GREETING": "hi"}) as server:
        gdb(
            family,
            server.address,
            "break work",
            ("run", r"work \(round=2\)"),
            "monitor trace start",
            ("continue", "exited with code 02"),
            "set environment GREETING hello",
            "set cwd elsewhere",
            ("run second b c", r"work \(round=4\)"),
            ("monitor trace", "no thread is traced"),
            ("continue", "exited with code 04"),
            "set remote exec-file /missing",
            ("run", "failed|cannot run /missing"),
            f"set remote exec-file {family}",
            "unset environment GREETING",
            "set args",
            "set cwd",
            "delete",
            ("run", "exited with code 01"),
            build=build,
            target="extended-remote",
        )
        printed = server.finish(1)
    assert f"mode first, greeting hi, in {Path.cwd()}\n" in printed
    assert f"mode second, greeting hello, in {Path.cwd()}/elsewhere\n" in printed
    assert f"mode none, greeting (null), in {Path.cwd()}\n" in printed


def test_each_run_inherits_blocked_signals():
    def block():
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1])

    with serving("--", "grep", "SigBlk", "/proc/self/status", preexec_fn=block) as server:
        again = "run SigBlk /proc/self/status"
        gdb(tool("grep"), server.address, "continue", again, target="extended-remote")
        assert server.finish().count("SigBlk:\t0000000000000200\n") == 2


def test_attaching_from_the_debugger(family):
    with background("sleep", "60") as sleeper, serving("--", family) as server:
        script = ["kill", "file", f"attach {sleeper.pid}", ("backtrace", "nanosleep")]
        gdb(family, server.address, *script, target="extended-remote")
        server.finish()
        assert sleeper.poll() is None


def packets_of(outputs):
    return sum(output.count("Sending packet") for output in outputs)


@EACH_GDB
@TRACED_OR_NOT
def test_the_server_evaluates_conditions(family, build, trace):
    condition = "round * state.small / 2 == -7497 && (state.bits ^ 1) >> 4 && state.visits % 2 == 0"
    with serving("--", family, "loop") as server:
        outputs = gdb(
            family,
            server.address,
            *TO_MAIN,
            *trace,
            f"break work if {condition}",
            "set debug remote on",
            ("continue", r"round=4998"),
            "set debug remote off",
            "condition 2 *(int *)(long)round",
            ("continue", "Error in testing"),
            build=build,
        )
    assert 0 < packets_of(outputs) < 143


def test_no_thread_slips_past_a_condition(family):
    with serving("--", family, "threads") as server:
        script = ["break work if round % 20 == 19", "ignore 1 100", ("continue", "exited")]
        gdb(family, server.address, *script, ("info breakpoints", "already hit 30 times"))
