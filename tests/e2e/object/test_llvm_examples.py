"""The programs of examples/llvm, against each LLVM, under perfloom and under stock perf."""

import os
import re
from pathlib import Path

import pytest
from harness import BUILD, ROOT, SANITIZED, locked, missing, perf, perfloom, run, tool
from llvm_workload import EXAMPLES, RECORD, check_profile, compile_workload, dump_events

COMMANDS = [
    "orc_from_c jitlink",
    "orc_from_c rtdyld",
    "orc_lazy jitlink",
    "orc_lazy rtdyld",
    "mcjit",
    "controller ./executor",
]


def build_examples(version, folder):
    llvm = Path(run(tool(f"llvm-config-{version}"), "--prefix").stdout.strip())
    if not (llvm / "include" / "llvm").exists():
        missing(f"llvm-{version}-dev")
    flags = ["-Wall", "-Wextra", "-Werror", "-isystem", llvm / "include", "-I", ROOT / "include"]
    # Not for the examples' own code, which must agree with libLLVM on how to poison memory.
    sanitizers = ["-fsanitize=address,undefined"] if SANITIZED else []
    libraries = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", f"-L{llvm}/lib", f"-lLLVM-{version}"]
    header, cxx = folder / "orc.pch", [tool("clang++-22"), "-std=c++17", "-fno-exceptions"]
    orc = ROOT / "include" / "perfloom" / "orc.hpp"
    run(*cxx, *flags, "-fpch-instantiate-templates", "-xc++-header", orc, "-o", header, timeout=600)
    for source in [EXAMPLES / "orc_from_c.c", *EXAMPLES.glob("*.cpp")]:
        compiler = [*cxx, "-include-pch", header] if source.suffix == ".cpp" else ["clang-22"]
        run(*compiler, *flags, "-c", source, "-o", folder / "main.o")
        ours = ["-lperfloom-jit", *([] if source.stem == "executor" else ["-lperfloom-object"])]
        run(*cxx, *sanitizers, folder / "main.o", "-o", folder / source.stem, *libraries, *ours)
    header.unlink()


@pytest.fixture(params=[22] if SANITIZED else [19, 22])
def module(request, tmp_path_factory, monkeypatch):
    """The workload, with the examples beside it. All of pytest's workers share one build."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"llvm{request.param}"
    folder.mkdir(exist_ok=True)
    with locked(folder / "lock"):
        if not (folder / "done").exists():
            build_examples(request.param, folder)
            (folder / "done").touch()
    for program in folder.iterdir():
        Path(program.name).symlink_to(program)
    # LLVM never frees its entries for the debugger.
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=99:detect_leaks=0")
    return compile_workload(request.param, "-emit-llvm")


@pytest.mark.parametrize("command", COMMANDS)
def test_perfloom_shows_everything(module, command):
    assert "perfloom: " not in run(*f"./{command}".split(), module).stderr
    perfloom(*RECORD, "--", *f"./{command}".split(), module)
    check_profile()


@pytest.mark.parametrize("command", COMMANDS)
def test_stock_perf_shows_names_and_lines(module, command):
    env = {"PERFLOOM_JIT": "dump", "JITDUMPDIR": Path.cwd()}
    flags = ["-o", "perf.data", "-k1", "-N", "-e", "cpu-clock:u", "-F", 1000]
    assert (
        "perfloom: " not in perf("record", *flags, *f"./{command}".split(), module, env=env).stderr
    )
    perf("inject", "--jit", "-i", "perf.data", "-o", "jit.data")
    report = perf("report", "-i", "jit.data", "--stdio", "-n", "-S", "churn", "--sort", "srcline")
    rows = re.findall(r"% +(\d+) +workload\.c:(\d+)", report.stdout)
    assert sum(int(count) for count, line in rows if line == "6") > 5
    assert {int(line) for _, line in rows} <= {0, 6, *range(9, 16)}


@pytest.mark.parametrize("command", COMMANDS[1:])
def test_freed_code_is_unloaded(module, command):
    run(*f"./{command}".split(), module, env={"PERFLOOM_JIT": "dump", "JITDUMPDIR": "."})
    events = list(dump_events())
    unloaded = [range(start, start + size) for name, start, size in events if not name]
    loads = {name: any(at in part for part in unloaded) for name, at, _ in events if name}
    assert loads == {"entry": True, "churn": True}


@pytest.mark.parametrize("linker", ["jitlink", "rtdyld"])
def test_concurrent_compilation_loses_nothing(module, linker):
    numbers = range(40)
    source = "".join(f"void *f{n}(void *x) {{ return (char *)x + {n}; }}\n" for n in numbers)
    starts = "".join(f"pthread_create(&t[{n}], 0, f{n}, 0);" for n in numbers)
    source += f"""#include <pthread.h>
        int entry(void) {{ pthread_t t[40]; {starts}
                           for (int i = 0; i < 40; i++) pthread_join(t[i], 0); return 0; }}"""
    run(tool("clang-19"), "-g", "-fPIC", "-c", "-emit-llvm", "-xc", "-", "-o", module, input=source)
    run("./orc_lazy", linker, module, env={"PERFLOOM_JIT": "dump", "JITDUMPDIR": "."})
    names = sorted(name for name, _, _ in dump_events() if name)
    assert names == sorted(["entry", *(f"f{n}" for n in numbers)])


def test_the_records_follow_the_last_change_of_protection(module):
    if SANITIZED:
        pytest.skip("the sanitizer does not run under strace")
    for command in COMMANDS[2:]:
        env = {"PERFLOOM_JIT": "map"}
        strace = [tool("strace"), "-f", "-y", "-e", "mprotect,openat,write"]
        log = run(*strace, *f"./{command}".split(), module, env=env).stderr
        for name in set(re.findall(r"/tmp/perf-\d+\.map", log)):
            Path(name).unlink()
        record = re.search(r'\.map>, "(\w+) \w+ entry', log)
        page = int(record[1], 16) // 4096 * 4096
        assert re.search(rf"mprotect\({page:#x}, \d+, PROT_READ\|PROT_EXEC", log[: record.start()])
