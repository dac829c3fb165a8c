import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, PERFLOOM, compile_program, perf, perfloom, run, tool
from made_up import Function, Recording
from profiles import assert_script_is_perfs, hot_line, report, rows, shares, stacks, stock_record

HOT = "shapes::burn<int>"


def test_functions_lines_inlined_frames_and_callers(native):
    perfloom("record", "--call-graph", "dwarf", native)
    top, line = rows()[0], hot_line("profile/native.cpp")
    assert (top["symbol"], top["dso"], top["kind"]) == (HOT, "native", "native")
    assert (top["lines"][0]["symbol"], top["lines"][0]["line"]) == ("shapes::spin", line)
    assert top["callers"][0]["symbol"] == "main"
    by_line = rows("--sort", "srcline")[0]
    assert (Path(by_line["file"]).name, by_line["line"]) == ("native.cpp", line)

    children = {row["symbol"]: row for row in rows("--children")}
    assert (
        children["main"]["total_samples"] >= children[HOT]["total_samples"] >= top["self_samples"]
    )
    assert children["shapes::spin"]["inlined"] and children["shapes::spin"]["self_samples"] == 0
    assert "shapes::spin" not in {row["symbol"] for row in rows("--children", "--no-inline")}

    total = report()["samples"]
    assert sum(stacks().values()) == total
    for key in ("sym", "srcline", "dso", "comm", "pid", "tid", "comm,dso,sym"):
        assert sum(row["self_samples"] for row in rows("--sort", key)) == total
    text = perfloom("report").stdout
    assert f"at native.cpp:{line} in shapes::spin (inlined)" in text and "% from main" in text
    assert re.search(rf"of the samples have no name \(\d+ of {total}\)", text)


def test_counts_equal_perfs(native):
    stock_record(native, "plt")
    theirs = perf("report", "--stdio", "-n", "--sort", "dso", "-q").stdout.split("\n")
    assert {(row["dso"], row["self_samples"]) for row in rows("--sort", "dso")} == {
        (line.split()[2], int(line.split()[1])) for line in theirs if line.strip()
    }


def test_recursion_counts_once_in_the_total():
    perfloom("record", "-g", BUILD / "example-jit", "--seconds", "0.3")
    row = next(row for row in rows("--children") if row["symbol"] == "fibonacci")
    assert row["total_samples"] == sum(n for stack, n in stacks().items() if ";fibonacci" in stack)


@pytest.mark.parametrize(
    "flags", [[], ["-fcf-protection", "-Wl,-z,ibtplt"], ["-Wl,-z,now", "-no-pie"]]
)
def test_plt_stubs_are_named(flags):
    """Some processors never interrupt a stub, so the samples are placed where objdump says."""
    Path("calls.c").write_text("int abs(int), rand();\nint main() { return abs(rand()); }")
    program = compile_program(Path("calls.c").resolve(), "-fno-builtin", *flags)
    listing = run(tool("objdump"), "-dF", program).stdout
    stubs = dict(re.findall(r"^\w+ <(\w+@plt)> \(File Offset: (\w+)\):", listing, re.MULTILINE))
    recording, base = Recording(), 0x10000000
    recording.map(base, program.stat().st_size, program)
    for count, offset in enumerate(stubs.values(), 1):
        recording.sample([Function(base + int(offset, 16))], count)
    recording.write()
    assert {"abs@plt", "rand@plt"} <= set(stubs)
    assert [row["symbol"] for row in rows()] == [*reversed(stubs)]


@pytest.mark.parametrize("was_seen_before", [False, True])
def test_an_exec_that_was_noticed_late_keeps_its_jit_code(was_seen_before):
    recording = Recording()
    if not was_seen_before:
        recording.records.clear()
    function = recording.compile("early")
    recording.exec("jit")
    recording.map(function.address, 4096, "//anon")
    recording.map(function.address - 4096, 4096, recording.dump_path)
    recording.sample([function])
    recording.write()
    assert rows()[0]["symbol"] == (None if was_seen_before else "early")


def split_off_debug_file(native):
    shutil.copy(native, "stripped")
    run("objcopy", "--only-keep-debug", "stripped", "stripped.debug")
    run("strip", "stripped")


def test_a_debug_file_is_found_by_its_link(native):
    split_off_debug_file(native)
    run("objcopy", "--add-gnu-debuglink=stripped.debug", "stripped")
    perfloom("record", "./stripped")
    assert rows()[0]["lines"][0]["line"] == hot_line("profile/native.cpp")
    shutil.copy(tool("true"), "stripped.debug")
    result = perfloom("report")
    assert "stripped.debug is from another build" in result.stderr
    assert "stripped: no symbol covers the address" in result.stdout


def test_a_debug_file_is_found_by_build_id(native):
    split_off_debug_file(native)
    perfloom("record", "./stripped")
    assert shares()[None] > 0.8
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", native).stdout)[1]
    folder = Path("root/usr/lib/debug/.build-id", build_id[:2])
    folder.mkdir(parents=True)
    Path("stripped.debug").rename(folder / f"{build_id[2:]}.debug")
    assert shares("--sysroot", "root")[HOT] > 0.8


def test_another_build_is_reported_and_never_used(native, plain_jit):
    shutil.copy(native, "program")
    stock_record("./program")
    shutil.copy(plain_jit, "program")
    assert "program is not the build that was recorded" in perfloom("report").stderr
    assert {row["symbol"] for row in rows() if row["dso"] == "program"} == {None}
    assert report()["unnamed"][0]["reason"] == "file-changed"
    assert "finding binary-missing" in perfloom("doctor", "-i", "perf.data", status=1).stdout
    Path("program").unlink()
    assert report()["unnamed"][0]["reason"] == "file-missing"


@pytest.mark.parametrize(
    "record", [lambda *w: perfloom("record", *w), lambda *w: perf("record", "-N", *w)]
)
def test_kernel_functions_are_named(record):
    if not re.search(r"kernel samples +yes.*\nkernel names +yes", perfloom("doctor").stdout):
        pytest.skip("this user may not see the kernel")
    record("dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=40")
    fields = ("-F", "ip,sym", "--dsos", "[kernel.kallsyms]")
    ours, theirs = (each("script", *fields).stdout.splitlines() for each in (perfloom, perf))
    assert len(ours) > 50
    # Of several names for one address, either may be shown.
    assert sum(a == b for a, b in zip(ours, theirs, strict=True)) > 0.9 * len(ours)


@pytest.mark.parametrize("flags", [["-z"], ["-o", "-"], ["-z", "-o", "-"]])
def test_compressed_and_piped_recordings_from_standard_input(native, flags):
    result = stock_record("-g", *flags, native, text=False)
    data = result.stdout or Path("perf.data").read_bytes()
    Path("copy.data").write_bytes(data)
    fields = ("-G", "-F", "tid,ip")
    piped = perfloom("script", *fields, "-i", "-", input=data, text=False).stdout.decode()
    assert piped
    assert_script_is_perfs(*fields, "-i", "copy.data", ours=piped)
    assert shares("-i", "copy.data")[HOT] > 0.8


def test_a_group_read_by_its_leader_gives_each_counter_its_samples(native):
    perf("record", "-N", "--no-inherit", "-e", "{cpu-clock,task-clock}:uS", native)
    fields = ("script", "-F", "event,period,ip")
    assert perfloom(*fields).stdout == perf(*fields).stdout
    assert all(event["samples"] > 50 for event in report()["events"])


def test_a_cut_file_gives_what_is_whole(native):
    stock_record(native)
    whole, data = perfloom("script", "-F", "tid,ip").stdout, Path("perf.data").read_bytes()
    Path("cut.data").write_bytes(data[: len(data) // 2 + 3])
    result = perfloom("script", "-F", "tid,ip", "-i", "cut.data")
    assert "cut.data is cut short" in result.stderr
    assert result.stdout and set(result.stdout.splitlines()) <= set(whole.splitlines())
    assert "finding cut-recording" in perfloom("doctor", "-i", "cut.data", status=1).stdout


def test_script_prints_perfs_text(native):
    stock_record("-g", native)
    for flags in (
        ["-G", "-F", "comm,pid,tid,time,event,period,ip,dso", "--show-mmap-events"],
        ["-F", "comm,tid,time,ip"],
    ):
        assert_script_is_perfs(*flags)
    assert "has no branch records" in perfloom("script", "-F", "brstack", status=1).stderr
    assert "cannot be 'sim'" in perfloom("script", "-F", "ip,sim", status=2).stderr


def test_script_prints_perfs_symbols_and_lines(native):
    stock_record("-g", native)
    if f"{HOT}(int)" in perf("script", "-G", "-F", "ip,sym").stdout:
        pytest.skip("this perf keeps the parameters in C++ names")
    assert_script_is_perfs("-G", "-F", "ip,sym,symoff,dso,srcline", "-S", HOT)


def test_script_prints_perfs_task_events():
    stock_record("sh", "-c", "/bin/true; /bin/true & wait")
    flags = ["-F", "comm,pid,tid,time,ip", "--show-task-events"]
    text = perfloom("script", *flags).stdout
    assert_script_is_perfs(*flags)
    assert all(f"PERF_RECORD_{kind}" in text for kind in ("COMM exec: true:", "FORK(", "EXIT("))


def test_branches_are_sorted_by_source_and_target(native):
    perfloom("record", "-b", "-F", "300", native, "plt")
    pairs = [(row["symbol_from"], row["symbol_to"]) for row in rows("-b")[:4]]
    assert ("shapes::call_library", "abs@plt") in pairs and ("abs@plt", "abs") in pairs
    modules = {(row["dso_from"], row["dso_to"]) for row in rows("--sort", "dso_from,dso_to")}
    assert {("native", "libc.so.6"), ("libc.so.6", "native")} <= modules


def test_rust_names_are_demangled():
    names = ["_ZN4core3fmt5write17h0123456789abcdefE", "_RNvCs1234_7mycrate4spin"]
    loops = [
        f'void f{i}(void) asm("{name}");\n'
        f"void f{i}(void) {{ for (volatile int i = 0; i < 5e7; i++); }}\n"
        for i, name in enumerate(names)
    ]
    Path("rusty.c").write_text("".join(loops) + "int main() { f0(); f1(); }")
    perfloom("record", compile_program(Path("rusty.c").resolve()))
    assert {"core::fmt::write", "mycrate::spin"} <= set(shares())


def test_bad_input_and_output_are_explained(native):
    assert "perfloom record" in perfloom("report", status=1).stderr
    Path("text").write_text("not a recording")
    assert "text: it is not a perf.data file" in perfloom("report", "-i", "text", status=1).stderr
    assert "did you mean --children?" in perfloom("report", "--childen", status=2).stderr
    assert "did you mean 'report'?" in perfloom("reprot", status=2).stderr
    perfloom("record", native)
    assert "No space left" in perfloom("report", "-o", "/dev/full", status=1).stderr
    with subprocess.Popen(
        [PERFLOOM, "script"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as closed:
        closed.stdout.close()
        assert closed.stderr.read() == b""
