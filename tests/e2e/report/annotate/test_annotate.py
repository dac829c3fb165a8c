"""perfloom annotate."""

import json
import os
import re
import struct
from pathlib import Path

import pytest
from harness import BUILD, NO_LEAK_CHECK, compile_program, perfloom, run, tool
from made_up import HOSTILE, LOOP, Recording, hostile_recording, recording_of, shown

ROW = re.compile(r"^ *(?:([\d.]+)% +(\d+))? +>? *([0-9a-f]+):  (.*)$", re.M)


def annotate(*arguments):
    return perfloom("annotate", *arguments).stdout


def rows(listing):
    """By address: the share, the samples and the text."""
    return {
        int(address, 16): (float(share or 0), int(samples or 0), " ".join(text.split()))
        for share, samples, address, text in ROW.findall(listing)
    }


def candidates(name, *flags):
    return re.findall(r"[\d.]+%  (.*)  \(", perfloom("annotate", name, *flags, status=1).stderr)


def with_source(path, lines=None):
    recording = Recording()
    function = recording.compile("count", file=path, lines=lines or {0: 1, 4: 2, 9: 3})
    recording.sample([function + 4], 3)
    recording.sample([function + 7], 1)
    recording.write()


def test_source_and_instructions_are_interleaved():
    Path("count.c").write_bytes(b"\xef\xbb\xbfvoid count(long n) {\r\n\twhile (--n)\t;\r\n}")
    with_source(Path("count.c").resolve())
    assert annotate("count").partition("Code\n")[2].splitlines() == [
        "                   count.c:1  void count(long n) {",
        "                     0:  push   %rbp",
        "                     1:  mov    %rsp, %rbp",
        "                   count.c:2  while (--n) ;",
        "  75.00%        3   >4:  dec    %rdi",
        "  25.00%        1    7:  jnz    4 ↑",
        "                   count.c:3  }",
        "                     9:  pop    %rbp",
        "                     a:  ret",
    ]
    assert rows(annotate("count", "-M", "intel"))[1][2] == "mov rbp, rsp"
    assert "while" not in annotate("count", "--no-source")


def test_native_code_agrees_with_objdump_and_the_report():
    program = compile_program("views/words.cpp", "-O2", "-g", "-fno-omit-frame-pointer")
    perfloom("record", "-g", "--", program, "6")
    name = "_ZN4text6inventB5cxx11Eji"
    dump = run(tool("objdump"), f"--disassemble={name}", "--no-show-raw-insn", program).stdout
    theirs = {int(at, 16): text for at, text in re.findall(r"^ +(\w+):\t(.*)", dump, re.M)}
    listing = annotate(name)
    ours = rows(listing)
    assert list(ours) == list(theirs)
    for address, text in theirs.items():
        if jump := re.match(rf"j\w+ +(\w+) <{name}\+", text):
            assert ours[address][2].split()[1] == jump[1]
    assert any(text.startswith("call <operator new@plt>") for _, _, text in ours.values())
    assert re.search(r"words.cpp:\d+ \(inlined \S*next_random\)  state = state \* 1664525", listing)

    [event] = json.loads(perfloom("report", "--format", "json").stdout)["events"]
    [row] = [row for row in event["rows"] if row["symbol"] == "text::invent[abi:cxx11]"]
    assert sum(samples for _, samples, _ in ours.values()) == row["self_samples"] > 0
    assert sum(share for share, _, _ in ours.values()) == pytest.approx(100, abs=0.5)
    assert listing in annotate("invent")
    assert len(rows(annotate("count_distinct<unsigned long>", "--hot"))) > 0


def test_a_real_jit_with_inlining_and_two_versions():
    for name, step in ("first", 17), ("second", 23):
        text = f"inline mix(x) =\n  (x + {step}) % 251\nfn start() =\n  sum(i, 0, 90000, mix(i))\n"
        Path(f"{name}.expr").write_text(text)
    jit = [BUILD / "example-jit", "--seconds", "0.15", "first.expr", "second.expr"]
    perfloom("record", "--", *jit)
    _, first, second = re.split(r"start in \[jit\], version \d of 2", annotate("start"))
    assert "first.expr:2 (inlined mix)  (x + 17) % 251" in first and "$0x11," in first
    assert "second.expr:2 (inlined mix)  (x + 23) % 251" in second and "$0x17," in second
    assert candidates("mix") == ["start"]


def test_the_tiers_of_v8_are_versions_of_one_function():
    Path("hot.js").write_text(
        "function spin(n) {\n  let s = 0;\n  for (let i = 0; i < n; i++) s = (s * 31 + i) | 0;\n"
        "  return s;\n}\n"
        "function run() { const end = process.cpuUsage().user + 1e5;"
        " while (process.cpuUsage().user < end) globalThis.kept = spin(1e5); }\n"
        "%NeverOptimizeFunction(run); spin(1); %CompileBaseline(spin);\n"
        "for (let i = 0; i < 2; i++) { if (i) { %PrepareFunctionForOptimization(spin); spin(9);"
        " %OptimizeFunctionOnNextCall(spin); } run(); }\n"
    )
    flags = ["--perf-prof", "--allow-natives-syntax", "--interrupt-budget=2000000000"]
    perfloom("record", "-g", "--", tool("node"), *flags, "hot.js")
    listing = annotate("spin")
    assert re.search(r"^JS:\^spin .* version 1 of", listing, re.M)
    assert re.search(r"^JS:\*spin .* version \d of", listing, re.M)
    assert "hot.js:3  for (let i = 0;" in listing
    assert re.search(r"call +<Builtins?[_:]\w+>", listing)


def test_calls_between_jit_functions_are_named_as_of_their_time():
    recording = Recording()
    callee = recording.compile("callee")
    start = recording.next_address
    calls = [callee.address - (start + 5), callee.address + 4 - (start + 10), -15]
    caller = recording.compile("caller", b"".join(b"\xe8" + struct.pack("<i", d) for d in calls))
    recording.sample([caller + 5, callee + 4], 2)
    recording.compile("successor", at=callee)
    recording.write()
    assert [text for _, _, text in rows(annotate("caller")).values()] == [
        "call <callee> # 2 samples in the call",
        "call <callee+0x4>",
        "call <caller>",
    ]


def test_how_often_a_branch_is_taken():
    recording = Recording()
    outer, loop = recording.compile("outer"), recording.compile("loop")
    lap, enter, leave = (loop + 7, loop + 4), (outer + 4, loop), (loop + 10, outer + 7)
    recording.sample([loop + 4], 5, branches=[enter, lap, lap, lap, leave])
    recording.write()
    listing = rows(annotate("loop"))
    assert listing[7][2] == "jnz 4 ↑ # taken 75.0% (15 of 20)"
    assert listing[10][2] == "ret # taken 5 times"


def test_branches_of_a_real_recording():
    Path("thirds.expr").write_text("fn start() = sum(i, 0, 90000, if i % 4 == 0 then 1 else 2)\n")
    jit = [*NO_LEAK_CHECK, BUILD / "example-jit", "--seconds", "0.3", "thirds.expr"]
    perfloom("record", "-b", "--", *jit)
    ratios = [float(ratio) for ratio in re.findall(r"taken ([\d.]+)%", annotate("start"))]
    assert ratios == [pytest.approx(0, abs=1), pytest.approx(75, abs=5)]


def test_ambiguous_and_unknown_names_list_candidates():
    names = ["Lexer::parse", "Parser<char>::parse", "JS:*render /app/a.js:1:9", "py::tick:/a.py"]
    recording_of({name: 10 - i for i, name in enumerate(names)})
    assert candidates("parse") == candidates("prase") == candidates("PARS") == names[:2]
    assert candidates("zzz") == names
    assert "fits 2 functions" in perfloom("annotate", "parse", status=1).stderr
    for query, name in zip(["Lexer::parse", "Parser::parse", "render", "tick"], names, strict=True):
        assert annotate(query).startswith(f"{name} in [jit]\n")
    perfloom("annotate", status=2)


def test_cold_code_can_be_folded():
    recording = Recording()
    recording.sample([recording.compile("long", b"\x90" * 100 + LOOP) + 104])
    recording.write()
    assert len(rows(annotate("long"))) == 106
    listing = annotate("long", "--hot")
    assert "… 94 instructions without samples" in listing and len(rows(listing)) == 12


def test_a_sample_sets_the_decoder_right_after_data():
    recording = Recording()
    recording.sample([recording.compile("mixed", b"\xeb\x01\xe8" + LOOP) + 3])
    recording.write()
    assert rows(annotate("mixed"))[3] == (100, 1, "push %rbp")


def test_code_that_the_jit_left_out_is_explained():
    recording = Recording()
    function = recording.compile("bare", bytes(16))
    recording.sample([function + 4], 2)
    recording.dump = [struct.pack("<II", 0, len(recording.dump[0]) - 16) + recording.dump[0][8:-16]]
    recording.write()
    listing = annotate("bare")
    assert "the JIT did not write out its code" in listing
    assert re.search(r"100.00% +2 +4:", listing)


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("pipe", "not a regular file"),
        (".", "not a regular file"),
        ("huge.c", "larger than 16 MB"),
        ("empty.c", "it is empty"),
        ("gone.c", "--source-map"),
    ],
)
def test_only_regular_files_of_a_sane_size_are_read(path, problem):
    os.mkfifo("pipe")
    Path("empty.c").touch()
    Path("huge.c").write_text("secret\n")
    os.truncate("huge.c", (16 << 20) + 1)
    with_source(Path(path).resolve())
    for output in annotate("count"), perfloom("report", "--format", "html").stdout:
        assert problem in output and "secret" not in output
    assert rows(annotate("count"))[4][1] == 3


def test_odd_source_files():
    Path("odd.c").write_bytes(b"nul\0inside\n" + "é".encode() * 5000 + b"\n")
    with_source(Path("odd.c").resolve(), {0: 1, 4: 2, 9: 4_000_000})
    os.utime("perf.data", (0, 0))
    listing = annotate("count")
    assert "nul\\x00inside" in listing and "é" * 200 + "…\n" in listing
    assert "odd.c:4000000\n" in listing and "newer than the recording" in listing


def test_hostile_names_stay_text():
    hostile_recording()
    for name in HOSTILE:
        listing = annotate(os.fsdecode(name))
        assert listing.startswith(f"{shown(name)} in [jit]\n")
        assert listing.replace("\n", "").isprintable()
    assert candidates("zzz") == [*map(shown, HOSTILE), "main"]
