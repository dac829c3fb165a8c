"""Searching a history, going to an index in it, and thinning it."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest
from harness import PROGRAMS, perfloom, run, tool
from traces import (
    addresses,
    assert_events_balance,
    build,
    calls,
    found_calls,
    history,
    instructions,
    line_of,
    needs_libipt,
    stack,
    stored_packets,
    threads,
    trace,
)

pytestmark = needs_libipt


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    ledger = build("ledger.c", "-O2", output=folder / "ledger")
    trace("-o", folder / "plain.data", ledger)
    (folder / "cell").write_text(trace("--values", "-o", folder / "values.data", ledger).stdout)
    busy = build("busy.c", "-O2", "-static", output=folder / "busy")
    trace("-o", folder / "ring.data", "--last", "256K", "--stop-at", "report", busy, 3000)
    return folder


@pytest.fixture
def plain(folder):
    return "-i", folder / "plain.data"


@pytest.fixture
def values(folder):
    return "-i", folder / "values.data"


def test_find_lists_each_call_once(plain):
    bills, taxes = found_calls("bill", *plain), found_calls("tax", *plain)
    assert [call["caller"]["line"] for call in bills] == [line_of("ledger.c", "billed")] * 6
    assert [call["caller"]["function"] for call in taxes] == ["bill"] * 6
    for bill, tax in zip(bills, taxes, strict=True):
        assert bill["index"] + bill["instructions"] == tax["index"] + tax["instructions"]
        assert instructions(*plain, "--at", tax["index"], "--count", 1)[0]["offset"] == 0
    assert found_calls("bill", *plain, "--last", 2) == bills[-2:]
    assert found_calls("bill", *plain, "--skip", 1, "--count", 2) == bills[1:3]
    for name in ("malloc", "__libc_malloc"):
        assert sum(call["outcome"] == "returned" for call in found_calls(name, *plain)) == 2
    assert len(found_calls("malloc", *plain, "--dsos", "ledger")) == 1
    assert "did you mean 'bill'" in perfloom("history", *plain, "--find", "bil").stderr


def test_find_knows_cpp_names_and_exceptions():
    Path("names.cpp").write_text(
        "namespace shop { template <class T> __attribute__((noipa)) T sell(T price)"
        " { if (!price) throw 1; return price; } }\n"
        "int main() { try { shop::sell(1); shop::sell(2.0); shop::sell(0); } catch (int) {} }"
    )
    run(tool("g++"), "-O2", "names.cpp", "-o", "names")
    trace("./names")
    outcomes = [call["outcome"] for call in found_calls("shop::sell")]
    assert outcomes == ["returned", "returned", "unwound"]
    assert len(found_calls("shop::sell<double>")) == 1


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_an_inlined_function_has_its_name_everywhere(compiler):
    run(tool(compiler), "-g", "-O2", PROGRAMS / "history/ledger.c")
    trace("./a.out")
    (call,) = found_calls("release")
    at = ("--at", call["index"])
    assert stack(*at)[:4] == ["release", "maybe", "step", "main"]
    assert instructions(*at)[0]["inlined"] == ["release", "maybe"]
    assert "(inlined: release)" in history(*at, "--count", 1)
    assert "(inlined: maybe, release)" in history(*at, "--calls", "--count", 1)
    assert "inlined into maybe at ledger.c:" in history("--find", "release")
    for place in ("release", f"history/ledger.c:{line_of('ledger.c', 'released')}"):
        trace("--stop-at", place, "./a.out")
        assert stack()[:3] == ["release", "maybe", "step"]


def test_a_line_without_code_is_no_stop(folder):
    assert (
        "have code for 'ledger.c:1'" in trace("--stop-at", "ledger.c:1", folder / "ledger").stderr
    )
    place = f"edger.c:{line_of('ledger.c', 'billed')}"
    assert "have code for" in trace("--stop-at", place, folder / "ledger").stderr


def test_at_goes_to_a_printed_index(folder):
    ring = ("-i", folder / "ring.data")
    whole = addresses(*ring)
    first = instructions(*ring, "--count", 1)[0]["index"]
    assert first > len(whole)
    chance = random.Random(3)
    for offset in (0, len(whole) - 2, *(chance.randrange(len(whole)) for _ in range(3))):
        at = ("--at", first + offset)
        assert addresses(*ring, *at, "--count", 50) == whole[offset : offset + 50]
        assert addresses(*ring, *at, "--last", 50) == whole[max(offset - 49, 0) : offset + 1]
        for call in calls(*ring, *at, "--count", 3)[0], calls(*ring, *at, "--last", 3)[-1]:
            assert 0 <= first + offset - call["index"] < call["instructions"]
    assert addresses(*ring, "--at", -7) == whole[-7:]
    for index in (first - 1, first + len(whole)):
        refusal = perfloom("history", *ring, "--at", index, status=1)
        assert f"holds {first} to {first + len(whole) - 1}" in refusal.stderr and not refusal.stdout
    assert addresses(*ring, "--skip", first + 5, "--count", 9) == whole[5:14]
    assert "leaves nothing" in perfloom("history", *ring, "--skip", 3 * first).stderr


def test_dsos_leaves_out_other_code(plain):
    whole = instructions(*plain, "--at", found_calls("main", *plain)[0]["index"], "--all")
    own = [item for item in whole if item["module"].endswith("/ledger")]
    assert instructions(*plain, "--dsos", "ledger", "--last", len(own)) == own
    thinned = calls(*plain, "--dsos", "ledger", "--all")
    assert {Path(call["module"]).name for call in thinned} == {"ledger"}
    compares = [call["instructions"] for call in thinned if call["function"] == "compare"]
    assert compares == [call["instructions"] for call in found_calls("compare", *plain)] != []
    assert_events_balance(history(*plain, "--dsos", "ledger", "--format", "chrome"))
    assert "libc.so.6" in perfloom("history", *plain, "--dsos", "libc").stderr


def test_depth_folds_deeper_calls_into_their_callers(plain):
    whole, thinned = calls(*plain, "--all"), calls(*plain, "--all", "--depth", 4)
    assert max(call["depth"] for call in thinned) == 4
    assert sum(c["instructions"] for c in thinned) == sum(c["instructions"] for c in whole)
    steps = [call["instructions"] for call in thinned if call["function"] == "step"]
    assert steps == [call["instructions"] for call in found_calls("step", *plain)]
    assert [c["index"] for c in calls(*plain, "--depth", 4, "--last", 9)] == [
        call["index"] for call in thinned[-9:]
    ]
    at = found_calls("step", *plain)[0]["index"]
    below = calls(*plain, "--at", at, "--depth", 0, "--count", 3)
    assert [call["function"] for call in below] == ["step", "main", "step"]


def test_lines_show_the_source(plain, tmp_path):
    at = ("--at", found_calls("tax", *plain)[4]["index"], "--lines", "--count", 6)
    written = rf"ledger.c:{line_of('ledger.c', 'the write')} +tax +"
    assert re.search(written + r"rate = 7;", history(*plain, *at))
    lines = threads(*plain, *at)[0]["lines"]
    assert [line["index"] + line["instructions"] for line in lines[:-1]] == [
        line["index"] for line in lines[1:]
    ]
    source = (PROGRAMS / "history/ledger.c").read_text().replace("rate = 7", "\x1b[2J")
    Path("ledger.c").write_text(source)
    moved = perfloom("history", *plain, *at, "--source-map", f"{PROGRAMS}/history={tmp_path}")
    assert re.search(written + r"\\x1b", moved.stdout) and "newer than the trace" in moved.stderr
    assert " tax at ledger.c:" in history(*plain, *at, "--calls")


def test_with_values_calls_have_arguments_and_results(folder, values):
    taxes = found_calls("tax", *values)
    assert [[int(word, 16) for word in call["arguments"][:2]] for call in taxes] == [
        [100 * day, day] for day in range(6)
    ]
    assert [int(call["result"], 16) for call in taxes] == [0, 20, 40, 60, 28, 35]
    cell = (folder / "cell").read_text().strip()
    assert re.search(
        rf"free\(rdi={cell}, .* from step\S+ in release", history(*values, "--find=free")
    )


def test_calls_have_values_in_processes_that_overlap(folder):
    trace("--values", folder / "ledger", "fork")
    days = {}
    for call in found_calls("step"):
        days.setdefault(call["pid"], []).append(int(call["arguments"][0], 16))
    assert sorted(days.values()) == [list(range(6)), [9, *range(6)]]
    for pid in days:
        assert [write["pid"] for write in writes("--writes", "rate", "--tid", pid)] == [pid]


def writes(*arguments):
    return json.loads(history("--format", "json", *arguments))["writes"]


def test_writes_have_their_values_and_stacks(values):
    found = json.loads(history(*values, "--writes", "rate", "--format", "json"))
    (write,) = found["writes"]
    assert (write["old"], write["new"], write["by"]) == ("0x14", "0x7", "instruction")
    assert [frame["function"] for frame in write["stack"][:3]] == ["tax", "step", "main"]
    assert instructions(*values, "--at", write["index"])[0]["text"].startswith("movl $0x7,")
    text = history(*values, "--writes", f"{found['address']},1")
    assert f"moment {write['moment']}, thread {write['tid']}, " in text and "0x14 -> 0x7" in text
    (write,) = writes(*values, "--writes", "inbox+1,3")
    assert (write["old"], write["new"], write["by"]) == ("00 00 00", "65 6c 6c", "kernel")
    assert "main" in [frame["function"] for frame in write["stack"][1:5]]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--writes 0x10,33", 2, "at most four aligned words"),
        ("--writes 0x10,0", 2, "takes an address"),
        ("--writes nowhere", 1, "no global or static variable 'nowhere'"),
        ("--writes 0x10", 0, "nothing wrote to 0x10"),
        ("--at here", 2, "takes an index"),
        ("--at 5 --all-threads", 2, "--tid"),
        ("--find tax --format chrome", 2, "text and json"),
        ("--stack --last 3", 2, "--at"),
    ],
)
def test_what_cannot_be_answered_is_said(values, flags, status, message):
    assert message in perfloom("history", *values, *flags.split(), status=status).stderr


def test_writes_need_values(plain):
    assert "trace --values" in perfloom("history", *plain, "--writes", "rate", status=1).stderr


@pytest.fixture
def bare(folder):
    """The addresses of a trace, whose packets are left in a file of their own."""
    shutil.copy(folder / "busy", "busy")
    trace("--stop-at", "report", "./busy", 5)
    Path("buffer.pt").write_bytes(*stored_packets().values())
    return addresses()


def test_bare_packets_are_decoded_with_their_binary(bare):
    assert addresses("-i", "buffer.pt", "--binary", "busy") == bare
    assert len(found_calls("collatz", "-i", "buffer.pt", "--binary", "busy@0x400000")) == len(
        found_calls("collatz")
    )
    Path("code").write_bytes(Path("busy").read_bytes()[0x1000:])
    assert addresses("-i", "buffer.pt", "--binary", "code@0x401000") == bare
    assert "PSB" in history("-i", "buffer.pt", "--format", "packets")
    assert "--binary FILE" in perfloom("history", "-i", "buffer.pt", status=1).stderr
    assert "code@0x" in perfloom("history", "-i", "buffer.pt", "--binary", "code", status=1).stderr


def test_a_bundle_may_have_only_a_kernel_and_numbers_of_64_bits(bare):
    bundle = {
        "type": "intel-pt",
        "cpuInfo": {
            "vendor": 'Genuine\\"12345678901234567890',
            "family": 6,
            "model": 85,
            "stepping": 4,
        },
        "tscPerfZeroConversion": {"timeMult": 1, "timeShift": 0, "timeZero": 2**64 - 1},
        "kernel": {"file": "busy", "loadAddress": 0x400000},
        "cpus": [{"id": 0}, {"id": 3, "iptTrace": "buffer.pt"}],
    }
    Path("trace.json").write_text(json.dumps(bundle))
    assert threads("-i", "trace.json")[0]["name"] == "kernel_cpu_3"
    assert addresses("-i", "trace.json") == bare
    Path("trace.json").write_text(json.dumps(bundle).replace(str(2**64 - 1), str(2**64)))
    assert '"timeZero"' in perfloom("history", "-i", "trace.json", status=1).stderr


def test_a_replay_names_the_vdso_and_a_program_under_a_sysroot():
    Path("clock.c").write_text("#include <time.h>\nint main(void) { return time(0) < 0; }")
    run(tool("gcc"), "clock.c", "-o", "clock")
    perfloom("trace", "--values", "./clock")
    moved = Path("root", *Path.cwd().parts[1:])
    moved.mkdir(parents=True)
    shutil.move("clock", moved)
    assert "--sysroot can lead to a copy" in perfloom("history").stderr
    places = {(one["module"], one["function"]) for one in instructions("--sysroot=root", "--all")}
    assert (str(moved.resolve() / "clock"), "main") in places
    assert "[vdso]" in dict(places) and "[jit]" not in dict(places)


def test_a_replayed_file_or_vdso_that_is_not_here_is_no_generated_code():
    Path("clock.c").write_text(
        "#include <fcntl.h>\n#include <sys/auxv.h>\n#include <time.h>\n#include <unistd.h>\n"
        "int main(void) {\n"
        '    pwrite(open("/proc/self/mem", O_RDWR), "x", 1, getauxval(AT_SYSINFO_EHDR) + 15);\n'
        "    return time(0) < 0;\n"
        "}\n"
    )
    run(tool("gcc"), "clock.c", "-o", "clock")
    perfloom("trace", "--values", "./clock")
    Path("clock").unlink()
    modules = {one["module"] for one in instructions("--last", 5000)}
    assert {f"{Path.cwd()}/clock (deleted)", "[foreign-vdso]"} <= modules
    assert "[jit]" not in modules
