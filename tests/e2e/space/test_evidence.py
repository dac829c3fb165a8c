"""A name only where the evidence covers the sample, and a stack only as far as it is known."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import compile_program, missing, perf, perfloom, run, started, tool
from profiles import namespaces, report, rows, shares, stacks, stock_record, take_map
from runtimes import RUNTIMES, SOURCES, compile_java

COLLECTED = ["--allow-natives-syntax", "--expose-gc", SOURCES / "collected.js"]
MAP_AT_EXIT = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]


def sure_share(word):
    return sum(n for name, n in shares().items() if word in str(name) and "[uncertain]" not in name)


def share_of(kind, reason):
    whole = report()
    found = sum(count["samples"] for count in whole[kind] if count["reason"] == reason)
    return found / whole["samples"]


def doctor(status=1):
    return perfloom("doctor", "-i", "perf.data", status=status).stdout


def python():
    return RUNTIMES["python"].program() or missing("Python 3.13")


def test_a_class_that_was_unloaded(tidy_tmp):
    java = Path(tool("java"))
    compile_java(java, SOURCES / "Unloading.java")
    perfloom("record", java, "Unloading")
    assert sure_share("Plugin.") > 0.3 and sure_share("innocent") < 0.1
    perfloom("record", "--runtime=none", java, *MAP_AT_EXIT, "Unloading")
    assert sure_share("innocent") < 0.1 and "libperfloom-jvm" in perfloom("report").stdout


def test_a_map_that_is_asked_for_after_the_recording(tidy_tmp):
    java = Path(tool("java"))
    compile_java(java, SOURCES / "Split.java")
    with started(java, "-Xbatch", "Split", 10**6) as jvm:
        perfloom("record", "--runtime=none", "-D", 500, "-p", jvm.pid, "sleep", 1)
        run(java.resolve().with_name("jcmd"), jvm.pid, "Compiler.perfmap")
    assert re.fullmatch(r".* Split\.\w+\(.*\) \[uncertain\]", rows()[0]["symbol"])


@pytest.mark.parametrize("flags", [[], ["--runtime=none"]], ids=["with its map", "dump alone"])
def test_a_killed_node(flags):
    perfloom("record", *flags, tool("node"), "--perf-prof", *COLLECTED, "die", status=137)
    top = next(row for row in rows() if row["kind"] == "jit")
    assert top["symbol"].startswith("JS:*survivor ") and top["self_samples"] > 500
    assert sure_share("collected") < 0.05


def test_an_attached_node():
    with started(tool("node"), "--perf-prof", *COLLECTED, stdout=subprocess.PIPE) as node:
        assert node.stdout.readline() == "ready\n"
        perfloom("record", "-p", node.pid, "sleep", "0.3")
        assert sure_share("survivor") > 0.9
        stock_record("-k", "1", "-p", node.pid, "sleep", "0.3")
    assert sure_share("collected") == 0


def test_a_python_child_that_never_flushes_its_dump(tidy_tmp):
    Path("fork.py").write_text(
        "import os, time\n"
        "def work():\n    while time.process_time() < 0.3: sum(range(999))\n"
        "if os.fork(): os.wait()\nelse: work(); os._exit(0)\n"
    )
    perfloom("record", "--call-graph=dwarf,16384", "-F999", python(), "-X", "perf_jit", "fork.py")
    assert rows("--hide-interpreter")[0]["symbol"].startswith("py::work:")


def test_a_map_from_the_exit_is_marked_in_every_view(plain_jit):
    result = stock_record("-k", "1", plain_jit, "map", "map-at-exit")
    try:
        assert share_of("uncertain", "jit-other-time") > 0.9 and "finding other-time" in doctor()
        marked = "last [uncertain]"
        for view in (
            ["report"],
            ["report", "--format=folded", "--fold-tiers"],
            ["report", "--format=html"],
            ["script"],
            ["annotate", "last"],
            ["diff", "--all", "perf.data", "perf.data"],
        ):
            assert marked in perfloom(*view).stdout
        assert "have a name that is marked [uncertain]" in perfloom("report").stdout
    finally:
        take_map(result)
    take_map(perfloom("record", plain_jit, "map", "map-at-exit"))
    assert sure_share("last") < 0.5  # it is given from the last look on, which load can delay


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_a_file_that_is_written_anew(plain_jit, kind):
    take_map(perfloom("record", plain_jit, kind, "reuse", "anew"))
    names = re.findall(r"(first|second)$", perfloom("script", "-F", "ip,sym").stdout, re.MULTILINE)
    assert names == sorted(names) and 0.2 < shares()["second"] < 0.6
    assert kind == "map" or shares()["first"] > 0.4


def test_perf_cannot_keep_a_dump_that_is_written_anew(plain_jit):
    stock_record("-k", "1", plain_jit, "dump", "reuse", "anew")
    assert share_of("unnamed", "jit-overwritten") > 0.4 and shares()["second"] < 0.6
    assert "finding dump-overwritten" in doctor()


def test_the_map_of_a_moment_ago_in_a_pid_namespace(plain_jit):
    Path("tmp").mkdir()
    shutil.copy(plain_jit, "tmp/jit")
    jit = [*namespaces("-mpf"), "sh", "-c", 'mount --bind tmp /tmp; exec setarch -R /tmp/jit "$@"']
    run(*jit, "sh", "map", "map-at-exit")
    assert Path("tmp/perf-1.map").exists()
    perfloom("record", *jit, "sh", "keep-old-map")
    assert share_of("unnamed", "jit-silent") > 0.8


def test_text_that_was_moved_to_large_pages():
    work = "for (let i = 0; i < 2e4; i++) JSON.parse(JSON.stringify(process.versions))"
    perfloom("record", tool("node"), "--use-largepages=on", "-e", work)
    assert sum(row["self_samples"] for row in rows() if "Json" in str(row["symbol"])) > 50
    assert share_of("unnamed", "jit-undescribed") < 0.05


def test_the_built_in_code_of_a_stripped_node():
    run("strip", tool("node"), "-o", "node")
    work = "for (let i = 0; i < 1e6; i++) [3, i, 1].join('-')"
    perfloom("record", "-g", "./node", "-e", work)
    assert sum(part for name, part in shares().items() if "ArrayPrototypeJoin" in str(name)) > 0.05


@pytest.mark.parametrize("is_copy_first", [False, True])
def test_a_second_mapping_of_a_stripped_runtime(is_copy_first):
    """As V8 does where its library lies too far from the code that it generates."""
    program = compile_program(
        "profile/second_mapping.c", "-O1", "-s", "-D_GNU_SOURCE", output="node"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    if is_copy_first:  # as /proc lists them
        with started(program, **pipes) as process:
            process.stdout.readline()
            perfloom("record", "-p", process.pid, "sleep", "0.5")
        Path(f"/tmp/perf-{process.pid}.map").unlink()
    else:
        take_map(perfloom("record", "--runtime", "none", program, "briefly"))
    assert shares()["Builtin:Spin"] > 0.9


def test_the_files_of_perf_inject(plain_jit):
    for faults in (["dump"], ["dump", "bias"]):
        stock_record("-k", "1", "-o", "raw.data", plain_jit, *faults)
        perf("inject", "--jit", "-i", "raw.data", "-o", "perf.data")
        assert "no-marker" not in doctor(None)
        next(Path().glob("jit-*.dump")).unlink()
        top = rows()[0]
        assert top["dso"].startswith("jitted-")
        assert (Path(top["lines"][0]["file"]).name, top["lines"][0]["line"]) == ("source.toy", 11)


def test_script_gives_unnamed_code_the_module_that_perf_does(plain_jit):
    pid = perfloom("record", "-g", plain_jit).stdout.strip()
    assert f"[unknown] (/tmp/perf-{pid}.map)" in perfloom("script").stdout
    assert "([jit])" not in perfloom("script").stdout


@pytest.mark.parametrize("kind", ["dump", "map"])
def test_no_frame_pointer_is_followed_through_code_that_never_set_it(plain_jit, kind):
    take_map(perfloom("record", "--call-graph", "dwarf", plain_jit, kind, "unlinked"))
    assert [stack for stack in stacks() if stack.endswith(";first")] == ["plain_jit;first"]
    assert share_of("early_ends", "no-unwind-info-in-jit") > 0.9


def test_stacks_that_the_kernel_cut():
    depth = int(Path("/proc/sys/kernel/perf_event_max_stack").read_text())
    Path("deep.c").write_text(
        "void down(int n) { if (n) down(n - 1); else for (volatile int i = 0; i < 1e8; i++); }\n"
        f"int main(void) {{ down({depth}); down(1); }}"
    )
    perfloom("record", "-g", compile_program(Path("deep.c").resolve(), "-O0"))
    assert 0.2 < share_of("early_ends", "cut-at-depth") < 0.8
    assert share_of("early_ends", "broken-in-binary") < 0.05
    assert "perf_event_max_stack" in perfloom("report").stdout


def test_stacks_that_end_in_garbage():
    Path("astray.c").write_text(
        "long garbage[2] = {0, 0x1234};\n"
        '__attribute__((noinline)) void astray(void) { asm volatile("mov %0, %%rbp;'
        ' mov $300000000, %%ecx; 1: dec %%ecx; jnz 1b" : : "r"(garbage) : "rbp", "rcx"); }\n'
        "int main(void) { astray(); }"
    )
    perfloom("record", "-g", compile_program(Path("astray.c").resolve(), "-O2"))
    assert [stack for stack in stacks() if stack.endswith(";astray")] == ["astray;astray"]
    assert share_of("early_ends", "broken-in-binary") > 0.9
    assert re.search(r"in garbage.*--call-graph dwarf", perfloom("report").stdout)
    assert " 1234 [unknown]" in perfloom("script").stdout


def test_unnamed_callers_are_counted():
    Path("call.c").write_text(
        "void work(void) { for (volatile int i = 0; i < 1e8; i++); }\n"
        "static void hidden(void) { work(); }\nint main(void) { hidden(); }"
    )
    perfloom("record", "-g", compile_program(Path("call.c").resolve(), "-O0", "-s", "-rdynamic"))
    assert shares()["work"] > 0.9 and share_of("unnamed_callers", "no-symbol") > 0.9
    assert "of the stacks have unnamed callers" in perfloom("report").stdout


def build_work(rounds, *flags):
    Path("work.c").write_text(
        f"__attribute__((noinline)) long work_{rounds}(long n)\n"
        "{ long x = 1; while (n--) x = (x * 31 + 7) % 1000003; return x; }\n"
        f"__attribute__((noinline)) long stay(long n) {{ return work_{rounds}(n) + 1; }}\n"
        f"int main(void) {{ return stay({rounds}0000000) == 1; }}"
    )
    return compile_program(Path("work.c").resolve(), "-O2", *flags)


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none", "-no-pie"]], ids=["id", "no id"])
def test_a_recording_outlives_its_binary(flags):
    perfloom("record", "-z", "--call-graph", "dwarf", "-F", "999", build_work(4, *flags))
    before = stacks("--no-inline")
    assert any(stack.endswith(";main;stay;work_4") for stack in before)
    Path("perf.data").rename("old.data")
    perfloom("record", "--call-graph", "dwarf", "-F", "999", build_work(1, *flags))
    assert stacks("--no-inline", "-i", "old.data") == before
    result = perfloom("diff", "--children", "--scale=none", "old.data", "perf.data")
    assert re.search(r"^faster .* stay ", result.stdout, re.MULTILINE)
    assert "is not the build that was recorded" in result.stderr
    Path("work").unlink()
    assert stacks("--no-inline", "-i", "old.data") == before


def test_a_binary_that_is_replaced_during_the_recording():
    build_work(3).rename("next")
    perfloom("record", "sh", "-c", f"{build_work(4)}; mv next work; ./work; rm work")
    assert shares()["work_4"] > 0.3 and shares()["work_3"] > 0.2
