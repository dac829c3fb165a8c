"""record, stat and doctor on AArch64."""

import json
import re
from collections import Counter

import pytest
from guest import emulated, scene
from guest_stacks import CALLS, GCC, check_calls, ending_in, stacks
from harness import PROGRAMS
from profiles import hot_line

COMPILERS = ("gcc", "clang")


@scene(programs=CALLS)
def calls():
    return """
        for compiler in gcc clang; do
            perfloom record -F 500 -g -o $compiler-fp calls-$compiler 1500 2> said
            perfloom record -F 500 --call-graph dwarf -o $compiler-dwarf calls-$compiler 1500
        done
        refuse perf perfloom record -g -o timer-fp calls-gcc 3000 2> timer-said
        refuse perf perfloom record --call-graph dwarf -o timer-dwarf calls-clang 3000
    """


@pytest.mark.short
@pytest.mark.parametrize("method", ["fp", "dwarf"])
@pytest.mark.parametrize("source", [*COMPILERS, "timer"])
def test_a_leaf_keeps_its_callers_though_they_are_signed(calls, source, method):
    check_calls(stacks(calls, f"{source}-{method}"), method == "dwarf")


@pytest.mark.short
def test_it_says_how_it_sampled(calls):
    assert "samples of cycles" in calls.text("said")
    assert "sampling with a timer and ptrace" in calls.text("timer-said")


def chains(script):
    """Each stack of `perf script -F ip,sym` that ends in the leaf of calls.c, up to main."""
    blocks = (
        [line.split()[1] for line in b.splitlines()] for b in re.split("\n\n+", script.strip())
    )
    names = (block for block in blocks if block[0] == "leaf" and "handler" not in block)
    return Counter(";".join(block[: block.index("main") + 1]) for block in names)


@pytest.mark.short
def test_arm64_perf_reads_the_same_stacks(calls):
    words = ("-i", "gcc-fp", "-F", "ip,sym", "--no-inline", "--symfs", calls.root)
    theirs = emulated("/usr/bin/perf", "script", *words, cwd=calls.folder).stdout
    ours = calls.read("script", *words[:4]).stdout
    assert chains(ours) == chains(theirs)
    assert "leaf;middle;outer;main" in chains(ours)


@pytest.mark.short
def test_a_listing_has_every_instruction(calls):
    listing = " ".join(calls.read("annotate", "-i", "gcc-fp", "middle").stdout.split())
    for text in ("paciasp", "stp x29, x30, [sp, #-0x80]!", "mov x29, sp", "bl <leaf>", "autiasp"):
        assert text in listing
    assert ".inst" not in listing


@pytest.mark.short
def test_profgen_finds_the_hot_line(calls):
    flags = ("--binary", calls.root / "usr/bin/calls-clang", "--perfdata=clang-fp", "--format=text")
    profile = emulated("perfloom", "profgen", *flags, "--output=-", cwd=calls.folder).stdout
    body = re.search(r"^leaf:.*\n((?: .*\n)+)", profile, re.M)[1]
    first = (PROGRAMS / "guest/calls.c").read_text().split("unsigned leaf(")[0].count("\n") + 1
    assert re.search(rf"^ {hot_line('guest/calls.c') - first}(\.\d+)?: [1-9]", body, re.M), body


@pytest.mark.short
@pytest.mark.parametrize(
    "question",
    [
        "report -i gcc-dwarf --format json",
        "script -i clang-fp",
        "annotate -i gcc-fp leaf",
        "diff gcc-fp gcc-dwarf --all",
    ],
)
def test_both_processors_give_the_same_answer(calls, question):
    there = emulated("perfloom", *question.split(), "--sysroot", calls.root, cwd=calls.folder)
    assert there.stdout == calls.read(*question.split()).stdout
    assert "leaf" in there.stdout


# perf 6.1 cannot unwind through a signed return address.
@scene(programs={**CALLS, "calls-unsigned": (*GCC, "-mbranch-protection=none")})
def stock():
    return """
        perf record -N --no-bpf-event -e cycles:u -F 500 -g -o fp calls-gcc 1500
        perf record -N --no-bpf-event -e cycles:u -F 500 --call-graph dwarf -o dwarf calls-gcc 1500
        perfloom record -e cycles:u -F 500 --call-graph dwarf -o ours calls-unsigned 1500
        perf script -i ours -F ip,sym --no-inline > theirs
        perfloom script -i ours -F ip,sym > ours.script
        perfloom report -i dwarf --format folded > folded
        perfloom doctor -i ours > findings
    """


def test_the_stacks_of_arm64_perf_are_read(stock):
    for method in ("fp", "dwarf"):
        seen = ending_in(stacks(stock, method), ("leaf",), "main")
        assert seen["main;outer;middle;leaf"] > 10
        assert all(stack.endswith("outer;middle;leaf") for stack in seen)
    assert ";interrupted;__kernel_rt_sigreturn;handler;" in stock.text("folded")


def test_arm64_perf_unwinds_our_stack_copies(stock):
    assert chains(stock.text("ours.script")) == chains(stock.text("theirs"))
    assert "leaf;middle;outer;main" in chains(stock.text("theirs"))


RECORD_WAITS = """
        record_waits() {
            name=$1 && shift
            waits-$name &
            until [ $(cat /proc/$!/task/*/syscall | grep -cE '^(98|115) ') = 3 ]; do sleep 0.1; done
            perfloom record --off-cpu "$@" -o $name -p $! sleep 0.3
            kill $!
        }
"""


@scene(programs={f"waits-{c}": ("guest/waits.c", *[c][: c != "gcc"], "-O2") for c in COMPILERS})
def waits():
    return (
        RECORD_WAITS
        + """
        record_waits gcc
        record_waits clang --call-graph dwarf
    """
    )


@pytest.mark.short
@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_wait_in_a_leaf_has_its_callers(waits, compiler):
    found = stacks(waits, compiler, "--event", "offcpu-time")
    longest = [stack for stack, _ in found.most_common(3)]
    for way in (
        ";parker;park;syscall$",
        ";contender;contend;pthread_mutex_lock;[^;]*$",
        ";main;doze;.*sleep",
    ):
        assert any(re.search(way, stack) for stack in longest), found


@scene(programs={**CALLS, "unchanged": ("guest/unchanged.c", "-O1")})
def stops():
    return """
        refuse perf perfloom record -F 2000 -o 1 unchanged quiet 100 > quiet 2> quiet-said
        refuse perf perfloom record -F 2000 -o 2 unchanged handled 100 > handled
        perfloom record --gdb-jit -F 10 -o 3 unchanged ignored 30 > ignored
    """


@pytest.mark.short
def test_a_stop_cuts_no_call_short(stops):
    assert stops.text("quiet") == stops.text("ignored") == "0\n"
    assert int(re.search(r"wrote (\d+) samples", stops.text("quiet-said"))[1]) > 0
    assert re.fullmatch(r"\d+\n", stops.text("handled"))


@scene(programs={**CALLS, "lbr.so": ("branches/lbr_kernel.c", "-D_GNU_SOURCE", "-shared", "-fPIC")})
def commands():
    return """
        perfloom stat --json -e cycles,task-clock -o counts calls-gcc 300
        perfloom stat --per-thread -e page-faults sh -c 'calls-gcc 1; true' 2> threads
        perfloom doctor > host
        LD_PRELOAD=/usr/bin/lbr.so perfloom record -b -o branches true 2> branches-said
        for words in "record -b" "record --exact" "stat --exact" trace "serve - --" \\
            "trace --values" "replay -i"; do
            perfloom $words true 2>> refusals || echo $? >> statuses
        done
    """


@pytest.mark.short
def test_cycles_are_counted(commands):
    lines = map(json.loads, commands.text("counts").splitlines())
    counts = {line["event"]: float(line["counter-value"]) for line in lines}
    # qemu counts one for each nanosecond.
    assert 0.5 < counts["cycles"] / 1e6 / counts["task-clock"] < 2


@pytest.mark.short
def test_threads_are_told_apart_or_the_kernel_is_blamed(commands):
    said = commands.text("threads")
    assert ("calls-gcc-" in said) != ("this kernel does not tell" in said), said


@pytest.mark.short
def test_a_branch_stack_is_used(commands):
    assert "from the hardware's branch stack" in commands.text("branches-said")
    assert "0x1001/0x2001/M" in commands.read("script", "-i", "branches", "-F", "brstack").stdout


@pytest.mark.short
def test_what_needs_the_code_cache_says_so(commands):
    assert commands.text("refusals").count("needs x86-64, and this machine is AArch64") == 7
    assert commands.text("statuses") == "1\n" * 7
    assert re.search(r"^PMU +yes", commands.text("host"), re.M)
    assert re.search(r"^code cache +no .*x86-64", commands.text("host"), re.M)


@scene(
    programs={**CALLS, "waits-gcc": ("guest/waits.c", "-O2")},
    files=["guest/work.expr"],
    kernel="arm64-16k",
)
def large_pages():
    return (
        RECORD_WAITS
        + """
        grep -m 1 KernelPageSize /proc/self/smaps > page
        perfloom record -F 500 -g -o fp calls-gcc 1500
        perfloom record -F 500 --call-graph dwarf -o dwarf calls-clang 1500
        refuse perf perfloom record -g -o timer calls-gcc 3000
        record_waits gcc
        perfloom record -F 500 --call-graph dwarf -o jit \\
            example-jit --no-frame-pointer /files/*.expr
    """
    )


def test_pages_of_16_kib(large_pages):
    assert "16 kB" in large_pages.text("page")
    for recording in ("fp", "dwarf", "timer"):
        check_calls(stacks(large_pages, recording), recording == "dwarf")
    assert any(";parker;park;" in s for s in stacks(large_pages, "gcc", "--event", "offcpu-time"))
    assert any(";enter;start;total;remainder" in s for s in stacks(large_pages, "jit"))
