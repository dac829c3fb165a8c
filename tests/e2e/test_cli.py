import re

from harness import ROOT, perfloom, run


def test_every_command_has_help_with_an_example():
    overview = perfloom("--help").stdout
    commands = re.findall(r"^  (\w+)  ", overview, re.MULTILINE)
    assert len(commands) == len(list(ROOT.glob("src/cli/*_command.c")))
    for command in commands:
        assert f"perfloom {command}" in perfloom(command, "--help").stdout.split("Examples:")[1]


def test_wrong_usage_exits_with_2():
    assert "usage:" in perfloom(status=2).stderr
    assert "unknown command 'frobnicate'" in perfloom("frobnicate", status=2).stderr


def test_the_include_rule_catches_upward_and_sideways_includes(tmp_path):
    (tmp_path / "space").mkdir()
    (tmp_path / "space/a.c").write_text(
        '#include "code/a.h"\n#include "report/a.h"\n#include "translate/a.h"\n'
    )
    found = run(ROOT / "scripts/check_includes.py", tmp_path, status=1).stderr.splitlines()
    assert [line.split("a.c:")[1] for line in found] == [
        "2: space/ may not include report/",
        "3: space/ may not include translate/",
    ]
