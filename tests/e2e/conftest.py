from itertools import zip_longest

import pytest

pytest.register_assert_rewrite("harness", "installing", "profiles")

from installing import prefix  # noqa: E402, F401
from profiles import native, plain_jit, tidy_tmp  # noqa: E402, F401


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Each test runs in its own empty folder, and away from the user's settings."""
    monkeypatch.chdir(tmp_path)
    for name in ("PERFLOOM_JIT", "JITDUMPDIR", "DEBUGINFOD_URLS"):
        monkeypatch.delenv(name, raising=False)
    # A sanitizer's finding must not look like the status 1 of an expected failure.
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=99")
    monkeypatch.setenv("UBSAN_OPTIONS", "exitcode=99:print_stacktrace=1")


def pytest_assertrepr_compare(op, left, right):
    """Shows only the first difference of long outputs: pytest's own diff can take minutes."""
    if op != "==" or not all(isinstance(side, str | bytes) for side in (left, right)):
        return None
    pairs = enumerate(zip_longest(left.splitlines(), right.splitlines()), 1)
    number, pair = next(((n, pair) for n, pair in pairs if pair[0] != pair[1]), (0, ("", "")))
    return [f"the texts differ at line {number}", *(repr(line)[:500] for line in pair)]
