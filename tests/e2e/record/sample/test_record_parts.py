"""record --switch-output."""

import re
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from churning import SAMPLE_FIELDS, checked_names, parts, samples
from harness import PATIENCE, SANITIZED, compile_program, perf, perfloom, started, tool, wait_until
from profiles import report, rows, shares
from sampling import recorder


@contextmanager
def switching(*arguments, refused=None, env=None):
    """Ends the recording with the block. The command's output is in `log`, ours in `said`."""
    command = (*recorder(refused), "--switch-output", "200ms", *arguments)
    with (
        open("log", "w") as log,
        open("said", "w") as said,
        started(*command, stdout=log, stderr=said, env=env, ending=signal.SIGTERM) as process,
    ):
        yield process


def wait_for_parts(process, count):
    wait_until(lambda: len(parts()) >= count or process.poll() is not None)
    assert process.poll() is None, Path("said").read_text()


def script(part, *flags):
    return perfloom("script", *SAMPLE_FIELDS, "-i", part, *flags)


@pytest.mark.parametrize(
    ("output", "refused"), [("dump", None), ("map", None), ("dump", "perf")], ids=str
)
def test_each_part_stands_alone_with_the_right_names(churn, output, refused):
    program = Path("own-copy")
    program.write_bytes(churn.read_bytes())
    program.chmod(0o755)
    command = ("-F", 1000, "--", program.resolve(), "job", "heir")
    with switching(*command, refused=refused, env={"PERFLOOM_JIT": output}) as process:
        wait_for_parts(process, 7)
        # A busy machine leaves the program less of each part's time.
        wait_until(
            lambda: sum(map(int, re.findall(r"wrote (\d+)", Path("said").read_text()))) > 400
        )
        wait_for_parts(process, len(parts()) + 1)
    program.unlink()
    for row in rows("--sort", "pid", "-i", parts()[0]):
        Path(f"/tmp/perf-{row['pid']}.map").unlink(missing_ok=True)
    assert {path.name for path in Path().glob("*perf*")} == {path.name for path in parts()}
    log, seen = Path("log").read_text(), Counter()
    for part in parts()[1:-1]:
        own = script(part, "--comms", "own-copy")
        assert "jitdump" not in own.stderr
        seen += checked_names(own.stdout, log, "job")
        if refused:  # the timer notices a fork too late to tell which code the child got
            continue
        inherited = shares("-i", part, "--comms", "heir")
        assert {name for name in inherited if name and "job" in name} <= {"job_inherited"}
        assert output == "map" or inherited["job_inherited"] > 0.9
    assert min(seen["job_lasting"], seen["native_work"]) > 10 and not seen["job_inherited"]
    if output == "dump":  # a map cannot tell apart functions that live for so short a time
        assert seen["job_N"] > 10
        last = next(part for part in parts()[::-1] if "job_lasting" in script(part).stdout)
        assert last != parts()[0]
        assert rows("-i", last, "--sort", "srcline", "-S", "job_lasting")[0]["line"] == 1


def test_no_sample_is_lost_or_doubled_between_parts():
    Path("faults.c").write_text(
        """#include <sys/mman.h>
        #include <unistd.h>
        __attribute__((noinline)) void touch(volatile char *page) { *page = 1; }
        int main(void) {
            fork();
            char *page = mmap(0, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            for (int i = 0; i < 4000; i++) {
                touch(page);
                madvise(page, 1, MADV_DONTNEED);
                usleep(150);
            }
            wait(0);
        }"""
    )
    program = compile_program(Path("faults.c").resolve(), "-O1", "-include", "sys/wait.h")
    flags = ("-e", "page-faults:u", "-c", 1, "--switch-output", "100ms")
    said = perfloom("record", *flags, program).stderr
    assert len(parts()) >= 3
    found = [samples(script(part).stdout) for part in parts()]
    assert sum(name == "touch" for part in found for _, name, _ in part) == 8000
    times = [time for part in found for time, _, _ in part]
    assert times == sorted(times)
    announced = re.findall(r"wrote (\d+) samples of page-faults:u to (\S+)", said)
    assert announced == [(str(len(f)), p.name) for f, p in zip(found, parts(), strict=True)]
    for part, own in zip(parts(), found, strict=True):
        stock = perf("script", "-F", "comm,ip,sym", "-i", part)
        assert stock.stdout.count("touch") == sum(name == "touch" for _, name, _ in own)
        assert stock.stderr == "" and stock.stdout.count("faults") == len(own)


def kept_memory(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) << 10


@pytest.mark.parametrize("output", ["dump", "map"])
def test_neither_memory_nor_parts_grow_with_time(churn, output):
    env = {"PERFLOOM_JIT": output, "JITDUMPDIR": Path.cwd()}
    with open("turns", "w") as log, started(churn, "job", "fillers", stdout=log, env=env) as job:
        written = Path(f"/tmp/perf-{job.pid}.map" if output == "map" else f"jit-{job.pid}.dump")
        # Each fork can restart the period, so it has to be much shorter than a turn.
        with switching("-F", 4000, "-p", job.pid) as process:
            wait_until(lambda: written.exists() and written.stat().st_size > 16e6)
            # For ended children and late samples, replaced code stays for up to ten parts.
            wait_for_parts(process, max(len(parts()), 30) + 4)
            # It holds what one part's time brings, and a busy machine makes for long parts.
            while not SANITIZED and kept_memory(process.pid) > 0.75 * written.stat().st_size:
                assert written.stat().st_size < 80e6
                wait_for_parts(process, len(parts()) + 1)
            descriptors = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
    total = written.stat().st_size
    written.unlink()
    assert min(part.stat().st_size for part in parts()[-4:]) < total / 3
    assert descriptors < 40 + 2 * len(list(Path("/sys/devices/system/cpu").glob("cpu[0-9]*")))
    assert shares(*(word for part in parts()[-4:] for word in ("-i", part)))["job_lasting"] > 0.05
    for part in parts():
        part.unlink()


def test_node_with_stacks_waits_and_compression():
    Path("app.js").write_text(
        "function hot(n) { let s = 0; for (let i = 0; i < n; i++) s += i % 7; return s }\n"
        "setInterval(() => { hot(3e6); console.log('turn') }, 10)"
    )
    with switching("-z", "--off-cpu", "--", tool("node"), "app.js") as process:
        wait_until(lambda: Path("log").read_text().count("turn") > 3)
        wait_for_parts(process, len(parts()) + 4)
    assert not list(Path().glob("jit-*")) and not list(Path().glob("isolate*"))
    running, waiting = report("-i", parts()[-2])["events"]
    assert "hot" in running["rows"][0]["symbol"] and waiting["rows"]


def test_only_the_newest_are_kept():
    Path("perf.data.2000").touch()
    script = "until [ $(grep -c wrote said) -ge 3 ]; do sleep 0.1; done; exit 3"
    with switching("--switch-max-files", 2, "sh", "-c", script) as process:
        assert process.wait(PATIENCE) == 3
    said = Path("said").read_text()
    names = re.findall(r" to (perf\.data\.\d{16}) ", said)
    assert len(names) > 2 and [path.name for path in parts()] == ["perf.data.2000", *names[-2:]]


def test_a_jvm_that_starts_later_gets_the_agent():
    Path("Late.java").write_text(
        "class Late {"
        " static int hot(int n) { int s = 0; while (n-- > 0) s += s / 3 + n; return s; }"
        " public static void main(String[] a) throws Exception { int s = 0;"
        " for (;;) { s += hot(1000000 + (s & 1)); Thread.sleep(5); } } }"
    )
    java = f"read go; exec {tool('java')} -XX:TieredStopAtLevel=1 Late.java"
    with started("sh", "-c", java, stdin=subprocess.PIPE) as shell:
        with switching("-p", shell.pid) as process:
            wait_for_parts(process, 1)
            shell.stdin.close()
            while "int Late.hot(int)" not in script(parts()[-1]).stdout:
                assert "warning" not in Path("said").read_text() and len(parts()) < 300
                wait_for_parts(process, len(parts()) + 2)
        assert shell.poll() is None
    assert "loaded the Java agent" in Path("said").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--switch-output", "100M"), "takes a time such as"),
        (("--switch-output", "0"), "takes 100ms to"),
        (("--switch-max-files", "2"), "needs --switch-output"),
        (("--switch-output", "1s", "--exact"), "does not go with --exact"),
        (("--switch-output", "1s", "-o", "/dev/null"), "is not a plain file"),
    ],
)
def test_what_is_refused(flags, message):
    assert message in perfloom("record", *flags, "true", status=2).stderr
