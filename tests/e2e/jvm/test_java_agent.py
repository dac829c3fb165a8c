"""libperfloom-jvm on real JVMs: from their start, and loaded into running ones."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import (
    BUILD,
    PERFLOOM,
    PROGRAMS,
    missing,
    ordinary_user,
    perfloom,
    recorded_size,
    run,
    started,
    tool,
    wait_until,
)
from profiles import hot_line, namespaces, rows, share_of_stacks, shares, stock_names, stock_record

AGENT = BUILD / "libperfloom-jvm.so"
HOT = "int demo.Agent.hot(int, long[][], java.lang.String)"
# Each method is compiled before it runs again, and the callers stay frames of their own.
FLAGS = (
    "-XX:+PreserveFramePointer",
    "-XX:+UseSerialGC",
    "-Xbatch",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,demo.Agent::hot",
    "-XX:CompileCommand=dontinline,*::applyAsInt",
)


@pytest.fixture(scope="module")
def classes():
    if not AGENT.exists():
        missing("a JDK, for the agent,")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        run(
            tool("javac"),
            "-J-XX:TieredStopAtLevel=1",
            "-d",
            folder,
            PROGRAMS / "profile/Agent.java",
        )
        yield folder


def java(classes, scenario, *flags):
    return [tool("java"), *FLAGS, *flags, "-cp", classes, "demo.Agent", scenario]


@contextmanager
def serving(*command, **options):
    """A JVM that must end well and print nothing more, whatever is done to it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started(*command, **pipes, **options) as process:
        assert process.stdout.readline() == "ready\n"
        yield process
        assert process.communicate(timeout=60)[0] == "went well\n"
        assert process.returncode == 0


def record_attached(pid):
    return perfloom("record", "-g", "-p", pid, "--", "sleep", "0.3").stderr


def lent_files(pid):
    return re.findall(r"\S*\.perfloom-jvm-\S*dump", Path(f"/proc/{pid}/maps").read_text())


def test_names_lines_inlined_methods_stubs_and_unloading(classes):
    os.mkdir("dumps")
    command = java(classes, "unload", f"-agentpath:{AGENT}=dump,dir=dumps")
    perfloom("record", "-g", "--", *command)
    found = shares()
    [brief] = [name for name in found if re.match(r"int demo.Brief/0x\w+\.applyAsInt", name or "")]
    assert 0.4 < found[brief] / found[HOT] < 1.2 and found[None] < 0.02
    assert found["Interpreter"] > 0

    top = next(row for row in rows() if row["symbol"] == HOT)["lines"][0]
    assert (top["file"], top["line"]) == ("demo/Agent.java", hot_line("profile/Agent.java"))
    script = perfloom("script", "-F", "ip,sym,srcline").stdout
    call = hot_line("profile/Agent.java") + 6
    assert re.search(
        rf"Agent.mix\(int\)\n.*\(inlined\)\n.*Agent.hot.*\n +Agent.java:{call}\n", script
    )
    often, seldom = (share_of_stacks("Agent.mix(int)", name) for name in ("often()", "seldom()"))
    assert often + seldom > 0.7 and 0.65 < often / (often + seldom) < 0.85

    listing = perfloom("doctor", "--list", "-i", *Path("dumps").iterdir()).stdout
    address, size = re.findall(r"address=(\w+) size=(\d+) .*Brief.*applyAsInt", listing)[-1]
    assert re.search(rf"unload .* address={address} size={size}\n", listing)


def test_stock_perf_takes_its_dump(classes):
    stock_record("-k", "1", "--", *java(classes, "run", f"-agentpath:{AGENT}=dir=."))
    assert HOT in stock_names()


def test_bad_options_stop_the_jvm_and_a_missing_folder_does_not(classes):
    refused = run(tool("java"), f"-agentpath:{AGENT}=dumb", "-version", status=1)
    assert "its options are dump, map or both" in refused.stderr
    result = run(tool("java"), f"-agentpath:{AGENT}=dir=absent", "-version")
    assert "libperfloom-jvm: cannot put a dump in absent" in result.stderr


def test_a_running_jvm_gives_its_earlier_code_and_keeps_nothing(classes):
    with serving(*java(classes, "serve")) as jvm:
        Path("perf.data").unlink(missing_ok=True)
        with started(PERFLOOM, "record", "-p", jvm.pid):  # and then killed
            wait_until(recorded_size)
            [dump] = set(lent_files(jvm.pid))
        shutil.rmtree(Path(dump).parent)
        wait_until(lambda: not lent_files(jvm.pid))

        assert "loaded the Java agent" in record_attached(jvm.pid)
        assert shares()[HOT] > 0.8
        [dump] = set(re.findall(r"/\S+\.dump", perfloom("script", "-F", "ip,dso").stdout))
        assert not Path(dump).parent.exists()
        wait_until(lambda: not lent_files(jvm.pid))


def test_a_jvm_of_another_user_in_a_container(classes):
    user = ordinary_user()
    if not user:
        pytest.skip("only root can record another user")
    hide = f"mount -t tmpfs none '{BUILD}' && mount -t tmpfs -o noexec none /tmp"
    become = f"setpriv --reuid {user['user']} --regid {user['group']} --clear-groups"
    container = namespaces("-mpf", "--mount-proc", "--kill-child")
    script = f'cd / && {hide} && exec {become} "$@"'
    with serving(*container, "sh", "-c", script, "sh", *java(classes, "serve")) as outer:
        pid = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
        assert "loaded the Java agent" in record_attached(pid)
    assert shares()[HOT] > 0.8


@pytest.mark.parametrize("counters", ["-XX:+UsePerfData", "-XX:-UsePerfData"])
def test_a_jvm_that_forbids_attaching_gets_no_signal(classes, counters):
    with serving(*java(classes, "serve", "-XX:+DisableAttachMechanism", counters)) as jvm:
        assert "runs with -XX:+DisableAttachMechanism" in record_attached(jvm.pid)


def test_a_jvm_with_an_agent_of_its_own_gets_no_second(classes):
    with serving(*java(classes, "serve", f"-agentpath:{AGENT}=dir=.")) as jvm:
        assert "loaded the Java agent" not in record_attached(jvm.pid)
    assert shares()[HOT] > 0.8
