"""Many mappings, threads and processes, and code that is hard to get at. bench/ times them."""

import re
import resource

import pytest
from harness import SANITIZED, compile_program, perfloom, run
from modes import built, instruction_counts, play, watcher
from traces import addresses, needs_libipt, threads, trace


@pytest.mark.parametrize("mode", ["trace", "count", "bursts"])
@pytest.mark.parametrize(
    ("scene", "count"),
    [("mappings", 2000), ("execute-only", 50_000_000), ("threads", 700), ("forced-writes", 50)],
)
def test_it_runs_in_the_cache(mode, scene, count):
    said = play(mode, built("cliffs.c"), scene, count)
    assert "single-step" not in said and "natively from here" not in said
    if (mode, scene) == ("bursts", "execute-only"):
        assert int(re.findall(r"(\d+) of \d+ bursts were complete", said)[0]) > 0


def test_single_steps_are_explained():
    said = trace("--", built("features.c"), "trap-flag").stderr
    assert re.search(
        r"single-stepped \d+ instructions of a thread that has set the trap flag", said
    )


def build_caller(rounds):
    flags = ("-O1", "-nostdlib", "-static-pie", "-fPIE", f"-DROUNDS={rounds}")
    return compile_program("engine/caller.c", *flags, output=f"caller{rounds}")


# The file is overwritten in place, so only its bytes tell the two programs apart.
REPEATS = (
    "for p in caller9 caller9 caller9 caller8 caller8; do cat $p >again; ./again; echo $?; done"
)


def test_each_run_of_a_program_counts_as_its_first_does():
    first = {}
    for rounds in (9, 8):
        result = run(*watcher("count"), "--", build_caller(rounds), status=None)
        first[result.returncode] = int(instruction_counts(result.stderr)[0]["counter-value"])
    run("cp", "caller9", "again")
    result = perfloom("stat", "--exact", "--json", "--per-thread", "--", "sh", "-c", REPEATS)
    statuses = [int(word) for word in result.stdout.split()]
    assert statuses == [14, 14, 14, 13, 13]
    counts = [
        count for count in instruction_counts(result.stderr) if count["thread"].startswith("again")
    ]
    before_exec = [
        int(count["counter-value"]) - first[status]
        for count, status in zip(counts, statuses, strict=True)
    ]
    assert len(set(before_exec)) == 1


@needs_libipt
def test_each_run_of_a_program_is_traced_at_its_own_addresses():
    trace(
        "--",
        "sh",
        "-c",
        f"for i in 1 2 3 4; do {build_caller(9)}; done; for i in 1 2 3; do cat /dev/null; done",
    )
    runs = [thread for thread in threads("--all-threads") if thread["name"] == "caller9"]
    courses = [
        [int(word, 16) for word in addresses("--tid", thread["tid"])[-100:]] for thread in runs
    ]
    assert len(courses) == 4
    assert len({tuple(address - course[0] for address in course) for course in courses}) == 1
    assert addresses("--all-threads")


@pytest.mark.skipif(SANITIZED, reason="a sanitizer needs more address space")
def test_the_caches_of_ended_programs_give_way_under_a_limit():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    script = f"for i in $(seq 12); do cp {build_caller(9)} copy$i; ./copy$i; done; true"
    said = run(*watcher("count"), "--", "sh", "-c", script, preexec_fn=limit).stderr
    assert [count["exact"] for count in instruction_counts(said)] == [True]
