"""What a release stored still opens and gives its answers, and its flags and JSON fields exist.
`store` and answer.py made each release's folder. A corrected wrong result changes an answer there,
and never a stored file."""

import json
import re
from itertools import product
from pathlib import Path

import pytest
from harness import ROOT, compile_program, perfloom, run
from released import LATER_QUESTIONS, QUESTIONS, check_answer, question_about
from traces import needs_libipt

HERE = Path(__file__).parent
ASKED = {"0.1.0": QUESTIONS, "0.2.0": QUESTIONS | LATER_QUESTIONS}
FLAGS = {
    f"{release}-{command}": (command, flags)
    for release in ASKED
    for command, flags in re.findall(
        r"^(\w+)\n((?:  .*\n)+)", (HERE / release / "flags.txt").read_text(), re.M
    )
}


@pytest.fixture(params=ASKED)
def folder(request):
    return HERE / request.param


@pytest.mark.portable
@pytest.mark.parametrize(
    ("release", "name"),
    [
        pytest.param(release, name, marks=[needs_libipt] * name.startswith("trace"))
        for release, questions in ASKED.items()
        for name in questions
    ],
)
def test_a_stored_file_gives_the_same_answer(release, name):
    answer = perfloom(*ASKED[release][name].split(), cwd=HERE / release).stdout
    check_answer(answer, HERE / release / "answers" / name)


def test_a_jitdump_names_the_same_code(folder):
    answer = perfloom(*question_about(folder / "calls.dump")).stdout
    check_answer(answer, folder / "answers/calls.script")


def records_of(dump):
    """Each record after the header, without what differs from run to run."""
    listing = perfloom("doctor", "-i", dump, "--list", status=None).stdout
    return [
        re.sub(r" (time|index)=\S+", "", line) for line in re.findall(r"^ +0x.*", listing, re.M)
    ]


def test_a_batch_makes_the_same_calls(folder):
    library = sorted((ROOT / "src/jit").glob("*.c"))
    host = compile_program(HERE / "host.c", "-D_GNU_SOURCE", f"-I{ROOT}/include", *library)
    run(host, "apply", input=(folder / "calls.batch").read_bytes(), text=False)
    (dump,) = Path().glob("jit-*.dump")
    assert records_of(dump) == records_of(folder / "calls.dump") != []
    answer = perfloom(*question_about(dump)).stdout
    stored = (folder / "answers/calls.script").read_text()
    assert answer == re.sub(r"jit-\d+\.dump", dump.name, stored)


@pytest.mark.parametrize(("command", "flags"), FLAGS.values(), ids=FLAGS)
def test_each_flag_is_still_taken(command, flags):
    for flag in flags.split():
        names, _, values = flag.partition("=")
        for name, value in product(names.split("|"), values.split("|")):
            words = [name, value] if value else [name]
            assert f"perfloom {command}" in perfloom(command, *words, "--help").stdout
    perfloom(command, "--never-released", "--help", status=2)


@pytest.mark.parametrize(
    ("flags", "fields"),
    [
        (["--per-thread", "-e", "task-clock"], {"thread", "metric-value", "metric-unit"}),
        (["--exact"], {"exact"}),
    ],
)
def test_the_fields_of_a_count_still_exist(flags, fields):
    perfloom("stat", "--json", "-o", "counts", *flags, "true")
    count = json.loads(Path("counts").read_text().splitlines()[0])
    assert {"counter-value", "unit", "event", "event-runtime", "pcnt-running", *fields} <= {*count}
