"""Go's pprof and flamegraph.pl read the exports. test_page.py has speedscope."""

import gzip
import json
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import BUILD, perfloom
from made_up import HOSTILE, PERIOD, Recording, hostile_recording, recording_of, shown
from viewers import flamegraph, pprof, pprof_samples


def flame_counts():
    """The samples of each frame that flamegraph.pl draws."""
    result = flamegraph(perfloom("report", "--format", "folded").stdout)
    assert result.stderr == ""
    counts = Counter()
    for title in ElementTree.fromstring(result.stdout).iterfind(".//{*}title"):
        name, count = re.fullmatch(r"(.*) \(([\d,]+) samples, [\d.]+%\)", title.text).groups()
        counts[name] += int(count.replace(",", ""))
    return counts


def test_the_totals_of_a_real_jit():
    perfloom("record", "-g", "--", BUILD / "example-jit", "--seconds", "0.3")
    [event] = json.loads(perfloom("report", "--format", "json").stdout)["events"]
    rows = {row["symbol"]: row for row in event["rows"]}
    counts = flame_counts()
    assert counts["all"] == event["samples"]
    assert counts["checksum"] == rows["checksum"]["total_samples"]

    samples = pprof_samples()
    assert sum(values[0] for values, _, _ in samples) == event["period"]
    stacks = {re.sub(r" /\S*/", " ", ";".join(frames[:3])) for _, frames, _ in samples}
    assert "square demo.expr:4;scramble demo.expr:7;checksum demo.expr:11" in stacks
    top = pprof("-top", "-unit=ns")
    assert top.stderr == ""
    assert "File: example-jit" in top.stdout
    assert re.search(rf"^ *{rows['is_prime']['self_period']}ns .* is_prime$", top.stdout, re.M)
    assert re.search(r" square \(inline\)$", top.stdout, re.M)


def test_pprof_has_one_value_for_each_event_and_labels_for_threads():
    recording = Recording(events=["cpu-clock", "page-faults"])
    recording.thread("worker", 101)
    recording.sample(["main", "std::sort<int>"], 3)
    recording.sample(["main", "touch"], 2, event="page-faults", period=7, tid=101)
    recording.write()
    assert pprof_samples() == [
        (
            [3 * PERIOD, 0, 3],
            ["std::sort<int> :0", "main :0"],
            {"comm": "main", "pid": "100", "tid": "100"},
        ),
        ([0, 14, 0], ["touch :0", "main :0"], {"comm": "worker", "pid": "100", "tid": "101"}),
    ]
    assert "cpu-clock/nanoseconds[dflt] page-faults/count samples/count" in pprof("-raw").stdout
    assert "of 14 total" in pprof("-top", "-sample_index=page-faults").stdout


def test_branch_samples_are_counts_and_no_times():
    perfloom(
        "record", "-b", "--backend=software", "-F", 300, BUILD / "example-jit", "--seconds", "0.1"
    )
    samples = pprof_samples()
    assert samples and all(values[0] == values[1] for values, _, _ in samples)
    assert "software-branches:u/count[dflt]" in pprof("-raw").stdout


def test_a_large_pprof_profile_is_whole():
    recording_of({f"main;f{i % 50};g{i}": 1 for i in range(6000)})
    samples = pprof_samples()
    assert len({frames[0] for _, frames, _ in samples}) == len(samples) == 6000
    assert len(gzip.decompress(Path("profile.pb.gz").read_bytes())) > 300_000


def test_hostile_names_in_pprof():
    hostile_recording()
    names = [frames[0].rpartition(" /")[0] for _, frames, _ in pprof_samples()]
    assert names == [shown(name) for name in HOSTILE]


def test_hostile_names_in_folded_stacks():
    hostile_recording()
    lines = perfloom("report", "--format", "folded").stdout.split("\n")[:-1]
    assert len(lines) == len(HOSTILE)
    assert all(line.isprintable() and line.count(";") == 2 for line in lines)
    counts = flame_counts()
    assert counts["all"] == 10 * len(HOSTILE)
    assert counts[r"ends\x20in\x2012"] == 10


@pytest.mark.parametrize("command", [["report"], ["diff", "perf.data", "perf.data"]])
def test_hostile_names_in_json(command):
    hostile_recording()
    result = json.loads(perfloom(*command, "--format", "json", text=False).stdout.decode())
    rows = result["events"][0]["rows"] if "events" in result else result["rows"]
    assert {row["symbol"] for row in rows} == {
        name.decode(errors="backslashreplace") for name in HOSTILE
    }


@pytest.mark.parametrize("form", ["pprof", "html"])
def test_a_failure_leaves_the_old_file_and_says_why(form):
    recording_of({"main": 1})
    Path("out").write_text("old")
    assert (
        "--format text" in perfloom("report", "-b", "--format", form, "-o", "out", status=2).stderr
    )
    perfloom("report", "-i", "missing.data", "--format", form, "-o", "out", status=1)
    assert Path("out").read_text() == "old"
    assert "No space" in perfloom("report", "--format", form, "-o", "/dev/full", status=1).stderr
