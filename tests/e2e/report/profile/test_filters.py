"""Filters, merging and recordings from elsewhere, in every view."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import PROGRAMS, compile_program, perfloom
from made_up import KERNEL, PERIOD, SECOND, Function, Recording, recording_of
from viewers import page_data, pprof_samples

pytestmark = pytest.mark.portable


def text_total(*flags):
    return int(perfloom("report", *flags).stdout.split()[0])


def json_total(*flags):
    return json.loads(perfloom("report", "--format", "json", *flags).stdout)["samples"]


def folded_total(*flags):
    lines = perfloom("report", "--format", "folded", *flags).stdout.splitlines()
    return sum(int(line.split()[-1]) for line in lines)


def pprof_total(*flags):
    return sum(values[0] for values, _, _ in pprof_samples(*flags)) // PERIOD


def page_total(*flags):
    return len(page_data("report", *flags)["timeSteps"])


def diff_total(*flags):
    result = json.loads(perfloom("diff", "perf.data", "perf.data", "--format=json", *flags).stdout)
    assert result["old"]["samples"] == sum(row["new_samples"] for row in result["rows"])
    return result["new"]["samples"]


REPORTS = [text_total, json_total, folded_total, pprof_total, page_total]

# Each group of samples is a power of two, so a total tells which were let through.
FILTERS = {
    "--pid=100": 1 + 2 + 4 + 8 + 16,
    "--pid=300": 32,
    "--tid=101": 2,
    "--tid=101,300": 2 + 32,
    "--comms=worker": 2,
    "--dsos=[jit]": 1 + 2 + 4 + 16,
    "--dsos=[kernel.kallsyms]": 8,
    "--symbols=map<int, int>::find": 4,
    "--symbols=work,map<int, int>::find": 1 + 2 + 4 + 16,
    "--time=+2,": 16 + 32,
    "--time=,2.5": 1 + 2 + 4 + 8,
    "--time=3.5,4.5 --symbols=work": 16,
}


@pytest.fixture
def mixed():
    recording = Recording()
    recording.thread("worker", 101)
    recording.thread("other", 300, pid=300)
    recording.sample(["main", "work"], 1)
    recording.sample(["main", "work"], 2, tid=101)
    recording.sample(["main", "work", "map<int, int>::find"], 4)
    recording.sample(["main", "work", Function(KERNEL)], 8)
    recording.time = 4 * SECOND
    recording.sample(["main", "work"], 16)
    recording.sample([Function(0x1000)], 32, pid=300)
    recording.write()


@pytest.mark.parametrize("total", [*REPORTS, diff_total])
def test_filters(mixed, total):
    assert total() == 63
    found = {flags: total(*re.split(r" (?=--)", flags)) for flags in FILTERS}
    assert found == FILTERS


def test_filters_of_annotate(mixed):
    def samples(*flags):
        return int(perfloom("annotate", "work", *flags).stdout.splitlines()[1].split()[0])

    assert samples() == samples("--pid=100") == samples("--dsos=[jit]") == 19
    assert samples("--tid=101") == samples("--comms=worker") == 2
    assert samples("--time=+2,") == 16
    assert samples("--symbols=map<int, int>::find") == 0


@pytest.mark.parametrize("form", ["text", "json", "folded", "pprof", "html"])
def test_a_filter_that_leaves_nothing_is_reported(mixed, form):
    result = perfloom("report", "--format", form, "--pid=7", "-o", "out")
    assert "the filters let none of its 63 samples through" in result.stderr


@pytest.mark.parametrize("total", REPORTS)
def test_several_recordings_are_merged(total):
    recording_of({"main;a": 1, "main;b": 2}, "one.data")
    recording_of({"main;b": 4, "main;c": 8}, "two.data", base=0x5000000000, pid=200)
    assert total("-i", "one.data", "-i", "two.data") == 15
    assert total("-i", "one.data", "-i", "two.data", "--symbols=b") == 6


@pytest.mark.parametrize(
    ("span", "waited"), [("+0.2,+0.5", 0.3), ("+0.75,", 0.25), (",+0.1", 0.1), ("+1,", 0)]
)
def test_a_wait_counts_as_far_as_it_lies_within_the_times(span, waited):
    recording = Recording(events=["cpu-clock", "offcpu-time"])
    recording.compile("sleep")
    recording.sample(["main"])
    recording.step = SECOND
    recording.sample(["main", "sleep"], event="offcpu-time", period=SECOND)
    recording.write()
    [waits] = json.loads(perfloom("report", "--format=json", "--off-cpu", f"--time={span}").stdout)[
        "events"
    ]
    assert waits["period"] == waited * SECOND


def test_merging_joins_functions_and_keeps_events_apart():
    recording_of({"main;a": 1, "main;b": 2}, "one.data")
    recording_of({"main;b": 4}, "two.data", base=0x5000000000, pid=200)
    recording_of({"main;b": 8}, "faults.data", events=["page-faults"])
    inputs = ["-i", "one.data", "-i", "two.data", "-i", "faults.data"]
    result = perfloom("report", "--format=folded", *inputs)
    assert sorted(result.stdout.splitlines()) == ["main;main;a 1", "main;main;b 6"]
    assert "page-faults is left out" in result.stderr
    result = perfloom("report", "--format=folded", "-e", "page-faults", *inputs)
    assert result.stdout == "main;main;b 8\n"


def test_a_recording_from_another_machine():
    Path("build").mkdir()
    source = shutil.copy(PROGRAMS / "views/phases.c", Path.cwd() / "build")
    program = compile_program(source, "-O1", "-g", output="build/phases")
    perfloom("record", "--", program, "40", "100")
    merged = perfloom("annotate", "stir", "-i", "perf.data", "-i", "perf.data").stdout
    assert "version" not in merged
    root = Path("root", *Path.cwd().parts[1:])
    root.mkdir(parents=True)
    Path("build").rename(root / "build")
    without = perfloom("annotate", "stir")
    assert "--sysroot" in without.stderr and "instructions are missing" in without.stdout

    line = "state = state * 6364136223846793005"
    assert line in perfloom("annotate", "stir", "--sysroot=root").stdout
    Path("checkout").mkdir()
    (root / "build/phases.c").rename("checkout/phases.c")
    listing = perfloom("annotate", "stir", "--sysroot=root").stdout
    assert line not in listing and "--source-map" in listing

    flags = ["--sysroot=root", f"--source-map={Path.cwd()}/build=checkout"]
    assert line in perfloom("annotate", "stir", *flags).stdout
    assert line in json.dumps(page_data("report", *flags)["files"])
    assert "checkout/phases.c" in str(pprof_samples(*flags))
    assert "stir" in perfloom("diff", "--all", "perf.data", "perf.data", *flags).stdout
