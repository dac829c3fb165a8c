"""The cache does nothing that a program has forbidden, and says where it cannot run."""

import re
import resource

import pytest
from harness import PERFLOOM, ordinary_user, run
from modes import MODES, built, for_anyone, instruction_counts, play
from replays import repeat

SCENES = ["no-time-stamps", "strict", "allow-list", "trapping-filter", "dispatch", "locked"]
WORK = 30000 * 111  # steps of one stretch of work, each of several instructions


def play_unprivileged(mode, scene, **options):
    with for_anyone(PERFLOOM, built("confined.c")) as (folder, perfloom, program):
        return play(
            mode, program, scene, perfloom=perfloom, cwd=folder, **ordinary_user(), **options
        )


@pytest.mark.parametrize(
    ("mode", "scene"),
    [
        (mode, scene)
        for mode in ["native", *MODES]
        for scene in [*SCENES, "forks-without-files", "crowd", "hidden", "alignment-checks"]
        # The kernel refuses it under the filter that calls for the timer.
        if scene != "strict" or "timer" not in mode
    ],
)
def test_nothing_forbidden_is_done(mode, scene):
    play(mode, built("confined.c"), scene)


@pytest.mark.parametrize("scene", ["no-traps", "odd-error"])
def test_what_looks_like_perflooms_doing_stays_the_programs(scene):
    for mode in ("native", "trace", "count"):
        play(mode, built("confined.c"), scene)
    assert repeat(built("confined.c"), scene).stdout == f"{scene} went well\n"


@pytest.mark.parametrize("scene", [*SCENES, "forks-with-files"])
def test_it_all_runs_in_the_cache_without_root(scene):
    said = play_unprivileged("count", scene)
    (count,) = instruction_counts(said)
    assert "warning" not in said
    assert count["exact"] and int(count["counter-value"]) > 2 * 5 * WORK


def test_the_cache_does_not_use_up_the_allowance_for_locked_memory():
    def limit():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, 8 << 20))

    if resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] in range(8 << 20):
        pytest.skip("less than 8 MB may be locked here")
    with for_anyone(PERFLOOM, built("confined.c")) as (folder, perfloom, program):
        options = {"cwd": folder, "preexec_fn": limit, **ordinary_user()}
        play("native", program, "locked", **options)
        result = run(perfloom, "trace", "--last", "64K", "--", program, "locked", **options)
    assert "warning" not in result.stderr


def test_threads_for_which_the_cache_cannot_grow_are_still_counted():
    (count,) = instruction_counts(play_unprivileged("count", "crowd"))
    assert count["exact"]


@pytest.mark.parametrize(
    ("scene", "cause"), [("hidden", "not dumpable"), ("forks-without-files", "seccomp")]
)
def test_where_it_cannot_run_the_program_runs_natively(scene, cause):
    said = play_unprivileged("count", scene)
    (warning,) = re.findall(r"warning.*", said)
    assert "runs natively" in warning and cause in warning
    assert [count["exact"] for count in instruction_counts(said)] == [False]
    assert "ran natively, and that part is not in the trace" in play_unprivileged("trace", scene)


def test_a_child_that_cannot_be_traced_makes_the_count_partial():
    said = play("count", built("confined.c"), "untraced-child")
    assert "cannot be traced" in said
    assert [count["exact"] for count in instruction_counts(said)] == [False]
