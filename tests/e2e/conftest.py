import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Each test runs in its own empty folder, and away from the user's settings."""
    monkeypatch.chdir(tmp_path)
    for name in ("PERFLOOM_JIT", "JITDUMPDIR", "DEBUGINFOD_URLS"):
        monkeypatch.delenv(name, raising=False)
    # A sanitizer's finding must not look like the status 1 of an expected failure.
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=99")
    monkeypatch.setenv("UBSAN_OPTIONS", "exitcode=99:print_stacktrace=1")
