"""What profgen reads that llvm-profgen does not, and what it says when it cannot."""

import gzip
import os
import random
import re
import shlex
import time
from dataclasses import replace
from pathlib import Path

import pytest
from harness import BUILD, PERFLOOM, SANITIZED, perf, perfloom, run, tool
from profgen_support import (
    PROBES,
    C,
    Mapping,
    Trace,
    build,
    copy,
    disassemble,
    failure,
    moved,
    oracle,
    ours,
    own_mapping,
    profile,
    profile_of_text,
    recording_of,
    samples_text,
    trace_of,
    walk,
    write,
)
from terminals import Terminal

MODES = [(probes, stacks) for probes in (False, True) for stacks in (False, True)]


def app(probes=False):
    return build("clang-22", "-O2", PROBES, *C) if probes else build("gcc", "-O2", *C)


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run(tool("readelf"), "-n", binary).stdout)[1]


def halves(trace):
    middle = len(trace.samples) // 2
    return trace.samples[:middle], trace.samples[middle:]


def test_several_inputs_add_up():
    binary, trace = app(), trace_of(app())
    for name, samples in zip("ab", halves(trace), strict=True):
        write(name, Trace(trace.mappings, samples).text())
    expected = profile_of_text(binary, trace.text())
    assert profile(binary, "--perfscript=a,b") == expected
    assert profile(binary, "-ps", "b", "--perfscript", "a") == expected
    write("stacks", trace.text(stacks=True))
    assert "--ignore-stack-samples" in failure("--binary", binary, "--ps=a,stacks")
    twice = profile(binary, "--ps=stacks,stacks")
    assert profile(binary, "--ps=stacks", "--pd", recording_of(binary)) == twice


@pytest.mark.parametrize("stacks", [False, True])
def test_several_binaries(stacks):
    library = copy(build("gcc", "-O2", "-shared", "-fPIC", "-Dhelper=other", C[1]), "libother.so")
    binary = build("gcc", "-O2", C[0], library)
    script = ["--ps", write("script.txt", trace_of(binary).text(stacks))]
    alone = {path: profile(path, *script) for path in (binary, library)}
    assert alone[library] == profile(library, *script, converter=oracle)

    both = [f"--binary={binary},{library}", *script, "--format=text"]
    ours(*both, "-o", "each/")
    assert {path: Path(f"each/{path.name}.prof").read_text() for path in alone} == alone
    merged = ours(*both, "-o", "-", "--csspgo-replay-preinline").stdout
    parts = [profile(path, *script, "--csspgo-replay-preinline") for path in alone]
    assert sorted(merged.splitlines()) == sorted("".join(parts).splitlines())

    assert "folder" in failure(*both, "--skip-symbolization", status=2)
    ours(*both, "--skip-symbolization", "-o", "counters/")
    ours(both[0], "--up=counters", "--recover-inlined-contexts", "--format=text", "-o", "again/")
    assert {path: Path(f"again/{path.name}.prof").read_text() for path in alone} == alone


def with_pid(samples, pid, stacks=False):
    columns = f"  Web Content 2 {pid}/{pid + 1} [003]  4711.000123:     250000 cycles:u: "
    return "".join(columns + sample.text(stacks) for sample in samples)


@pytest.mark.parametrize("stacks", [False, True])
def test_processes_at_different_addresses(stacks):
    binary, trace = app(), trace_of(app())
    first, second = halves(trace)
    mapping = own_mapping(trace, binary)
    expected = profile_of_text(binary, trace.text(stacks))

    far = replace(mapping, pid=200, start=mapping.start + 2**32)
    text = Trace([mapping, far], first + moved(second, 2**32)).text(stacks)
    assert profile_of_text(binary, text) == expected

    # These overlap, so only the pid column tells them apart. Process 300 runs another program.
    near = replace(mapping, pid=200, start=mapping.start + 0x100)
    other = replace(mapping, pid=300, path="/usr/bin/other")
    text = f"{mapping}{near}{other}" + with_pid(first, 100, stacks)
    text += with_pid(moved(second, 0x100), 200, stacks) + with_pid(second, 300, stacks)
    assert profile_of_text(binary, text) == expected
    only_first = profile_of_text(binary, Trace([mapping], first).text(stacks))
    assert profile_of_text(binary, text, "--pid=100") == only_first


def test_fork_exec_and_reloading():
    binary, trace = app(), trace_of(app())
    first, second = halves(trace)
    mapping = own_mapping(trace, binary)
    expected = profile_of_text(binary, trace.text())

    decoy = replace(mapping, pid=900, start=mapping.start + 0x40)
    fork = "app 100 PERF_RECORD_FORK(200:200):(100:100)\n"
    execute = "sh 200 PERF_RECORD_COMM exec: sh:200/200\n"
    text = f"{mapping}{decoy}{with_pid(first, 100)}{fork}{with_pid(second, 200)}"
    assert profile_of_text(binary, f"{text}{execute}{with_pid(first, 200)}") == expected

    elsewhere = replace(mapping, start=mapping.start + 2**32)
    text = f"{mapping}{samples_text(first)}{replace(mapping, path='/lib/other.so')}{elsewhere}"
    assert profile_of_text(binary, text + samples_text(first + moved(second, 2**32))) == expected


def test_recorded_processes():
    """Two runs and a subshell, each at its own address, from perf.data and from perf's text."""
    binary = app()
    command = f"{binary} 30 & ({binary} 30; true); wait"
    perfloom("record", "-b", "--backend=software", "-F", 400, "--", "sh", "-c", command)
    expected = profile(binary, "--perfdata=perf.data")
    events = ["--header", "--show-mmap-events", "--show-task-events"]
    own_text = perfloom("script", *events[1:], "-F", "pid,ip,brstack").stdout
    assert profile_of_text(binary, own_text) == expected
    for fields in (
        "ip,brstack",
        "comm,pid,tid,time,period,event,ip,sym,dso,brstack",
        "pid,brstack",
    ):
        assert profile_of_text(binary, perf("script", *events, "-F", fields).stdout) == expected

    def total(text):
        return sum(int(count) for count in re.findall(r"(?m)^\S+:(\d+):\d+$", text))

    pids = set(re.findall(rf"MMAP2 (\d+)/.*r-xp {binary}", Path("script.txt").read_text()))
    parts = [total(profile(binary, "--pd=perf.data", "--pid", pid)) for pid in pids]
    assert len(parts) == 2 and sum(parts) == total(expected)


@pytest.mark.parametrize("stacks", [False, True])
def test_long_input_with_mappings_that_keep_changing(stacks):
    """Every thread must see each mapping at the right time, wherever the chunks end."""
    binary, trace = app(), trace_of(app())
    mapping, samples = own_mapping(trace, binary), trace.samples[:97]
    rounds = [
        Trace([replace(mapping, start=mapping.start + 64 * i)], moved(samples, 64 * i))
        for i in range(7)
    ]
    text = "".join(part.text(stacks) for part in rounds) * 9
    expected = profile_of_text(
        binary, Trace([mapping], [replace(s, count=63) for s in samples]).text(stacks)
    )
    assert profile_of_text(binary, text) == expected
    message = ours("--binary", binary, "--ps=-", "-o", "out", input=f"{text} 0x12/oops\n").stderr
    assert f"standard input:{text.count(chr(10)) + 1}: " in message


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's memory would be measured")
def test_memory_does_not_follow_the_size_of_the_input():
    binary, trace = app(), trace_of(app())
    script = write("script.txt", trace.text())
    repeats = 150_000_000 // os.path.getsize(script)
    convert = f"{tool('/usr/bin/time')} -f %M {PERFLOOM} profgen --binary {binary} --ps - -o out"
    result = run("sh", "-c", f"yes {script} | head -{repeats} | xargs cat | {convert}")
    assert int(result.stderr.split()[-1]) < 40_000


def test_large_pages():
    tool("aarch64-linux-gnu-gcc")  # for its C library
    flags = ["--target=aarch64-linux-gnu", "-fuse-ld=lld-22", "-O2", "-Wl,-z,max-page-size=65536"]
    padding = Path(write("padding.c", "const char padding[22000] = {1};\n")).resolve()
    binary = build("clang-22", *flags, padding, *C)
    segment = re.search(r"LOAD +(\w+) (\w+) .* R E", run(tool("readelf"), "-lW", binary).stdout)
    offset, address, bias = int(segment[1], 16), int(segment[2], 16), 0xAAAA00000000
    expected = profile_of_text(binary, samples_text(walk(binary, "one_round")))
    for page in (4096, 16384, 65536):
        mapping = Mapping(bias + address & -page, 2 * page, offset & -page, str(binary))
        trace = Trace([mapping], walk(binary, "one_round", bias))
        assert profile_of_text(binary, trace.text()) == expected


def test_binaries_match_by_build_id():
    binary, trace = app(), trace_of(app())
    mapping = own_mapping(trace, binary)
    expected = profile_of_text(binary, trace.text())
    Path("link").symlink_to(binary)
    for name in ("link", copy(binary, "renamed")):
        assert profile(name, "--ps=script.txt") == expected
        assert profile(name, "--pd", recording_of(binary)) == profile(
            binary, "--pd", recording_of(binary)
        )
    for changes in (
        {"path": "/gone/app (deleted)"},
        {"path": "/gone/other name", "identity": f"<{build_id(binary)}>"},
    ):
        text = Trace([replace(mapping, **changes)], trace.samples).text()
        assert profile_of_text(binary, text) == expected

    wrong = build("gcc", "-O1", *C)
    message = failure("--binary", wrong, "--pd", recording_of(binary))
    assert build_id(wrong) in message and build_id(binary) in message
    assert "build id" in failure("--binary", binary, "--debug-binary", wrong, "--ps=script.txt")


@pytest.mark.parametrize("probes", [False, True])
def test_stripped_binary(probes):
    binary = app(probes)
    recorded = ["--pd", recording_of(binary)]
    run(tool("objcopy"), "--strip-all", binary, "stripped")
    assert profile("stripped", *recorded, "--debug-binary", binary) == profile(binary, *recorded)
    assert "--debug-binary" in failure("--binary=stripped", *recorded)
    run(tool("objcopy"), "--only-keep-debug", binary, "app.debug")
    run(tool("objcopy"), "--add-gnu-debuglink=app.debug", "stripped")
    assert profile("stripped", *recorded) == profile(binary, *recorded)


@pytest.mark.parametrize("stacks", [False, True])
def test_pipes_compression_and_line_ends(stacks):
    binary, text = app(), trace_of(app()).text(stacks)
    expected = profile_of_text(binary, text)
    assert profile(binary, "--ps=-", input=text) == expected
    assert profile(binary, "--ps=/dev/stdin", input=text) == expected
    Path("dos").write_bytes(
        f"# ========\n# cmdline : perf record -b\n#\n{text}".replace("\n", "\r\n").encode()
    )
    Path("two.gz").write_bytes(
        gzip.compress(text[:999].encode(), 1) + gzip.compress(text[999:].encode(), 1)
    )
    run(tool("zstd"), "-q", "script.txt")
    for name in ("dos", "two.gz", "script.txt.zst"):
        assert profile(binary, "--ps", name) == expected
    for name in ("two.gz", "script.txt.zst"):
        Path("cut").write_bytes(Path(name).read_bytes()[:-20])
        assert "cut: the compressed data ends early" in failure("--binary", binary, "--ps=cut")


def test_compressed_recording_from_a_pipe():
    binary, data = app(), recording_of(app())
    packed = gzip.compress(data.read_bytes(), 1)
    assert profile(binary, "--pd=-", input=packed, text=False) == profile(binary, "--pd", data)


@pytest.mark.parametrize("probes", [False, True])
def test_samples_without_branch_records(probes):
    binary = app(probes)
    perfloom("record", "--", binary, 100)
    result = ours("--binary", binary, "--pd=perf.data", "--format=text", "-o", "-")
    assert "record -b" in result.stderr
    assert re.search(r"(?m)^last_in_chain:[1-9]", result.stdout)
    for fields in (["-F", "ip"], []):
        text = perfloom("script", "--show-mmap-events", *fields).stdout
        assert profile_of_text(binary, text) == result.stdout


@pytest.mark.parametrize(("probes", "stacks"), MODES)
def test_counters_read_back_and_merge_in_any_order(probes, stacks):
    binary, trace = app(probes), trace_of(app(probes))
    expected = profile_of_text(binary, trace.text(stacks))
    all_counters = profile(binary, "--ps=script.txt", "--skip-symbolization")
    for i, name in enumerate("abc"):
        part = Trace(trace.mappings, trace.samples[i::3]).text(stacks)
        write(name, profile_of_text(binary, part, "--skip-symbolization"))
    write("ca", profile(binary, "--up=c,a", "--skip-symbolization"))
    for files in ("a,b,c", "b,ca"):
        assert profile(binary, "--up", files, "--skip-symbolization") == all_counters
        assert profile(binary, "--up", files, "--recover-inlined-contexts") == expected


@pytest.mark.parametrize("probes", [False, True])
def test_counters_of_any_kind_serve_the_flat_formats(probes):
    binary = app(probes)
    perfloom("record", "--exact", "-g", "--", binary, 0)
    given = ["--binary", binary, "--pd=perf.data"]
    ours(*given, "--format=gcc", "-o", "direct.afdo")
    code, symbols = disassemble(binary)

    def edges(*flags):
        """Those within functions, but for the returns from calls, which counters lack."""
        text = ours(*flags, "--format=bolt", "-o", "-").stdout
        found = re.findall(r"(?m)^1 ((\w+)(?:/\d+)?) (\w+) 1 \1 (\w+) 0 (\d+)$", text)
        found = [edge for edge in found if edge[1] != "helper"]  # there are two of that name
        return [edge for edge in found if code[symbols[edge[1]] + int(edge[2], 16)].kind != "call"]

    expected = edges(*given)
    assert len(expected) > 20
    for flags in ([], ["--ignore-stack-samples"], ["--format=bolt"]):
        ours(*given, *flags, "--skip-symbolization", "-o", "counters")
        ours("--binary", binary, "--up=counters", "--format=gcc", "-o", "again.afdo")
        assert Path("again.afdo").read_bytes() == Path("direct.afdo").read_bytes()
        assert edges("--binary", binary, "--up=counters") == expected
        said = ours("--binary", binary, "--up=counters", "--ignore-stack-samples", "-o", "out")
        assert ("has no effect on counters" in said.stderr) == (not flags)


def test_a_fleet_under_gnu_parallel():
    binary, trace = app(probes=True), trace_of(app(probes=True))
    for i in range(6):
        write(f"host{i}.txt", Trace(trace.mappings, trace.samples[i::6]).text(stacks=True))
    convert = f"{BUILD / 'perfloom-profgen'} --binary={binary} --skip-symbolization"
    parallel = f"{tool('parallel')} --will-cite --halt now,fail=1"
    steps = [
        f"{parallel} {shlex.quote(convert)} --perfscript={{}} -o {{.}}.counters ::: host*.txt",
        f"{parallel} -N4 -X {shlex.quote(convert)} --up={{}} -o group{{#}} ::: host*.counters",
    ]
    run("sh", "-ec", "\n".join(steps), env={"HOME": Path.cwd()})
    groups = ",".join(map(str, Path().glob("group*")))
    assert profile(binary, "--up", groups) == profile_of_text(binary, trace.text(stacks=True))


def test_summary_counts_each_reason():
    binary = app()
    inside = walk(binary, "one_round", count=200)
    first = next(sample for sample in inside if sample.branches[0][1] != sample.frames[0])
    reference = ours("--binary", binary, "--ps=-", "-o", "out", input=samples_text(inside, True))
    used, in_prologue = map(
        int, re.search(r"used (\d+) .*\n.* (\d+) taken", reference.stderr).groups()
    )
    assert used + in_prologue == 200
    text = samples_text([*inside, replace(moved([first], 2**40)[0], count=30)], stacks=True)
    text += "\n\t1234\n\t5678\n" * 5 + "\n" + first.text(False)[16:] * 2
    summary = ours("--binary", binary, "--ps=-", "-o", "out", input=text).stderr
    for part in (
        f"used {used} of 237 samples",
        "dropped 30 outside the binary",
        "dropped 5 without branch records",
        "dropped 2 without a call stack",
    ):
        assert part in summary


def test_detailed_warnings():
    binary = app()
    sample = max(walk(binary, "one_round"), key=lambda sample: len(sample.branches))
    backwards = replace(sample, branches=sample.branches[::-1])
    script = write("script.txt", samples_text([sample, backwards]) + "one\n\x1b[2Jtwo\n")
    arguments = ["--binary", binary, "--ps", script, "-o", "out"]
    brief, detailed = ours(*arguments).stderr, ours(*arguments, "--show-detailed-warning").stderr
    assert "script.txt:3:" in brief and "1 more lines" in brief and "as invalid" in brief
    assert "cannot run straight from" in detailed and "cannot run straight" not in brief
    assert "script.txt:4:" in detailed and "\x1b" not in detailed


def test_stacks_of_file_offsets_are_noticed():
    binary, trace = app(), trace_of(app())
    samples = [replace(s, frames=tuple(f & 0xFFFF for f in s.frames)) for s in trace.samples]
    text = Trace(trace.mappings, samples).text(stacks=True)
    assert "file offsets" in ours("--binary", binary, "--ps=-", "-o", "out", input=text).stderr


def test_contexts_without_line_information_are_noticed():
    binary = build("gcc", "-O2", "-static", *C)
    arguments = ["--binary", binary, "--pd", recording_of(binary), "-o", "out"]
    messages = ours(*arguments, status=None).stderr
    assert re.search(
        r"\b([6-9]\d|100)% of the samples .* below a caller.*--ignore-stack-samples", messages
    )
    assert "below a caller" not in ours(*arguments, "--ignore-stack-samples").stderr


def test_an_empty_profile_is_an_error_with_its_cause():
    binary, trace = app(), trace_of(app())
    outside = Trace(trace.mappings, moved(trace.samples, 2**40))
    for text, flags, cause in [
        ("", [], "holds no samples"),
        ("hello\n", [], "holds no samples"),
        (samples_text(trace.samples), [], "no mmap event names"),
        (outside.text(), [], "outside the binary"),
        (
            trace.text(),
            ["--trim-cold-profile", "--profile-summary-cold-count=9999999999"],
            "trimmed",
        ),
    ]:
        assert cause in failure("--binary", binary, "--ps=-", *flags, input=text)
    run(tool("objcopy"), "--strip-debug", binary, "app")
    assert "no debug information" in failure("--binary=app", "--ps=-", input=trace.text())
    assert "would be empty" in failure("--binary", binary, "--up=-", input="0\n0\n")


def test_slow_work_has_a_progress_bar_that_is_cleared():
    text = trace_of(app()).text(stacks=True)
    os.mkfifo("slow")
    with Terminal("profgen", "--binary", app(), "--ps=slow", "-o", "out") as terminal:
        with open("slow", "w") as pipe:
            time.sleep(1.1)
            pipe.write(text)
        assert re.search(r"\r\w+ \[[# ]+\] +\d+%\x1b\[K\r\x1b\[K", terminal.finish())


def test_refusals():
    binary = app()
    script = f"--ps={write('script.txt', trace_of(binary).text())}"
    Path("app.exe").write_bytes(b"MZ" + bytes(200))
    assert "COFF" in failure("--binary=app.exe", script)
    assert "missing.txt" in failure("--binary", binary, "--ps=missing.txt")
    assert "counters:3: expected START-END:COUNT" in failure(
        "--binary", binary, "--up", write("counters", "2\n100-110:1\n100->110:1\n")
    )
    assert "given:2:" in failure(
        "--binary", binary, "--llvm-sample-profile", write("given", "f:1:1\n x\n")
    )
    assert "extbinary" in failure(
        "--binary", app(True), "--pd", recording_of(app(True)), "--format=binary"
    )
    for flags, message in [
        ([script, "--data-access-perftrace=trace"], "--data-access-perftrace is not supported"),
        ([script, "--use-md6"], "did you mean '--use-md5'"),
        ([script, "--use-md5=maybe"], "takes 0, 1, false or true"),
        ([script, "--compress-recursion=-2"], "from -1"),
        ([script, "--format=json"], "extbinary"),
        ([script, "--up=counters"], "cannot be used together"),
        ([script, "--show-source-locations"], "--show-disassembly"),
        ([script, "--pid"], "needs a value"),
        ([script, "--weights=1,2"], "one number for each input: 1, not 2"),
        ([script, "--weights=0.5"], "whole number"),
        ([script, "--gcov-version=3"], "needs --format=gcc"),
        ([script, "--linker=gold"], "needs --format=order"),
        ([], "the input is missing"),
    ]:
        assert message in failure("--binary", binary, *flags, status=2)


def test_listing_and_converting_under_the_other_name():
    binary = app()
    script = f"-perfscript={write('script.txt', trace_of(binary).text())}"
    flags = ["-binary", binary, script, "-format", "text", "-output=out", "-show-disassembly"]
    listing = run(BUILD / "perfloom-profgen", *flags).stdout
    assert listing == ours("--binary", binary, "--show-disassembly-only").stdout
    assert Path("out").read_text() == profile(binary, script)


@pytest.mark.parametrize(
    "section", [".pseudo_probe", ".pseudo_probe_desc", ".debug_info", ".debug_line"]
)
def test_damaged_sections_do_not_crash(section):
    binary = app(probes=True)
    script = write(
        "script.txt", Trace(trace_of(binary).mappings, trace_of(binary).samples[:200]).text(True)
    )
    table = run(tool("readelf"), "-SW", binary).stdout
    offset, size = (
        int(word, 16) for word in re.search(rf"{section} +\w+ +\w+ (\w+) (\w+)", table).groups()
    )
    chance = random.Random(section)
    for _ in range(10):
        image = bytearray(binary.read_bytes())
        for _ in range(6):
            image[offset + chance.randrange(size)] = chance.choice([0, 0xFF, chance.randrange(256)])
        Path("app").write_bytes(image)
        assert ours("--binary=app", "--ps", script, "-o", "out", status=None).returncode in (0, 1)


@pytest.mark.parametrize("victim", ["app", "app.debug", "app.dwp", "perf.data"])
def test_the_output_does_not_replace_the_binary_or_the_samples(victim):
    Path(victim).write_text(victim)
    flags = ["--binary=app", "--debug-binary=app.debug", "--dwp=app.dwp", "--perfdata=perf.data"]
    flags.append(f"--output=./{victim}")
    assert f"replace the input {victim}" in perfloom("profgen", *flags, status=2).stderr
    assert Path(victim).read_text() == victim
