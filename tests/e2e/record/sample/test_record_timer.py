"""record where perf_event_open is refused, as a real seccomp filter refuses it."""

import re
from pathlib import Path

import pytest
from harness import BUILD, NO_LEAK_CHECK, perf, perfloom, run
from sampling import record, recorder, sampled_functions, stacks, subject


def test_it_says_so_and_samples_cpu_time():
    result = record("--", subject("processes.c"), "alone", refused="perf")
    assert re.search(r"perf_event_open is refused.*timer and ptrace.*seccomp", result.stderr)
    # On a busy machine it is often found waiting for a processor, just after reading its clock.
    assert "work_alone" in dict(sampled_functions().most_common(2))
    seconds = sum(map(int, perf("script", "-F", "period").stdout.split())) / 1e9
    assert 0.07 < seconds < 0.3


def test_only_perfloom_may_open_more_files():
    """It holds every jitdump open."""
    script = "awk '/open files/ { print $4 }' /proc/$$/limits /proc/$PPID/limits"
    told = run("prlimit", "--nofile=64:512", *recorder("perf"), "sh", "-c", script)
    assert told.stdout.split() == ["64", "512"]


def test_sleep_is_not_sampled():
    record("-F", "2000", "--", "sleep", "0.3", refused="perf")
    assert sampled_functions().total() < 50


def test_threads_have_their_names_and_shares():
    record("-F", "1000", "--", subject("processes.c"), "threads", refused="perf")
    seconds = {}
    for name, tid, period in map(
        str.split, perf("script", "-F", "comm,tid,period").stdout.splitlines()
    ):
        if name == "worker":
            seconds[tid] = seconds.get(tid, 0) + int(period) / 1e9
    assert len(seconds) == 3
    assert all(0.03 < used < 0.16 for used in seconds.values()), seconds


def test_a_child_is_found_when_its_parent_has_long_been_asleep():
    record("-F", "500", "--", subject("processes.c"), "crowded-forks", refused="perf")
    samples = perf("script", "-F", "pid,ip,sym").stdout
    assert len(set(re.findall(r"(\d+) +\w+ work_in_child", samples))) == 3


@pytest.mark.parametrize(
    ("method", "frames"), [("fp", "-fno-omit-frame-pointer"), ("dwarf", "-fomit-frame-pointer")]
)
def test_call_stacks(method, frames):
    program = subject("stacks.cpp", frames, "-O0")
    record("--call-graph", method, "--", program, "returns", refused="perf")
    found = [stack[:3] for stack in stacks(program) if stack[0] == "left_leaf"]
    assert found.count(["left_leaf", "left_middle", "left_top"]) > 0.8 * len(found)


def test_the_largest_copy_of_a_stack_is_cut_to_fit_its_record():
    above_the_stack = {"PADDING": "x" * 70000}
    command = ("--call-graph", "dwarf,65528", "--", subject("processes.c"), "alone")
    record(*command, refused="perf", env=above_the_stack)
    result = perfloom("script", "-F", "ip,sym")
    assert "work_alone" in result.stdout and "main" in result.stdout and not result.stderr
    assert "work_alone" in sampled_functions()


def test_jit_code_gets_its_names():
    record("--", *NO_LEAK_CHECK, BUILD / "example-jit", "--seconds", "0.3", refused="perf")
    assert "is_prime" in perfloom("report").stdout


def test_mappings_are_never_given_to_the_program_before_an_exec():
    record("-F", "10000", "--", *["env", "nice", "-n0"] * 300, "true", refused="perf")
    events = perf("script", "--show-mmap-events", "--show-task-events").stdout
    programs = [re.findall(r"bin/(env|nice)\n", part) for part in events.split("COMM exec")]
    assert max(len(set(mapped)) for mapped in programs) == 1


def test_other_events_are_refused_with_the_reason():
    result = record("-e", "page-faults", "--", "true", refused="perf", status=1)
    assert re.search(r"only cpu-clock.*seccomp", result.stderr, re.S)
    record("-e", "cpu-clock", "-c", "1000000", "--", "true", refused="perf")


def test_with_ptrace_refused_too_nothing_runs():
    result = record("--", "touch", "ran", refused="perf,ptrace", status=1)
    assert re.search(r"perf_event_open is refused, and ptrace cannot", result.stderr)
    assert not Path("ran").exists()
    assert not Path("perf.data").exists()


def test_processes_too_short_to_sample_are_reported():
    loop = "i=0; while [ $i -lt 1500 ]; do i=$((i + 1)); done"
    ticks_of_children = "read stat </proc/$$/stat; set -- $stat; [ $((${16} + ${17})) -lt 100 ]"
    script = f"while {ticks_of_children}; do ({loop}); done"
    result = record("-F", "10", "--", "sh", "-c", script, refused="perf")
    assert "short-lived" in result.stderr
