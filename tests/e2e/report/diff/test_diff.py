"""perfloom diff."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from harness import BUILD, compile_program, perfloom
from made_up import HOSTILE, PERIOD, Recording, hostile_recording, recording_of, shown


def diff(*flags, old="old.data", new="new.data"):
    return json.loads(perfloom("diff", old, new, "--format", "json", *flags).stdout)


def marks(result):
    return {row["symbol"]: row["verdict"] for row in result["rows"] if row["verdict"] != "noise"}


def pair(old, new):
    recording_of(old, "old.data")
    recording_of(new, "new.data", base=0x5000000000, pid=200)


def counts(result):
    return {row["symbol"]: (row["old_samples"], row["new_samples"]) for row in result["rows"]}


def test_a_planted_regression_comes_first_and_a_rerun_is_quiet():
    before = compile_program("views/phases.c", "-O1", output="before")
    after = compile_program("views/phases.c", "-O1", "-no-pie", output="after")
    for name, program, percent in ("old", before, 100), ("same", before, 100), ("new", after, 120):
        perfloom("record", "-F", "20000", "-o", f"{name}.data", "--", program, "900", percent)
    first = diff()["rows"][0]
    assert (first["symbol"], first["verdict"], first["dso"]) == ("knead", "slower", "after")
    # What the kernel does meanwhile depends on the machine's other work.
    assert len(marks(diff("--dsos=before", new="same.data"))) <= 1


def test_two_runs_of_a_real_jit_are_matched():
    for name, flags in ("old", []), ("new", ["--move"]):
        jit = [BUILD / "example-jit", "--seconds", "0.2", *flags]
        perfloom("record", "-o", f"{name}.data", "--", *jit)
    found = counts(diff())
    assert all(min(found[name]) > 0 for name in ("is_prime", "gcd", "fibonacci", "checksum"))
    assert "scramble" not in found and min(counts(diff("--inline"))["scramble"]) > 0


@pytest.mark.parametrize("seed", range(4))
def test_chance_alone_is_not_marked_however_many_functions(seed):
    chance = random.Random(seed)
    names, weights = [f"f{i}" for i in range(400)], [1 / (i + 8) for i in range(400)]
    pair(*(Counter(chance.choices(names, weights, k=size)) for size in (20_000, 26_000)))
    assert marks(diff()) == {}


def test_the_table():
    steady = {"a": 4000, "b": 4000, "c": 4000}
    pair(
        {**steady, "slow": 4000, "quick": 8000, "blip": 3, "gone": 100},
        {**steady, "slow": 4800, "quick": 4000, "blip": 9, "fresh": 100},
    )
    assert perfloom("diff", "old.data", "new.data").stdout.splitlines()[:9] == [
        "cpu-clock went from 6.03 s to 5.23 s (-13.3%), in 24103 and 20909 samples.",
        "Functions: 2 slower, 2 faster, 4 within noise.",
        "",
        "Verdict     Change  Relative       Old       New  Function",
        "slower     +200 ms    +20.0%    1.00 s    1.20 s  slow  [jit]",
        "slower    +25.0 ms       new         0   25.0 ms  fresh  [jit]",
        "faster     -1.00 s    -50.0%    2.00 s    1.00 s  quick  [jit]",
        "faster    -25.0 ms      gone   25.0 ms         0  gone  [jit]",
        "noise     +1.50 ms   +200.0%    750 us   2.25 ms  blip  [jit]",
    ]
    first = diff()["rows"][0]
    assert first["change"] == first["new_period"] - first["old_period"] == 800 * PERIOD
    assert 0 < first["noise"] < first["change"]
    assert "slow" not in marks(diff("--threshold", "25"))


def test_of_equal_changes_the_larger_function_comes_first():
    same = {"small": 1, "large": 900, "middling": 30}
    pair(same, same)
    assert [row["symbol"] for row in diff()["rows"]] == ["large", "middling", "small"]


def test_a_slower_machine_is_stated_once():
    old = dict.fromkeys("abcde", 3000)
    pair(old, {**dict.fromkeys(old, 4500), "e": 5400})
    assert diff()["scale"] == 1.5 and marks(diff()) == {"e": "slower"}
    assert "typical function changed by +50.0%" in perfloom("diff", "old.data", "new.data").stdout
    assert marks(diff("--scale", "none")) == dict.fromkeys(old, "slower")
    assert diff("--scale", "total")["scale"] == pytest.approx(1.56)


def test_a_dominant_function_does_not_set_the_scale():
    small = {"a": 1000, "b": 1000, "c": 1000}
    pair({"big": 20000, **small}, {"big": 24000, **small})
    assert marks(diff()) == {"big": "slower"}


def test_a_scale_from_few_samples_marks_nothing():
    pair({"big": 20000, "a": 30, "b": 30}, {"big": 20000, "a": 41, "b": 40})
    assert marks(diff()) == {}


def test_different_sampling_rates_compare_by_time():
    recording_of({"a": 1000, "b": 1000}, "old.data")
    recording = Recording("new.data")
    recording.sample(["a"], 4000, period=PERIOD // 4)
    recording.sample(["b"], 6000, period=PERIOD // 4)
    recording.write()
    assert marks(diff()) == {"b": "slower"}


def test_children_count_recursion_once():
    pair(
        {"main;walk;walk;leaf": 500, "main;other": 500}, {"main;walk;leaf": 900, "main;other": 500}
    )
    assert counts(diff()) == {"leaf": (500, 900), "other": (500, 500)}
    assert counts(diff("--children"))["walk"] == (500, 900)
    assert marks(diff("--children")) == dict.fromkeys(["main", "walk", "leaf"], "slower")


def test_functions_are_matched_across_tiers_clones_and_edits():
    old = ["JS:^a /v1/x.js:1:9", "JS:*a /v1/x.js:1:9", "JS:*b /v1/x.js:5:9", "JS:* /v1/x.js:7:3"]
    new = ["JS:+a /v2/x.js:1:9", "JS:*b /v2/x.js:8:9", "JS:* /v2/x.js:7:4"]
    old += ["pack.isra.0", "JS:*run /v1/y.js:1:1", "JS:*run /v1/y.js:9:1"]
    new += ["pack.constprop.3", "pack.cold", "JS:*run /v2/y.js:9:1", "JS:*run /v2/z.js:1:1"]
    pair(dict.fromkeys(old, 1), dict.fromkeys(new, 10))
    assert counts(diff()) == {
        "a /v2/x.js:1:9": (2, 10),
        "b /v2/x.js:8:9": (1, 10),
        "(anonymous) /v2/x.js:7:4": (1, 10),
        "pack": (1, 20),
        "run /v2/y.js:9:1": (1, 10),
        "run /v1/y.js:1:1": (1, 0),
        "run /v2/z.js:1:1": (0, 10),
    }


def test_what_cannot_be_compared_is_refused():
    def refusal(*arguments, status=1):
        return perfloom("diff", *arguments, status=status).stderr

    pair({"a": 5}, {"a": 5})
    recording_of({"a": 5}, "faults.data", events=["page-faults"])
    recording_of({"a": 5}, "task.data", events=["task-clock"])
    Path("text.data").write_text("no recording")
    assert "share no event" in refusal("old.data", "faults.data")
    assert "has no event 'cycles'" in refusal("old.data", "new.data", "-e", "cycles")
    assert "new.data has no samples to compare" in refusal("old.data", "new.data", "--pid=100")
    assert "text.data" in refusal("old.data", "text.data")
    assert "two recordings" in refusal("old.data", status=2)
    assert "0 to 100" in refusal("old.data", "new.data", "--threshold=", status=2)
    assert "two different clocks" in refusal("old.data", "task.data", status=0)


def test_hostile_names_stay_text():
    hostile_recording("old.data", 1)
    hostile_recording("new.data", 2)
    text = perfloom("diff", "old.data", "new.data").stdout
    assert text.replace("\n", "").isprintable()
    assert all(f"  {shown(name)}  [jit]\n" in text for name in HOSTILE)
