"""What becomes of an attached program when perfloom is suspended, killed or told to end."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import compile_program, started, wait_until
from modes import instruction_counts, watcher
from sampling import service
from traces import addresses, needs_libipt

in_cache = pytest.mark.parametrize("mode", ["trace", "count"])


def count_caches(process):
    return len(re.findall(r"r-xs .*perfloom-cache", Path(f"/proc/{process.pid}/maps").read_text()))


def run_on(process):
    def user_ticks():
        return int(Path(f"/proc/{process.pid}/stat").read_text().split()[13])

    before = user_ticks()
    wait_until(lambda: user_ticks() > before + 3)


def attached(mode, process):
    return started(*watcher(mode), "-p", process.pid, stderr=subprocess.PIPE, process_group=0)


@in_cache
def test_it_outlives_a_killed_perfloom(mode):
    with service() as process:
        for killed in range(6):
            with attached(mode, process) as watching:
                wait_until(lambda killed=killed: count_caches(process) > killed)
                run_on(process)
                watching.kill()
                assert watching.wait(60) == -signal.SIGKILL


@needs_libipt
@in_cache
def test_it_runs_on_while_perfloom_is_suspended(mode):
    with service() as process, attached(mode, process) as watching:
        wait_until(lambda: count_caches(process))
        run_on(process)
        watching.send_signal(signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(watching.pid, os.WUNTRACED)[1])
        assert "TracerPid:\t0\n" in Path(f"/proc/{process.pid}/status").read_text()
        assert not count_caches(process)
        run_on(process)
        watching.send_signal(signal.SIGCONT)
        wait_until(lambda: count_caches(process))
        run_on(process)
        watching.send_signal(signal.SIGINT)
        said = watching.communicate(timeout=60)[1]
        assert watching.returncode == 0 and "while perfloom was suspended" in said
    if mode == "count":
        assert [count["exact"] for count in instruction_counts(said)] == [False]
    else:
        assert len(addresses("--all-threads")) > 1000


@in_cache
def test_sigterm_ends_perfloom_though_a_thread_never_stops(mode):
    Path("stuck.c").write_text(
        "#include <unistd.h>\n"
        'int main(void) { if (!vfork()) { write(1, "!", 1); _exit(read(0, &(char){0}, 1)); } }'
    )
    program = compile_program(Path("stuck.c").resolve())
    with started(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(1) == "!"
        with attached(mode, process) as watching:
            status = Path(f"/proc/{process.pid}/status")
            wait_until(lambda: "TracerPid:\t0\n" not in status.read_text())
            watching.terminate()
            assert "does not stop" in watching.communicate(timeout=60)[1]
        process.stdin.close()
        assert process.wait(60) == 0
