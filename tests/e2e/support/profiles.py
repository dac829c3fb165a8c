"""Making recordings and reading reports, for the tests of record, report, script and doctor."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from harness import PROGRAMS, compile_program, missing, perf, perfloom, run, tool


def hot_line(source):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if "the hot line" in line)


def report(*arguments):
    return json.loads(perfloom("report", "--format", "json", *arguments).stdout)


def rows(*arguments):
    return report(*arguments)["events"][0]["rows"]


def shares(*arguments):
    """Each function's share of the samples outside the kernel; None stands for the unnamed."""
    counts = Counter()
    for row in rows(*arguments):
        if row["kind"] != "kernel":
            counts[row["symbol"]] += row["self_samples"]
    return Counter({name: count / counts.total() for name, count in counts.items()})


def stacks(*arguments):
    lines = perfloom("report", "--format", "folded", *arguments).stdout.splitlines()
    return {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines}


def share_of_stacks(leaf, pattern, *arguments):
    """Of the stacks that end in `leaf`, the share that holds `pattern`."""
    found = {stack: n for stack, n in stacks(*arguments).items() if stack.endswith(leaf)}
    assert sum(found.values()) >= 20, f"too few samples in {leaf}"
    return sum(n for stack, n in found.items() if pattern in stack) / sum(found.values())


def stock_record(*arguments, **options):
    return perf("record", "-q", "-N", "-e", "cpu-clock:u", "-F", "1500", *arguments, **options)


def assert_script_is_perfs(*flags, ours=None):
    """`script` prints the text of perf 6.1. Later ones make the columns of ids wider."""
    texts = [ours or perfloom("script", *flags).stdout, perf("script", *flags).stdout]
    if not perf("--version").stdout.startswith("perf version 6.1."):
        texts = [re.sub(r"(?m)^ +| +(?= )", "", text) for text in texts]
    assert texts[0] and texts[0] == texts[1]


def stock_names():
    """What stock perf makes of perf.data, after its inject step where that works."""
    injected = perf("inject", "--jit", "-i", "perf.data", "-o", "injected.data", status=None)
    if injected.returncode != 0:
        return ""
    return perf("script", "-G", "-F", "ip,sym", "-i", "injected.data").stdout


def namespaces(*flags):
    """A command prefix that runs in new namespaces."""
    prefix = [tool("unshare"), *([] if os.geteuid() == 0 else ["-r"]), *flags]
    if run(*prefix, "true", status=None).returncode != 0:
        pytest.skip("this user may not create namespaces")
    return prefix


def take_map(result):
    """Moves the map of the process whose pid was printed out of /tmp, into the test's folder."""
    path = Path(f"/tmp/perf-{result.stdout.split()[0]}.map")
    if path.exists():
        Path(path.name).write_bytes(path.read_bytes())
        path.unlink()
    return Path(path.name)


@pytest.fixture(scope="session")
def plain_jit(tmp_path_factory):
    output = tmp_path_factory.mktemp("plain") / "plain_jit"
    return compile_program(
        "profile/plain_jit.c",
        "-O1",
        "-g",
        "-D_GNU_SOURCE",
        "-fno-omit-frame-pointer",
        output=output,
    )


@pytest.fixture(scope="session")
def native(tmp_path_factory):
    """Without frame pointers."""
    output = tmp_path_factory.mktemp("native") / "native"
    return compile_program(
        "profile/native.cpp", "-O2", "-g", "-pthread", "-fno-builtin", "-fno-inline", output=output
    )


@pytest.fixture
def tidy_tmp():
    """Removes what the recorded processes left in /tmp."""
    yield
    for row in rows("--sort", "pid") if Path("perf.data").exists() else []:
        Path(f"/tmp/perf-{row['pid']}.map").unlink(missing_ok=True)
        Path(f"/tmp/jit-{row['pid']}.dump").unlink(missing_ok=True)


def python_with_jitdump():
    found = filter(None, map(shutil.which, ["python3.13", "python3.14"]))
    # A version manager's stub may stand there with no Python behind it.
    working = (path for path in found if not run(path, "-V", status=None).returncode)
    return next(working, None) or missing("Python 3.13")
