"""What the tests of branch sampling and of the timer fallback share."""

import contextlib
import re
import subprocess
from collections import Counter
from pathlib import Path

from harness import PERFLOOM, compile_program, perf, recorded_size, run, started, tool, wait_until

_built = {}


def subject(source, *flags):
    """Builds a program of programs/branches once; the folders of earlier tests stay."""
    key = (source, *flags)
    if key not in _built:
        name = f"{Path(source).stem}{len(_built)}"
        flags = ("-O2", "-g", "-D_GNU_SOURCE", "-pthread", *flags)
        _built[key] = compile_program(f"branches/{source}", *flags, output=name)
    return _built[key]


def build_libraries():
    for name in ("first", "second"):
        flags = ["-O2", "-shared", "-fPIC", f"-DNAME=work_in_{name}"]
        compile_program("branches/library.c", *flags, output=f"{name}.so")


def recorder(refused):
    """The start of a command line, under a seccomp filter if anything is `refused`."""
    return [*([subject("refuse.c"), refused] if refused else []), PERFLOOM, "record"]


def record(*arguments, refused=None, **options):
    return run(*recorder(refused), *arguments, **options)


def sampled_functions():
    """How many samples perf finds in each function: for branches, by the newest one's target."""
    return Counter(perf("script", "-G", "-F", "ip,sym").stdout.split()[1::2])


def stacks(program):
    """Each sample's functions, innermost first, as perf finds them."""
    names = re.findall(r" [tT] (\S+)", run(tool("nm"), "-n", program).stdout)
    # The return address of a call that ends a function is the start of the next.
    before = dict(zip(names[1:], names, strict=False))
    text = perf("script", "-F", "ip,sym,symoff", "--no-inline").stdout
    found = []
    for sample in text.strip().split("\n\n"):
        frames = [line.split()[1].partition("+") for line in sample.strip().splitlines()]
        callers = [before.get(name, name) if at == "0x0" else name for name, _, at in frames[1:]]
        found.append([name.removesuffix(".cold") for name in [frames[0][0], *callers]])
    return found


@contextlib.contextmanager
def service():
    """A busy process that must come out of whatever is done to it unharmed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started(subject("processes.c"), "service", **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        yield process
        assert process.communicate(timeout=60)[0] == "service went well\n"
        assert process.returncode == 0


@contextlib.contextmanager
def attached(process, *flags, refused=None, size=20000):
    """A recorder that has written `size` bytes."""
    Path("perf.data").unlink(missing_ok=True)
    with started(*recorder(refused), *flags, "-p", process.pid) as recording:
        wait_until(lambda: recording.poll() or recorded_size() > size)
        assert recording.poll() is None
        yield recording
