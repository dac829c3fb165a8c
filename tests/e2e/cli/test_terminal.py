"""Colour, width, the pager and the progress bar: on a terminal, and nowhere else."""

import os
import re
import time
import unicodedata
from pathlib import Path

import pytest
from harness import perfloom, tool
from made_up import HOSTILE, Recording, hostile_recording, recording_of, shown
from terminals import ESCAPE, Terminal, on_terminal

LONG = "a::very::" + "long_" * 40 + "name"
WIDE = "計算" * 50
COMMANDS = {
    "report": ["report", "--children"],
    "annotate": ["annotate", LONG],
    "diff": ["diff", "old.data", "perf.data"],
}
each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture(autouse=True)
def recordings(scratch_folder):
    Path("long.c").write_text(f"call({'argument, ' * 20});\n")
    recording_of({f"main;{LONG}": 100, f"main;{WIDE}": 100}, "old.data")
    recording = Recording()
    function = recording.compile(LONG, file=Path("long.c").resolve(), lines={0: 1})
    recording.sample(["main", function + 4], 400)
    recording.sample(["main", WIDE], 100)
    recording.write()


def width(line):
    return sum(1 + (unicodedata.east_asian_width(character) == "W") for character in line)


@each_command
def test_colour_honours_no_color(command):
    assert "\x1b[31m" in on_terminal(*command)
    assert "\x1b[31m" in on_terminal(*command, env={"NO_COLOR": ""})
    assert not re.search(r"\x1b\[\d*m", on_terminal(*command, env={"NO_COLOR": "1"}))
    assert "\x1b" not in on_terminal(*command, env={"TERM": "dumb"})


@each_command
@pytest.mark.parametrize("columns", [72, 81, 120])
def test_lines_fit_the_width(command, columns):
    lines = ESCAPE.sub("", on_terminal(*command, columns=columns)).splitlines()
    assert columns - 1 <= max(map(width, lines)) <= columns
    assert any("…" in line for line in lines)


@each_command
def test_a_pipe_or_file_gets_whole_plain_lines(command):
    with Terminal(*command, piped=["stdout"], env={"PAGER": "touch paged"}) as terminal:
        assert "\x1b" not in terminal.finish()
    on_terminal(*command, "-o", "out.txt", env={"PAGER": "touch paged"})
    assert terminal.stdout.decode() == Path("out.txt").read_text() == perfloom(*command).stdout
    assert LONG.encode() in terminal.stdout and b"\x1b" not in terminal.stdout
    assert not Path("paged").exists()


@pytest.mark.parametrize("command", [*COMMANDS.values(), ["script"]], ids=[*COMMANDS, "script"])
def test_output_goes_through_the_pager(command):
    variables = {"PAGER": "false", "PERFLOOM_PAGER": "cat >paged.txt; echo pager done"}
    screen = on_terminal(*command, env=variables)
    assert "long_" in Path("paged.txt").read_text()
    assert "long_" not in screen and screen.endswith("pager done\n")


def test_less_holds_long_output_and_passes_short_output():
    tool("less")
    assert "long_" in on_terminal("report", env={"PAGER": None})
    recording_of({f"function_{i:04}": 1 for i in range(3000)})
    with Terminal("report", env={"PAGER": None}) as terminal:
        terminal.wait_for("function_0010")
        assert "function_2999" not in terminal.screen
        terminal.type("G")
        terminal.wait_for("function_2999")
        terminal.type("q")
        terminal.finish()


def test_output_is_not_lost_without_a_pager():
    assert "long_" in on_terminal("report", env={"PAGER": None, "PATH": "/nowhere"})
    assert "long_" in on_terminal("report", env={"PAGER": "no-such-pager -R"})


def test_leaving_the_pager_early_is_no_error():
    recording_of({f"function_{i:04}": 1 for i in range(9000)})
    screen = on_terminal("report", env={"PAGER": "head -n 1"})
    assert "9000 samples" in screen and "error" not in screen


def test_an_interrupt_waits_for_the_pager():
    recording_of({f"function_{i:04}": 1 for i in range(9000)})
    pager = "trap '' INT; head -n 1; read key </dev/tty; touch done"
    with Terminal("report", env={"PAGER": pager}) as terminal:
        terminal.wait_for("9000 samples")
        terminal.type("\x03")
        terminal.wait_for("^C")
        terminal.type("\n")
        terminal.process.wait(120)
        assert Path("done").exists()


def run_slowly(command, **options):
    """Holds a recording back until the command has certainly been running for a second."""
    data = Path("perf.data").read_bytes()
    os.mkfifo("slow.data")
    arguments = [word.replace("perf.data", "slow.data") for word in command]
    arguments += ["-i", "slow.data"] if arguments == command else []
    with Terminal(*arguments, **options) as terminal:
        with open("slow.data", "wb") as pipe:
            time.sleep(1.1)
            pipe.write(data)
        return terminal.finish() + (terminal.stderr or b"").decode()


@each_command
def test_slow_work_has_a_progress_bar_that_is_cleared(command):
    screen = run_slowly(command, columns=30)
    bars = list(re.finditer(r"\r(\w+ \[[# ]+\] +\d+%)\x1b\[K", screen))
    assert bars and all(len(bar[1]) < 30 for bar in bars)
    assert screen[bars[-1].end() :].startswith("\r\x1b[K")


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_no_progress_bar_when_piped(stream):
    assert "\r" not in run_slowly(["report"], piped=[stream])


@pytest.mark.parametrize(
    "command",
    [
        ["report", "--format=html"],
        ["report", "--format=pprof"],
        [*COMMANDS["diff"], "--format=html"],
    ],
)
def test_pages_and_binary_formats_are_kept_off_the_screen(command):
    assert "name a file, as in -o" in on_terminal(*command, status=2)


def test_hostile_names_cannot_steer_the_terminal():
    hostile_recording()
    commands = [["report", "-s", "comm,sym,srcline"], ["diff", "old.data", "perf.data", "--all"]]
    commands += [["script", "-F", "comm,ip,sym,srcline"], ["annotate", os.fsdecode(HOSTILE[3])]]
    for command in commands:
        screen = on_terminal(*command, columns=400, env={"NO_COLOR": "1"}).replace("\r\x1b[K", "")
        assert shown(HOSTILE[3]) in screen
        assert re.sub(r"\n\t?", "", screen).isprintable()
