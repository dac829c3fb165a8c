"""Each way in which perfloom can hold a program under ptrace."""

import json
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import PERFLOOM, compile_program, run
from sampling import subject

BURSTS = ("record", "-b", "--backend=software", "-F", "2000", "--burst", "2000")
# Whether perf events are refused, and the words after perfloom.
MODES = {
    "trace": (False, ("trace", "--backend", "translate", "--last", "64K")),
    "count": (False, ("stat", "--exact", "--json")),
    "bursts": (False, BURSTS),
    "bursts-by-timer": (True, BURSTS),
    "timer": (True, ("record", "-F", "5000")),
    "gdb-jit": (False, ("record", "--gdb-jit")),
}
every_mode = pytest.mark.parametrize("mode", ["native", *MODES])
_built = {}


def built(name, *flags):
    """Builds a program of programs/engine once; the folders of earlier tests stay."""
    key = (name, *flags)
    if key not in _built:
        output = f"{Path(name).stem}{len(_built)}"
        common = ("-O1", "-D_GNU_SOURCE", "-pthread")
        _built[key] = compile_program(f"engine/{name}", *common, *flags, output=output)
    return _built[key]


def watcher(mode, perfloom=PERFLOOM):
    is_refused, words = MODES[mode]
    return [*([subject("refuse.c"), "perf"] if is_refused else []), perfloom, *words]


def play(mode, program, scene, *arguments, perfloom=PERFLOOM, **options):
    """Returns what perfloom said of a scene that went well."""
    prefix = [] if mode == "native" else [*watcher(mode, perfloom), "--"]
    result = run(*prefix, program, scene, *arguments, status=None, **options)
    if result.returncode == 77:
        pytest.skip(f"this machine has no {scene}")
    assert (result.returncode, result.stdout) == (0, f"{scene} went well\n"), result.stderr
    return result.stderr


def instruction_counts(said):
    counts = map(json.loads, re.findall(r"^\{.*", said, re.M))
    return [count for count in counts if count["event"] == "instructions:u"]


@contextmanager
def for_anyone(*files):
    """Copies them into a folder that any user can write to."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield folder, *(shutil.copy(file, folder) for file in files)
