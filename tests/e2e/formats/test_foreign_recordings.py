"""Recordings that other people made on real hardware, where that folder is at hand."""

import pytest
from harness import RECORDINGS, perf, perfloom
from profiles import report

FILES = sorted(path.name for path in RECORDINGS.glob("*data*") if "LICENSE" not in path.name)
TOO_NEW_FOR_PERF = {"sleep.data": 7, "sleep.compressed2.data": 7, "fibo.compressed2.pipe.data": 547}

pytestmark = pytest.mark.skipif(not FILES, reason="PERFLOOM_RECORDINGS names no recordings")


@pytest.mark.parametrize("name", FILES or ["none"])
def test_samples_equal_perfs(name):
    fields = ("-G", "-F", "tid,ip", "-i", RECORDINGS / name)
    ours = perfloom("script", *fields)
    assert "damaged" not in ours.stderr
    if name in TOO_NEW_FOR_PERF:
        assert len(ours.stdout.splitlines()) == TOO_NEW_FOR_PERF[name]
    else:
        assert ours.stdout == perf("script", "-f", "--no-itrace", *fields).stdout
    # None of their binaries is here, so any name would be one from a wrong file.
    summary = report("--children", "-i", RECORDINGS / name)
    assert summary["unnamed_samples"] == summary["samples"] == len(ours.stdout.splitlines())


@pytest.mark.parametrize("name", ["branch-4.14", "branch_stack_hw_index", "branch_stack_spec"])
def test_hardware_branch_records_equal_perfs(name):
    fields = (
        "-F",
        "comm,time,event,ip,brstack",
        "--show-mmap-events",
        "-i",
        RECORDINGS / f"perf.data.{name}",
    )
    assert perfloom("script", *fields).stdout == perf("script", "-f", *fields).stdout
