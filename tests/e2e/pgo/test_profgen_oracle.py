"""profgen writes what llvm-profgen 22 writes."""

import functools
import re
from dataclasses import replace
from pathlib import Path

import pytest
from harness import PROGRAMS, perfloom, run, tool
from profgen_support import (
    CXX,
    PROBES,
    C,
    Mapping,
    Trace,
    build,
    copy,
    damaged,
    disassemble,
    moved,
    oracle,
    ours,
    profile,
    recording_of,
    same_as_oracle,
    same_in_both_modes,
    samples_text,
    trace_of,
    walk,
    write,
)

FOR_PROFILING = ("-fdebug-info-for-profiling", "-funique-internal-linkage-names")
THIN_LTO = ("-flto=thin", "-fuse-ld=lld-22")
FS = ("-mllvm", "-enable-fs-discriminator")
LINES = ("clang-22", "-O2", *FOR_PROFILING, *C)
WITH_PROBES = ("clang-22", "-O2", PROBES, *C)

BUILDS = {
    "clang22": LINES,
    "clang22-probes": WITH_PROBES,
    "clang22-O0": ("clang-22", "-O0", "-no-pie", *C),
    "clang22-O3-thinlto": ("clang-22", "-O3", *FOR_PROFILING, *THIN_LTO, *C),
    "clang22-thinlto-probes": ("clang-22", "-O2", PROBES, *THIN_LTO, *C),
    "clang22-fs": ("clang-22", "-O2", *FOR_PROFILING, *FS, *C),
    "clang22-fs-probes": ("clang-22", "-O3", PROBES, *FS, *C),
    "clang22-outlined-probes": ("clang-22", "-O2", PROBES, "-mllvm", "-hot-cold-split", *C),
    "clang22-c++": ("clang++-22", "-O2", *FOR_PROFILING, *CXX),
    "clang22-c++-probes": ("clang++-22", "-O2", PROBES, *CXX),
    "clang19-O1-probes": ("clang-19", "-O1", PROBES, *C),
    "clang19-Os-split": ("clang-19", "-Os", "-fbasic-block-sections=all", *C),
    "clang19-split-probes": ("clang-19", "-O2", PROBES, "-fbasic-block-sections=all", *C),
    "clang19-c++-probes": ("clang++-19", "-O2", PROBES, *CXX),
    "clang14-lines-only": ("clang-14", "-O2", "-gline-tables-only", "-gdwarf-4", *C),
    "clang14-probes": ("clang-14", "-O2", PROBES, "-no-pie", *C),
    "clang14-c++": ("clang++-14", "-O1", *CXX),
    "gcc-O2": ("gcc", "-O2", *C),
    "gcc-O3-lto": ("gcc", "-O3", "-flto", *C),
    "gcc-c++": ("g++", "-O2", *CXX),
}


@pytest.mark.parametrize("name", BUILDS)
def test_recorded_and_damaged_samples(name):
    binary = build(*BUILDS[name])
    trace = trace_of(binary)
    flat, contexts = same_in_both_modes(binary, trace)
    assert ("!CFGChecksum" in flat) == ("probes" in name)
    assert "!Attributes" in contexts
    assert profile(binary, "--perfdata", recording_of(binary)) == contexts
    same_in_both_modes(binary, damaged(binary, trace, seed=name))


UNNESTED = "--csspgo-preinliner=0 --gen-cs-nested-profile=0"
ALL_CONTEXTS = f"{UNNESTED} --csprof-merge-cold-context=false"
HALF_HOT = f"{UNNESTED} --profile-summary-cutoff-hot=500000"
COUNTERS = "--skip-symbolization"
TRIM = "--trim-cold-profile"
# Each row: the kind of input, the flags that stay, and one that must change the result.
FLAGS = [
    ("flat lines", "", "--update-total-samples"),
    ("flat lines", "", "-fill-zero-for-all-funcs=true"),
    ("flat lines", "", "--mark-all-context-preinlined"),
    ("flat probes", "", "--use-dwarf-correlation"),
    ("flat lines", "--profile-summary-cold-count=50000", TRIM),
    ("flat probes", TRIM, "--profile-summary-cutoff-cold 500000"),
    ("flat probes", TRIM, "--profile-summary-cold-count=20000"),
    ("flat lines", "", COUNTERS),
    ("flat lines", COUNTERS, "--use-offset=0"),
    ("hybrid probes", COUNTERS, "--use-offset=0"),
    ("hybrid lines", "", "--ignore-stack-samples"),
    ("hybrid probes", "", "--use-dwarf-correlation"),
    ("hybrid lines", "", "--csspgo-preinliner=0"),
    ("hybrid lines", "", "--gen-cs-nested-profile=0"),
    ("hybrid probes", "", "--generate-merged-base-profiles"),
    ("hybrid lines", HALF_HOT, "--csprof-merge-cold-context=0"),
    ("hybrid probes", "--profile-summary-hot-count=900", "--csprof-merge-cold-context"),
    ("hybrid probes", HALF_HOT, "--csprof-max-cold-context-depth=2"),
    ("hybrid probes", HALF_HOT, TRIM),
    ("hybrid lines", f"{HALF_HOT} --csprof-merge-cold-context=0", TRIM),
    ("hybrid probes", "--profile-summary-hot-count=3000", TRIM),
    ("hybrid lines", UNNESTED, "--profile-summary-cutoff-hot=500000"),
    ("hybrid lines", UNNESTED, "--profile-summary-hot-count=3000"),
    ("hybrid lines", ALL_CONTEXTS, "--compress-recursion=0"),
    ("hybrid probes", ALL_CONTEXTS, "--compress-recursion=0"),
    ("hybrid lines", ALL_CONTEXTS, "--compress-recursion=1"),
    ("hybrid lines", ALL_CONTEXTS, "--csprof-max-context-depth=2"),
    ("hybrid probes", ALL_CONTEXTS, "--csprof-max-context-depth=0"),
    ("hybrid probes", ALL_CONTEXTS, "--csprof-max-unsymbolized-context-depth=1"),
    ("hybrid probes", ALL_CONTEXTS, "--infer-missing-frames=0"),
    ("hybrid probes", ALL_CONTEXTS, "--max-search-depth=0"),
    (
        "hybrid lines",
        "--sample-profile-inline-growth-limit=2",
        "--use-context-cost-for-preinliner=0",
    ),
    ("hybrid lines", "", "--csspgo-replay-preinline"),
    ("hybrid lines", "", "--csspgo-preinliner-multiplier-for-previous-inlining=0"),
    ("hybrid probes", "", "--sample-profile-hot-inline-threshold=0"),
    (
        "hybrid probes",
        "--profile-summary-cold-count=9999",
        "--sample-profile-cold-inline-threshold=500",
    ),
    ("hybrid probes", "", "--sample-profile-inline-growth-limit=1"),
    (
        "hybrid probes",
        "--sample-profile-inline-growth-limit=1",
        "--sample-profile-inline-limit-min=3000",
    ),
    ("hybrid lines", "", "--sample-profile-inline-limit-max=200"),
]


@functools.cache
def walked(kind):
    """A seeded walk, so that no flag's effect depends on what a recording happened to catch."""
    binary = build(*(WITH_PROBES if "probes" in kind else LINES))
    samples = walk(binary, r".*(one_round|dispatch|ping|fibonacci|start_of_chain).*", count=3000)
    return binary, samples_text(samples, "hybrid" in kind)


def input_of(kind):
    binary, text = walked(kind)
    return binary, "--perfscript", write("script.txt", text)


@pytest.mark.parametrize(("kind", "others", "flag"), FLAGS)
def test_flag(kind, others, flag):
    arguments = [*input_of(kind), *others.split()]
    assert same_as_oracle(*arguments, *flag.split()) != profile(*arguments)


def test_order_within_a_recursion():
    """Of two functions that call each other, the one whose calls are heavier goes first."""
    contexts = (
        "[ping]:90:9\n 1: 9\n[ping:1 @ pong]:50:5\n 1: 5\n[ping:1 @ pong:1 @ ping]:30:3\n 1: 3\n"
    )
    contexts += "[pong]:900:90\n 1: 90\n[pong:1 @ ping]:800:80\n 1: 80\n"
    given = [build("gcc", "-O2", *C), "--llvm-sample-profile", write("given.txt", contexts)]
    given.append("--profile-summary-cold-count=0")
    assert same_as_oracle(*given) != same_as_oracle(*given, "--sort-profiled-scc-member=0")


def test_offsets_from_the_first_segment():
    binary = build(*BUILDS["clang22-O0"])
    script = [binary, "--ps", write("script.txt", trace_of(binary).text()), COUNTERS]
    flag = "--use-first-loadable-segment-as-base"
    assert same_as_oracle(*script, flag) != profile(*script)


def test_functions_without_dwarf_come_from_symbols():
    without_dwarf = build("clang-22", "-O2", PROBES, "-c", C[1])
    run(tool("llvm-objcopy-22"), "--strip-debug", without_dwarf)
    binary = build("clang-22", "-O2", PROBES, C[0], without_dwarf)
    script = [binary, "--ps", write("script.txt", trace_of(binary).text())]
    assert same_as_oracle(*script) != same_as_oracle(*script, "--load-function-from-symbol=0")


def test_pid_chooses_a_mapping():
    binary = build(*LINES)
    trace = trace_of(binary)
    others = [replace(mapping, pid=200, start=mapping.start + 2**32) for mapping in trace.mappings]
    script = write("script.txt", Trace(trace.mappings + others, trace.samples).text())
    same_as_oracle(binary, "--ps", script, "--pid=100")
    assert (
        "no sample of process 200"
        in ours("--binary", binary, "--ps", script, "--pid=200", "-o", "out", status=1).stderr
    )


def decoded(path):
    profdata = tool("llvm-profdata-22")
    shown = ["--sample", path]
    return [
        run(profdata, "merge", "--text", *shown).stdout,
        sorted(run(profdata, "show", *shown).stdout.splitlines()),
        run(profdata, "show", "--show-sec-info-only", *shown).stdout,
    ]


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("flat lines", ""),
        ("flat lines", "--format=binary"),
        ("flat lines", "--use-md5"),
        ("flat lines", "--populate-profile-symbol-list"),
        ("flat lines", "--extbinary-write-vtable-type-prof"),
        ("flat probes", ""),
        ("flat probes", "--mark-all-context-preinlined"),
        ("hybrid lines", "--generate-merged-base-profiles"),
        ("hybrid probes", ""),
        ("hybrid probes", f"{UNNESTED} --use-md5"),
    ],
)
def test_binary_formats(kind, flags):
    binary, *script = input_of(kind)
    oracle("--binary", binary, *script, *flags.split(), "-o", "expected")
    ours("--binary", binary, *script, *flags.split(), "-o", "actual")
    if kind == "flat lines":
        assert Path("actual").read_bytes() == Path("expected").read_bytes()
    else:
        assert decoded("actual") == decoded("expected")
    if "md5" not in flags:
        same_as_oracle(binary, "--llvm-sample-profile=actual")


def test_fs_discriminators_are_flagged():
    binary = build(*BUILDS["clang22-fs"])
    script = ["--binary", binary, "--ps", write("script.txt", trace_of(binary).text())]
    oracle(*script, "-o", "expected")
    ours(*script, "-o", "actual")
    assert Path("actual").read_bytes() == Path("expected").read_bytes()
    assert "fs-discriminator" in decoded("actual")[2]


@pytest.mark.parametrize("kind", ["flat lines", "flat probes", "hybrid lines", "hybrid probes"])
def test_post_processing_an_existing_profile(kind):
    binary, *script = input_of(kind)
    write("given.txt", profile(binary, *script, *ALL_CONTEXTS.split()))
    flags = [TRIM, "--profile-summary-cold-count=20000"]
    expected = same_as_oracle(binary, "--llvm-sample-profile=given.txt", *flags)
    assert expected != Path("given.txt").read_text()
    merge = ["merge", "--sample", "--extbinary", "--compress-all-sections", "given.txt"]
    run(tool("llvm-profdata-22"), *merge, "-o", "packed")
    assert profile(binary, "--llvm-sample-profile=packed", *flags) == expected


@pytest.mark.parametrize("kind", ["flat lines", "flat probes", "hybrid lines"])
def test_reading_counters(kind):
    binary, *script = input_of(kind)
    same_as_oracle(binary, "--up", write("counters", profile(binary, *script, COUNTERS)))


@pytest.mark.parametrize("kind", ["flat lines", "flat probes"])
def test_counters_beyond_the_code(kind):
    binary, _ = walked(kind)
    middle = disassemble(binary)[1]["main"]
    ranges = f"0-0:1\nf-fffff0:2\nff-{middle:x}:3\n{middle:x}-ffffff:4\nffffff-ffffff:5"
    same_as_oracle(binary, "--use-offset=0", "--up", write("counters", f"5\n{ranges}\n0\n"))


def test_zeros_from_empty_counters():
    same_as_oracle(build(*LINES), "--fill-zero-for-all-funcs", "--up", write("none", "0\n0\n"))


def test_code_that_moves_to_huge_pages():
    binary = build("gcc", "-O2", "-no-pie", "-Wl,-z,noseparate-code", *C)
    own = Mapping(0x400000, 0x400000, 0, str(binary))
    trace = Trace([own, Mapping(0x400000, 0x200000, 0, "//anon")], walk(binary, "main"))
    same_as_oracle(binary, "--ps", write("script.txt", trace.text()))


def test_odd_lines():
    binary = build(*LINES)
    trace = trace_of(binary)
    lines = samples_text(trace.samples[:300]).splitlines()
    edits = [
        lambda line: line[:200],
        lambda line: line[16:],
        lambda line: line[:16],
        lambda line: "garbage " + line,
        lambda line: "12\n\n" + line,
        lambda line: "Warning:\nProcessed 5 events and lost 1 chunks!",
        lambda line: line[:300] + " 0xzz/0x1/P " + line[300:],
        lambda line: re.sub(r"/P/-/-/\d+", "", line),
        lambda line: re.sub(r"/-/-/\d+", "/-/-/9/COND/-", line) * 6,
        lambda line: line.upper().replace("X", "x"),
    ]
    odd = [edits[i % len(edits)](line) if i else line for i, line in enumerate(lines)]
    mappings = "".join(f"   app 100 [001] 0.5: {mapping}" for mapping in trace.mappings)
    same_as_oracle(binary, "--ps", write("script.txt", mappings + "\n".join(odd)))


@pytest.mark.parametrize(
    "flags",
    [
        "gcc -gdwarf-2",
        "gcc -gdwarf-3 -gz=zlib",
        "gcc -gdwarf-4 -gsplit-dwarf",
        "gcc -gdwarf-5 -gsplit-dwarf",
        "gcc -gdwarf64",
        "clang-22 -gdwarf-4 -gsplit-dwarf",
        "clang-22 -gsplit-dwarf -ffunction-sections -gz=zstd -fuse-ld=lld-22",
    ],
)
def test_kinds_of_dwarf(flags):
    compiler, *rest = flags.split()
    binary = build(compiler, "-O2", *rest, *C)
    script = ["--ps", write("script.txt", samples_text(walk(binary, "one_round|dispatch")))]
    expected = same_as_oracle(binary, *script)
    assert " mix:" in expected
    # llvm-dwp never finishes on gcc's DWARF 5.
    if "split" in flags and not flags.startswith("gcc -gdwarf-5"):
        parts = list(binary.parent.glob("*.dwo"))
        run(tool("llvm-dwp-22"), *parts, "-o", "package")
        for part in parts:
            part.unlink()
        assert ".dwo" in ours("--binary", binary, *script, "-o", "out", status=1).stderr
        assert profile(binary, *script, "--dwp=package") == expected
        Path("package").rename(f"{binary}.dwp")
        assert same_as_oracle(binary, *script) == expected


def test_separate_debug_file():
    binary, *script = input_of("flat lines")
    run(tool("objcopy"), "--only-keep-debug", binary, "app.debug")
    run(tool("objcopy"), "--strip-debug", binary, "app")
    assert same_as_oracle("app", *script, "--debug-binary=app.debug") == profile(binary, *script)


def test_rust():
    binary = build("rustc", "-O", "-Cforce-frame-pointers", PROGRAMS / "profgen/words.rs")
    flat = same_as_oracle(binary, "--ps", write("script.txt", trace_of(binary).text()))
    assert "checksum" in flat


@pytest.mark.parametrize(
    "compiler",
    [
        ("aarch64-linux-gnu-gcc", "-mbranch-protection=standard"),
        ("clang-22", "--target=aarch64-linux-gnu", "-fuse-ld=lld-22", PROBES),
    ],
)
def test_aarch64(compiler):
    tool("aarch64-linux-gnu-gcc")  # for its C library
    binary = build(*compiler, "-O2", "-mno-outline-atomics", *C)
    same_in_both_modes(binary, Trace([], walk(binary, ".*(one_round|dispatch).*")))


@pytest.mark.parametrize("layout", ["separate-loadable-segments", "noseparate-code"])
def test_shared_object_with_several_code_segments(layout):
    link = f"-Wl,--section-start=.far=0x200000,-Bsymbolic,-z,{layout}"
    source = write("far.h", '__attribute__((section(".far"))) unsigned start_of_chain(unsigned);\n')
    flags = ["-O2", "-include", Path(source).resolve(), "-fuse-ld=lld-22", "-shared", "-fPIC", link]
    binary = build("clang-22", *flags, *C)
    segments = re.findall(r"LOAD +(\w+) (\w+) .* R E", run(tool("readelf"), "-lW", binary).stdout)
    assert len(segments) == 2
    bias = 0x7F1200000000
    mappings = [
        Mapping(bias + int(address, 16) & -4096, 0x2000, int(offset, 16) & -4096, str(binary))
        for offset, address in segments
    ]
    samples = walk(binary, "one_round|start_of_chain")
    expected = same_as_oracle(binary, "--ps", write("script.txt", samples_text(samples)))
    assert re.search(r"(?m)^start_of_chain:[1-9]", expected)
    script = ["--ps", write("script.txt", Trace(mappings, moved(samples, bias)).text())]
    assert profile(binary, *script) == expected
    # llvm-profgen loses every sample when the two segments start in one page of the file.
    if mappings[0].offset != mappings[1].offset:
        same_as_oracle(binary, *script)


def test_kernel():
    link = ["-nostdlib", "-static", "-Wl,-Ttext=0xffffffff81000000,-e,main"]
    flags = ["-O2", "-mcmodel=kernel", "-fno-pie", "-Wl,--unresolved-symbols=ignore-all", *link]
    binary = copy(build("gcc", *flags, *C), "vmlinux")
    assert disassemble(binary)[1]["main"] > 2**63
    mapping = "PERF_RECORD_MMAP -1/0: [0xffffffff9a000000(0x3e8fa000) @ 0xffffffff9a000000]: x "
    samples = samples_text(walk(binary, "one_round", 0x19000000))
    script = write("script.txt", f"{mapping}[kernel.kallsyms]_text\n{samples}")
    same_as_oracle(binary, "--kernel", "--ps", script)
    for flags in (["--ps", script], ["--kernel", "--ps", write("bare.txt", samples)]):
        assert "no mmap event" in ours("--binary", binary, *flags, "-o", "out", status=1).stderr


def test_perf_data_through_perf():
    """llvm-profgen runs perf script on the recording; we read it ourselves, without any PATH."""
    tool("perf")
    binary = build(*LINES)
    flags = ["-b", "--backend=software", "-F", 400]
    perfloom("record", *flags, "--", binary, 60)
    expected = profile(binary, "--perfdata=perf.data", converter=oracle)
    assert expected and profile(binary, "--pd", "perf.data", env={"PATH": ""}) == expected


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--x86-asm-syntax=intel",
        "--show-source-locations",
        "--show-source-locations --show-pseudo-probe",
        "--show-canonical-fname --show-source-locations",
        "--disassemble-functions=main,other_unit",
    ],
)
def test_listing(flags):
    arguments = ["--binary", build(*WITH_PROBES), "--show-disassembly-only", *flags.split()]
    assert ours(*arguments).stdout == oracle(*arguments, "-o", "/dev/null").stdout


def test_canonical_names_in_a_listing():
    run(tool("objcopy"), "--redefine-sym=main=main.part.1.llvm.77", build(*LINES), "app")
    arguments = ["--binary=app", "--show-disassembly-only", "-o", "/dev/null"]
    shown = ours(*arguments, "--show-canonical-fname").stdout
    assert shown == oracle(*arguments, "--show-canonical-fname").stdout != ours(*arguments).stdout


@pytest.mark.parametrize("flags", ["", "--profile-density-cutoff-hot=500000"])
def test_density_and_mappings_are_shown(flags):
    binary = build(*LINES)
    arguments = ["--binary", binary, "--ps", write("script.txt", trace_of(binary).text())]
    arguments += ["--show-density", "--show-mmap-events", "-o", "out", *flags.split()]
    strict = "--profile-density-threshold=1e6"
    expected, actual = oracle(*arguments, strict), ours(*arguments, strict)
    assert actual.stdout == expected.stdout
    assert re.search(r"with [\d.]+x more samples", expected.stderr)[0] in actual.stderr
    assert "more samples" not in ours(*arguments, "--profile-density-threshold=0.1").stderr
