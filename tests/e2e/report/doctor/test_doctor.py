"""Each fault is provoked in a running JIT. Where perf loses the name, perfloom must keep it."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import perfloom
from profiles import namespaces, report, rows, shares, stock_names, stock_record, take_map


def findings(*arguments, status=1):
    output = perfloom("doctor", "-i", *(arguments or ["perf.data"]), status=status).stdout
    for paragraph in output.split("\n\n")[:-1]:
        assert re.fullmatch(r".+\n  evidence: .+\n  effect: .+\n  remedy: .+", paragraph)
    return set(re.findall(r"^finding (\S+):", output, re.MULTILINE))


@pytest.fixture
def record(plain_jit):
    """Records with stock perf, and removes the map from /tmp afterwards."""
    results = []

    def record_faults(faults, *flags, clock=("-k", "1")):
        results.append(stock_record(*clock, *flags, plain_jit, *faults.split()))

    yield record_faults
    for result in results:
        take_map(result)


def test_the_machine_is_described():
    output = perfloom("doctor").stdout
    for label in ("perf_event", "PMU", "LBR", "Intel PT", "libipt", "ptrace"):
        assert re.search(rf"^{label} +(yes|no) +\w", output, re.MULTILINE)
    assert re.search(r"^mlock limit +\d+ KiB", output, re.MULTILINE)
    has_cycles = perfloom("record", "-e", "cycles:u", "true", status=None).returncode == 0
    assert bool(re.search(r"^PMU +yes", output, re.MULTILINE)) == has_cycles


@pytest.mark.parametrize("faults", ["dump unwind", "map", "dump map", "dump fork", "dump reuse"])
def test_a_healthy_recording_has_no_finding(record, faults):
    record(faults, "-g")
    assert findings(status=0) == set()
    assert shares()[None] < 0.02 and shares()["first"] > 0.3


@pytest.mark.parametrize(
    ("faults", "finding"),
    [
        ("dump no-marker", "no-marker"),
        ("dump wrong-name", "wrong-name"),
        ("dump wall-clock", "dump-clock"),
        ("dump late", "ran-before-record"),
        ("dump mprotect", "remapped"),
        ("dump map only-in-map", "dump-and-map"),
        ("map memfd", "memfd-and-map"),
        ("map no-newline", "map-last-line"),
        ("dump version-2", "bad-header"),
        ("dump hole", "hole"),
        ("dump early-close", "empty-record"),
        ("dump neighbour same-index", "repeated-index"),
    ],
)
def test_names_that_perf_loses(record, faults, finding):
    record(faults)
    assert " first\n" not in stock_names()
    assert shares()["first"] > 0.9
    assert findings() == {finding}


def test_a_short_name_in_a_map(record):
    record("map short-name")
    assert " f\n" not in stock_names()
    assert shares()["f"] > 0.9
    assert findings() == {"map-short-name"}


def test_without_the_clock_only_unshared_addresses_are_named(record):
    record("dump", clock=())
    assert " first\n" not in stock_names()
    assert shares()["first"] > 0.9 and "-k 1" in perfloom("report").stderr
    assert findings() == {"wrong-clock"}
    record("dump reuse", clock=())
    assert report()["unnamed"][0]["reason"] == "jit-ambiguous" and shares()[None] > 0.9


def test_a_reused_address_is_told_apart_by_time(record, plain_jit):
    record("dump reuse")
    names = re.findall(r"first|second", perfloom("script", "-F", "ip,sym").stdout)
    assert names == sorted(names) and 0.3 < names.count("first") / len(names) < 0.7

    record("map reuse")
    assert shares()[None] > 0.9 and findings() == {"map-reused-address"}
    take_map(perfloom("record", plain_jit, "map", "reuse"))
    names = re.findall(r"first|second", perfloom("script", "-F", "ip,sym").stdout)
    assert names == sorted(names) and shares()["first"] > 0.2 and shares()["second"] > 0.2


def test_the_map_of_an_earlier_process_with_the_same_id_is_left_out(plain_jit):
    path = take_map(stock_record("-k", "1", plain_jit, "map"))
    assert shares()["first"] > 0.9
    os.utime(path, (0, path.stat().st_mtime - 600))
    assert shares()[None] > 0.9
    assert f"{path} is left out, since it is older" in perfloom("report").stderr
    assert shares("--jit-dir", ".")["first"] > 0.9


def test_a_deleted_dump(record):
    record("dump")
    Path("elsewhere").mkdir()
    shutil.move(next(Path().glob("*.dump")), "elsewhere")
    assert findings() == {"dump-deleted"}
    assert report()["unnamed"][0]["reason"] == "jit-file-missing"
    assert shares("--jit-dir", "elsewhere")["first"] > 0.9


@pytest.mark.parametrize(("kind", "finding"), [("dump", "pid-namespace"), ("map", "no-jit-file")])
def test_a_namespace_under_stock_perf(plain_jit, kind, finding):
    Path("root/tmp").mkdir(parents=True)
    shutil.copy(plain_jit, "root/tmp/jit")
    inside = f"mount --bind root/tmp /tmp && cd /tmp && exec ./jit {kind}"
    stock_record("-k", "1", *namespaces("-mpf"), "sh", "-c", inside)
    assert " first\n" not in stock_names()
    assert finding in findings()
    assert shares("--sysroot", "root")["first"] > 0.9
    assert shares("--jit-dir", "root/tmp")["first"] > 0.9


@pytest.mark.parametrize(
    ("faults", "flags", "finding"),
    [
        ("", [], "no-jit-file"),
        ("dump undescribed", [], "undescribed"),
        ("dump frameless", ["-g"], "no-frame-pointer"),
        ("dump frameless", ["--call-graph", "dwarf"], "no-unwind-info"),
        ("dump unwind deep", ["--call-graph", "dwarf"], "stack-copy-short"),
        ("dump unwind deep sparse", ["--call-graph", "dwarf"], "stack-page-absent"),
        ("map bad-line", [], "map-bad-line"),
    ],
)
def test_what_neither_tool_can_show(record, faults, flags, finding):
    record(faults, *flags)
    assert findings() == {finding}


def test_missing_lines_and_stacks_are_notes(record):
    record("dump no-lines")
    output = perfloom("doctor", "-i", "perf.data").stdout
    assert re.findall(r"^note (\S+):", output, re.MULTILINE) == ["no-lines", "no-call-graph"]


@pytest.mark.parametrize(
    ("faults", "finding"),
    [
        ("cut", "cut-record"),
        ("padded", "code-padded"),
        ("record-order", "record-order"),
        ("unwind move", "move-loses-unwind"),
        ("bias", "line-bias"),
        ("line-order", "line-order"),
        ("no-line-end", "line-end"),
        ("same-file", "line-file-name"),
        ("unwind not-rebased", "unwind-layout"),
        ("unwind unmapped", "unwind-unmapped"),
        ("unwind neighbour", "unwind-covers-neighbour"),
        ("wall-clock", "dump-clock"),
    ],
)
def test_the_writers_rules_in_a_recording_and_in_a_dump_alone(record, faults, finding):
    record(f"dump {faults}")
    assert findings() == findings(next(Path().glob("*.dump"))) == {finding}
    top = rows()[0]
    assert top["symbol"] == "first"
    if finding != "line-order":
        assert (top["lines"][0]["file"], top["lines"][0]["line"]) == ("source.toy", 11)


def test_records_are_listed(record):
    record("dump map unwind move")
    dump = next(Path().glob("*.dump"))
    listing = perfloom("doctor", "--list", "-i", dump, status=1).stdout.splitlines()[:5]
    assert [line.split()[1] for line in listing] == ["header", "debug", "unwind", "load", "move"]
    assert listing[3].endswith("size=11 index=0 name=first")
    in_recording = perfloom("doctor", "--list", "-i", "perf.data", status=1).stdout
    assert "\n".join(listing) in in_recording and "size=11 name=first" in in_recording


def test_a_map_alone():
    Path("good.map").write_text("1000 10 alpha\n1010 10 be\x1bta\n")
    assert "name=be\\x1bta\nNo findings" in perfloom("doctor", "--list", "-i", "good.map").stdout
    Path("bad.map").write_text("1000 20 alpha\n1010 10 b\nnonsense\n2000 1 gamma")
    expected = {"map-reused-address", "map-short-name", "map-bad-line", "map-last-line"}
    assert findings("bad.map") == expected
    Path("letter").write_text("Dear doctor,\n")
    assert "is no recording, jitdump" in perfloom("doctor", "-i", "letter", status=1).stderr
