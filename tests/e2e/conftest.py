import platform
import signal
from itertools import zip_longest

import pytest

pytest.register_assert_rewrite("churning", "harness", "installing", "profiles", "released")

from churning import churn  # noqa: E402, F401
from installing import prefix  # noqa: E402, F401
from past import hunts  # noqa: E402, F401
from profiles import native, plain_jit, tidy_tmp  # noqa: E402, F401

# Background jobs and nohup ignore these, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_runtest_setup(item):
    if platform.machine() != "x86_64" and not item.get_closest_marker("portable"):
        pytest.skip("the test is written for x86-64")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Each test runs in its own empty folder, and away from the user's settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("difflib.Differ.compare", first_difference)
    for name in ("PERFLOOM_JIT", "JITDUMPDIR", "DEBUGINFOD_URLS", "MAKEFLAGS", "MAKELEVEL"):
        monkeypatch.delenv(name, raising=False)
    # A sanitizer's finding must not look like the status 1 of an expected failure.
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=99")
    monkeypatch.setenv("UBSAN_OPTIONS", "exitcode=99:print_stacktrace=1")


def first_difference(_, right, left):
    """In place of the diff of texts that pytest asks for, which can take hours on long outputs."""
    pairs = zip_longest(left, right)
    pair = next((pair for pair in pairs if pair[0] != pair[1]), ())
    return ["the first lines that differ:", *(repr(line)[:500] for line in pair)]
