"""`serve` on a recording with values: where it opens, its moves, its copies and its limits."""

import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from debugging import EACH_GDB, gdb, lldb, serving
from harness import compile_program, perfloom, run, started, tool
from past import PC, Traveller, line, record


@EACH_GDB
def test_reverse_commands_conditions_and_calls(hunts, build):
    with hunts.serving("wrong_value") as server:
        gdb(
            hunts.program,
            server.address,
            ("frame", "ld-linux"),
            "break price if amount == 300",
            ("continue", "week 200, sum 21507", r"price \(amount=300\)"),
            ("reverse-finish", line("sum")),
            ("print sum", "= 46950"),
            "next",
            ("reverse-next", r"sum \+= price"),
            ("reverse-step", r"review \(week=300\)"),
            "delete",
            "break price if amount == 17",
            ("reverse-continue", r"price \(amount=17\)"),
            ("print price(100)", "= 107"),
            ('print (int)strlen("in a copy")', "= 9"),
            ('print (int)dprintf(1, "said %d\\n", fee)', "said 7", "= 7"),
            "print review(411)",
            ("monitor when", "in a copy"),
            ("print fee", "= 0"),
            ("finish", "Value returned is .* = 24"),
            ("print fee", "= 7"),
            "set var fee = 1",
            ("stepi", "made to a copy, which is now dropped"),
            ("print fee", "= 7"),
            ("print (void)_exit(3)", "the copy is about to exit with status 3"),
            ("reverse-stepi", line("sum")),
            "delete",
            ("continue", "sum 182577", "exited here with status 0", "history"),
            build=build,
        )


def test_lldb_steps_back_and_evaluates_in_a_copy(hunts):
    with hunts.serving("wrong_value") as server:
        lldb(
            hunts.program,
            server.address,
            "breakpoint set -n review -c 'week == 3'",
            "continue",
            "finish",
            ("next", "hunts.c"),
            ("p price(100)", r"\) 107"),
            "breakpoint delete 1",
            ("reverse-next", line("sum")),
            ("p sum", r"\) 24"),
            ('expression (int)strlen("in a copy") + price(1)', r"= 17"),
            "next",
            ("reverse-step", r"price\(amount=3\)"),
            ("reverse-finish", line("sum")),
            ("reverse-stepi", line("sum")),
            ("forward-step", r"price\(amount=3\)"),
            "breakpoint set -n review -c 'week == 1'",
            ("reverse-continue", r"review\(week=1\)"),
        )


def test_a_watchpoint_sees_the_kernel_in_both_directions(hunts):
    with hunts.serving("kernel") as server:
        gdb(
            hunts.program,
            server.address,
            "watch input.limit",
            ("reverse-continue", "the kernel made this change", "New value = .*0x4141"),
            ("frame function kernel", line("second_read")),
            ("reverse-continue", "the kernel made this change", "New value = .*<answer>"),
            ("x/i $pc", "syscall"),
            ("frame function kernel", line("first_read")),
            ("continue", "the kernel made this change", "New value = .*0x4141"),
            ("continue", "the kernel made this change", "New value = .*0x4242"),
            "delete",
            "rwatch input.limit",
            ("continue", "Value = .*0x4242", "kernel"),
            ("continue", "SIGSEGV"),
            ("print $_siginfo.si_signo", "= 11"),
        )


def test_a_watchpoint_sees_another_process(hunts):
    with hunts.serving("shared") as server:
        outputs = gdb(
            hunts.program,
            server.address,
            "watch -l *board",
            ("reverse-continue", "of another process made this change", "New value = .*<answer>"),
            ("reverse-continue", line("post")),
        )
    pid = re.search(r"thread (\d+) of another", outputs[1])[1]
    with hunts.serving("shared", "--pid", pid) as server:
        gdb(hunts.program, server.address, "watch -l *board", ("continue", "New value = .*0x0"))


def test_any_process_can_be_chosen(hunts):
    recording = hunts.recording("child")
    first, _, last = re.findall(r"is (\d+)", hunts.outputs["child"])
    with hunts.serving("child", "--pid", last) as server:
        assert server.pid == int(last)
        gdb(
            hunts.program,
            server.address,
            "break configure",
            ("continue", "worker=2"),
            ("monitor output --line 1", f"process {first} wrote that", f"--pid {first}"),
            ("monitor output --line 3", "now at"),
        )
    refusal = perfloom("serve", ":0", "-i", recording, "--pid", 1, status=1).stderr
    assert re.search(f"has no process 1.*{first}, .*{last}", refusal, re.DOTALL)


HANDLERS = {
    "exits": "_exit(2)",
    "aborts": "abort()",
    "faults again": "signal(number, SIG_DFL)",
}


@pytest.mark.parametrize("handler", HANDLERS)
def test_it_opens_at_a_fault_that_a_handler_caught(handler):
    Path("caught.c").write_text(
        "#include <pthread.h>\n#include <signal.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
        f"void handle(int number) {{ {HANDLERS[handler]}; }}\n"
        "void *load(void *p) { return *(void **)p; }\n"
        "int main(void) { pthread_t t; signal(SIGSEGV, handle);\n"
        "  pthread_create(&t, 0, load, (void *)0x1234); pthread_join(t, 0); }\n"
    )
    program = compile_program(Path("caught.c").resolve(), "-g", "-pthread")
    record("sh", "-c", f"yes | head -1; {program}; true")
    with serving("-i", "perf.data") as server:
        gdb(
            program,
            server.address,
            ("info threads", r"\* 2 .* load \(p=0x1234\)"),
            ("print $_siginfo._sifields._sigfault.si_addr", "0x1234"),
            ("stepi", r"handle \(number="),
            ("bt", "signal handler called", "load"),
            ("reverse-stepi", r"load \(p=0x1234\)"),
            "thread 1",
            "reverse-stepi",
            ("thread", "Current thread is 1"),
        )


@EACH_GDB
def test_pretty_printers_show_the_past(build):
    program = compile_program("reverse/printed.cpp", "-g")
    record(program, status=128 + signal.SIGABRT)
    with serving("-i", "perf.data") as server:
        gdb(
            program,
            server.address,
            "python import sys; sys.path.append('/usr/share/gcc/python')",
            "python from libstdcxx.v6 import register_libstdcxx_printers as add; add(None)",
            ("print squares", "length 40"),
            "break note if number == 4",
            "reverse-continue",
            ("print squares", r"length 3, capacity 4 = \{1, 4, 9\}"),
            ("print lengths", r'\["xxx"\] = 3\}'),
            build=build,
        )


def test_monitor_commands_name_moments_and_find_output(hunts):
    with hunts.serving("wrong_value") as server, Traveller(server.address) as client:

        def written(words):
            assert "now at" in client.monitor(f"output {words}"), client.printed
            return bytes.fromhex(client.memory(client.register(4), client.register(3))).decode()

        start = client.when()
        assert written("--line 2") == "week 100, sum 5757\n"
        assert written("sum") == "week 0, sum 7\n"
        assert written("--last week") == "week 500, sum 128127\n"
        assert written("400, sum") == "week 400, sum 83007\n"
        assert written("--stderr --line 1") == "sum 182577\n"
        client.move("bs")
        named, pc = client.when(), client.register(PC)
        assert named.count(":") == 2
        client.go("start")
        assert client.when() == start
        client.go(named)
        assert client.register(PC) == pc
        event, clock, _ = named.split(":")
        refusals = {
            "output --line 7": "standard output has no line 7: it has 6",
            "output nowhere": "no line of the output holds 'nowhere'",
            "output": "takes either --line N, or some text",
            "goto crash": "did not crash",
            "goto soon": "'soon' is no moment",
            "goto 99999999": "has no moment 99999999",
            f"goto {event}:99999999999:0x1000": "has no moment",
            f"goto {event}:{int(clock) - 2}:0x1000": "error",
            "history": "keeps no trace",
        }
        for command, words in refusals.items():
            assert words in client.monitor(command)
            assert (client.when(), client.register(PC)) == (named, pc)


def test_gdb_goes_from_a_breakpoint_to_where_its_thread_is_not(hunts):
    with hunts.serving("race") as server:
        gdb(
            hunts.program,
            server.address,
            f"break {line('flush')}",
            ("reverse-continue", "Thread 2 .*hit Breakpoint 1"),
            "monitor goto start",
            ("continue", "stopped", "ld-linux"),
            ("continue", "Breakpoint 1"),
            "monitor goto crash",
            ("continue", "Thread 1 .*SIGSEGV"),
        )


def test_run_starts_the_recording_again(hunts):
    with hunts.serving("kernel") as server:
        script = ["break kernel", ("run", "Breakpoint 1, kernel"), ("continue", "SIGSEGV")]
        gdb(hunts.program, server.address, *script, target="extended-remote")


def test_it_warns_of_a_program_that_has_changed(hunts):
    shutil.copy(hunts.program, "program")
    record("./program", "kernel", status=139)
    shutil.copy(tool("true"), "program")
    with serving("-i", "perf.data") as server:
        gdb(hunts.program, server.address, ("bt", "kernel", "main"))
        assert "program has changed or gone since it was recorded" in server.finish()


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """It rewrites 16 MB again and again, for long enough to get a snapshot at its crash."""
    folder = tmp_path_factory.mktemp("long")
    program = compile_program("reverse/churn.c", "-O1", "-g", "-no-pie", output=folder / "churn")
    record(program, 16, 0.6, status=139, output=folder / "perf.data")
    table = re.findall(r"(\w+) \w (\w+)", run("nm", program).stdout)
    return folder / "perf.data", {name: int(address, 16) for address, name in table}


def usage(client):
    return tuple(map(int, re.findall(r"\d+", client.monitor("trace status"))))


def word(client, address):
    return int.from_bytes(bytes.fromhex(client.memory(address, 8)), "little")


def test_it_opens_a_long_run_without_replaying_and_keeps_checkpoints_in_bounds(long_run):
    recording, symbols = long_run
    with (
        serving("-i", recording, "--checkpoints", "60M") as server,
        Traveller(server.address) as client,
    ):
        assert usage(client)[0] == 0  # it starts to replay only after a first request
        state, rounds = client.ask("g"), word(client, symbols["rounds"])
        with client.point(2, symbols["hot"], 8):  # it is written many million times
            assert "watch:" in client.move("bc")[1]
        assert word(client, symbols["rounds"]) == rounds - 1
        count, megabytes, most = usage(client)
        assert count > 1
        assert 16 <= megabytes <= most == 60
        assert client.move("c")[1].startswith("T0b")
        assert client.ask("g")[:272] == state[:272]


def test_an_interrupt_on_the_way_back_leaves_it_where_it_was(long_run):
    recording, symbols = long_run
    with serving("-i", recording) as server, Traveller(server.address) as client:
        moment = client.when()
        never = ";X3,220027"  # a condition
        assert client.ask(f"Z0,{symbols['stir']:x},1{never}") == "OK"
        client.socket.sendall(b"$bc#c5\x03")
        assert client.receive().startswith("T02")
        assert client.when() == moment


@EACH_GDB
def test_a_live_program_goes_back_and_on_into_the_present(hunts, build):
    with serving("--values", "--", "env", hunts.program, "wrong_value") as server:
        gdb(
            None,
            server.address,
            "catch exec",
            ("continue", "is executing new program"),
            "break price if amount == 150",
            ("continue", r"price \(amount=150\)"),
            ("shell cat server.log", r"week 100, sum \d+\n\Z"),
            "delete",
            "break review if week == 20",
            ("reverse-continue", r"review \(week=20\)"),
            "delete",
            "watch fee",
            ("continue", "New value = 0", r"review \(week=411\)"),
            ("shell cat server.log", r"week 400, sum \d+\n\Z"),
            ("continue", "exited here with status 0"),
            ("reverse-continue", line("waive")),
            build=build,
        )
        assert server.finish().count("week 100") == 1


def test_a_live_program_in_lldb_and_its_status(hunts):
    with serving("--values", "--", hunts.program, "overwrite") as server:
        lldb(
            hunts.program,
            server.address,
            "continue",
            "watchpoint set expression -s 8 -- &list->next",
            ("reverse-continue", line("overwrite")),
            "watchpoint delete 1",
            ("continue", "stopped"),
            "continue",
            "kill",
        )
        server.finish(status=139)


def test_a_live_program_runs_again_afresh(hunts):
    with serving("--values", "--", hunts.program, "kernel") as server:
        script = [("continue", "SIGSEGV"), "break jit", ("run jit", "Breakpoint 1, jit")]
        gdb(hunts.program, server.address, *script, target="extended-remote")


def test_a_second_run_has_the_limit_on_open_files_of_the_first():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (321, before[1]))
    try:
        with serving("--values", "--", "sh", "-c", "ulimit -n >> limits") as server:
            gdb(tool("sh"), server.address, "continue", "run", target="extended-remote")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert Path("limits").read_text() == "321\n321\n"


def test_a_process_that_waits_is_attached_to_interrupted_and_let_go():
    with started("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cat:

        def echo(text):
            cat.stdin.write(text)
            cat.stdin.flush()
            assert cat.stdout.readline() == text

        echo("before\n")
        with serving("--values", "-p", cat.pid) as server, Traveller(server.address) as client:
            client.send("c")
            echo("during\n")
            echo("more\n")
            client.socket.sendall(b"\x03")
            assert client.receive().startswith("T02")
            assert "now at" in client.monitor("output during")
            assert bytes.fromhex(client.memory(client.register(4), 7)) == b"during\n"
            assert client.ask("D") == "OK"
            server.finish()
        echo("after\n")
