import re
import shlex

import pytest
from harness import ROOT, perfloom, run

pytestmark = pytest.mark.portable


def help_texts():
    commands = re.findall(r"^  (\w+)  ", perfloom("--help").stdout, re.MULTILINE)
    assert len(commands) == len(list(ROOT.glob("src/cli/*_command.c")))
    return {command: perfloom(command, "--help").stdout for command in commands}


def test_every_command_has_an_example_whose_flags_it_takes():
    for command, text in help_texts().items():
        examples = re.findall(rf"^  perfloom {command}\b(.*)", text.split("Examples:")[1], re.M)
        assert examples, command
        for example in examples:
            # The parser meets --help only if it has accepted all that comes before.
            flags = shlex.split(re.split(r" (?:--|[>|]) ", example)[0])
            assert perfloom(command, *flags, "--help").stdout == text, example


def test_a_mistyped_command_or_flag_gets_a_suggestion():
    def suggested(*words):
        return re.search(r"did you mean '?([\w-]+)", perfloom(*words, status=2).stderr)[1]

    for command, text in help_texts().items():
        assert suggested(command[1] + command[0] + command[2:]) == command
        flag = max(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", text, re.MULTILINE), key=len)
        assert suggested(command, flag[:4] + flag[5:]) == flag


@pytest.mark.parametrize("command", ["record", "stat", "trace", "serve"])
def test_a_number_that_is_no_pid_is_refused(command):
    for pid in (0, 2**31):
        assert "the id of a process" in perfloom(command, "-p", pid, "true", status=2).stderr


def test_wrong_usage_exits_with_2():
    assert "usage:" in perfloom(status=2).stderr
    assert "unknown command 'frobnicate'" in perfloom("frobnicate", status=2).stderr


def test_the_include_rule_catches_upward_and_sideways_includes(tmp_path):
    (tmp_path / "space").mkdir()
    (tmp_path / "space/a.c").write_text(
        '#include "code/a.h"\n#include "report/a.h"\n#include "engine/a.h"\n'
    )
    found = run(ROOT / "scripts/check_includes.py", tmp_path, status=1).stderr.splitlines()
    assert [line.split("a.c:")[1] for line in found] == [
        "2: space/ may not include report/",
        "3: space/ may not include engine/",
    ]


def test_the_include_rule_knows_the_order_of_rooms_and_finds_circles(tmp_path):
    for name, included in {
        "engine/cache/x86/a.c": ["engine/cache/b.h", "engine/burst/c.h"],
        "engine/cache/b.c": ["engine/cache/x86/a.h"],
        "engine/burst/c.c": ["engine/cache/b.h", "engine/control/d.h"],
        "engine/heap/e.c": [],
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("".join(f'#include "{path}"\n' for path in included))
    found = run(ROOT / "scripts/check_includes.py", tmp_path, status=1).stderr.splitlines()
    assert [line.split(": ")[1] for line in found] == [
        "engine/burst/ may not include engine/control/",
        "engine/cache/ may not include engine/burst/",
        "engine/heap/ is no room of the design",
        "a circle of includes",
    ]


def test_the_tag_rule_catches_a_second_meaning(tmp_path):
    for name, text in {
        "base/a.h": "struct edge {\n};\nstruct path;\n",
        "code/b.c": "struct path {\n};\nenum edge { LEFT };\n",
        "kernel/aarch64/c.h": "struct registers {\n};\n",
        "kernel/x86/c.h": "struct registers {\n};\nunion path {\n};\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    found = run(ROOT / "scripts/check_tags.py", tmp_path, status=1).stderr
    assert found.replace(f"{tmp_path}/", "").splitlines() == [
        "code/b.c:3: the tag 'edge' is taken by base/a.h:1",
        "kernel/x86/c.h:3: the tag 'path' is taken by code/b.c:1",
    ]
