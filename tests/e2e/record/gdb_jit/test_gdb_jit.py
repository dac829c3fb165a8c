"""record --gdb-jit on programs that know nothing of perf."""

import signal
import subprocess
from pathlib import Path

import pytest
from harness import compile_program, perfloom, started, tool
from llvm_workload import RECORD, check_profile, compile_workload
from sampling import attached, record


@pytest.mark.parametrize("version", [19, 22])
@pytest.mark.parametrize("flags", ["-jit-kind=orc", "-jit-linker=rtdyld", "-jit-kind=mcjit"])
def test_stock_lli(version, flags):
    lli = [tool(f"lli-{version}"), flags, "-entry-function=entry"]
    result = perfloom(*RECORD, "--gdb-jit", "--", *lli, compile_workload(version, "-emit-llvm"))
    assert "--gdb-jit" not in result.stderr
    check_profile()
    assert "[gdb-jit]" not in perfloom("doctor", "-i", "perf.data", status=None).stdout


@pytest.fixture
def program():
    engine = compile_program("llvm/engine.c", "-O2", "-shared", "-fPIC", output="engine.so")
    return [
        compile_program("llvm/debugger_only.c", "-O2", "-pthread"),
        engine,
        compile_workload(22),
    ]


@pytest.mark.parametrize(
    ("scenario", "threads", "root"), [("threads", 3, "run_once"), ("fork", 1, "main")]
)
def test_a_library_that_is_loaded_late(program, scenario, threads, root):
    command = ["sh", "-c", '"$@"; exit $?', "sh", *program, scenario]
    result = perfloom(*RECORD, "--gdb-jit", "--", *command, status=7)
    assert result.stdout == "traps: 1\n"
    check_profile(root, threads)


def test_a_running_process_is_left_unharmed(program):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started(*program, "service", **pipes) as service:
        assert service.stdout.readline() == "ready\n"
        # Its threads run into the breakpoint all the time, so also while it is being removed.
        for _ in range(4):
            record("--gdb-jit", "-p", service.pid, "--", "true")
        with attached(service, *RECORD[1:], "--gdb-jit", size=3_000_000) as recorder:
            recorder.send_signal(signal.SIGINT)
            assert recorder.wait(timeout=60) == 0
        assert service.communicate(timeout=60)[0] == "traps: 1\n"
        assert service.returncode == 7
    check_profile()


def test_finding_nothing_is_explained(program):
    assert "found no __jit_debug_register_code" in record("--gdb-jit", "--", "true").stderr
    preloaded = ["env", f"LD_PRELOAD={program[1]}", "true"]
    assert "saw no code registered" in record("--gdb-jit", "--", *preloaded).stderr


def test_refusals(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=99:detect_leaks=0")  # which needs ptrace
    assert "cannot run absent" in record("--gdb-jit", "--", "absent", status=1).stderr
    branches = ["-b", "--backend=software"]
    assert "leave out one" in record("--gdb-jit", *branches, "--", "true", status=1).stderr
    assert "needs ptrace" in record("--gdb-jit", "--", "true", refused="ptrace", status=1).stderr
    assert not Path("perf.data").exists()
