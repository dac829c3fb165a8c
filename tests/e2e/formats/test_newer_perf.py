"""What perf 7.2 records. The real kernel writes it where it can, through an older perf. The rest is
laid out as perf's and the kernel's sources say."""

import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest
from harness import compile_program, perf, perfloom, run
from made_up import KERNEL, Recording
from profiles import assert_script_is_perfs, report, rows, share_of_stacks, stacks, stock_record

USER, IN_KERNEL, DEFERRED = (mark % 2**64 for mark in (-512, -128, -640))
READ, CALLCHAIN, RAW, BRANCHES, REGISTERS, STACK = (1 << bit for bit in (4, 5, 10, 11, 12, 13))
ANY_BRANCH, CALL_STACK, HW_INDEX = 1 << 3, 1 << 11, 1 << 17
WRONG_PATH, RIGHT_PATH = 1 << 24, 3 << 24


@pytest.fixture
def threads():
    flags = ("-O1", "-g", "-D_GNU_SOURCE", "-pthread", "-fno-omit-frame-pointer")
    return compile_program("profile/two_threads.c", *flags, "-mno-omit-leaf-frame-pointer")


def record_as_newer(feature, *arguments):
    shim = compile_program("profile/newer_perf.c", "-shared", "-fPIC", "-D_GNU_SOURCE")
    env = {"LD_PRELOAD": shim, "NEWER_PERF": feature}
    if perf("record", "-qBN", "-F", 2000, *arguments, env=env, status=None).returncode:
        pytest.skip(f"this kernel refuses '{feature}'")


def test_a_groups_counters_are_each_threads_own(threads):
    record_as_newer("inherit", "-e", "{cpu-clock:u,task-clock:u}:S", threads)
    for event in ("cpu-clock", "task-clock"):
        totals = Counter()
        for line in perfloom("script", "-F", "tid,period,event").stdout.splitlines():
            tid, period, name = line.split()
            totals[tid] += int(period) * name.startswith(event)
        # Each has used 0.1 s. The clocks also count what a hypervisor took.
        assert len(totals) == 2 and all(0.05e9 < total < 5e9 for total in totals.values()), totals


@pytest.mark.parametrize("flags", [[], ["-z"]])
def test_deferred_chains_of_the_real_kernel(threads, flags):
    record_as_newer("defer", "-e", "cpu-clock", "-g", *flags, threads)
    assert flags or struct.pack("<Q", DEFERRED) in Path("perf.data").read_bytes()
    assert share_of_stacks("spin", "work;spin") > 0.9
    assert any("main;work;spin" in stack for stack in stacks())


@pytest.mark.parametrize("flags", [[], ["-z"]])
def test_a_folder_of_threads(threads, flags):
    stock_record("--threads=cpu", "-g", *flags, threads)
    assert Path("perf.data/data.0").exists()
    assert_script_is_perfs("-G", "--ns", "-F", "comm,tid,time,ip")
    assert not perfloom("script", "-G", "-F", "ip").stderr
    assert share_of_stacks("spin", "work;spin") > 0.9
    perfloom("doctor", "-i", "perf.data")
    perfloom("profgen", "--binary", threads, "--perfdata=perf.data", "--format=text", "-o", "text")
    assert "spin:" in Path("text").read_text()
    assert "name the folder" in perfloom("report", "-i", "perf.data/data", status=1).stderr


def test_damage_in_one_file_of_a_folder_costs_only_its_end(threads):
    stock_record("--threads=cpu", threads)
    whole = report()["samples"]
    largest = max(Path("perf.data").glob("data.*"), key=lambda path: path.stat().st_size)
    shutil.copy(largest, "perf.data/data.9999")
    kept = report()["samples"] - whole
    largest.write_bytes(b"\1")
    assert report()["samples"] == whole and kept > 50
    assert ": at offset 0: a record is cut short" in perfloom("report").stderr
    Path("other").mkdir()
    assert "not one of perf's" in perfloom("report", "-i", "other", status=1).stderr


def test_frames_are_printed_as_by_the_perf_that_recorded(threads):
    stock_record("-g", threads)
    version = perf("--version").stdout.split()[-1].encode()
    recorded = Path("perf.data").read_bytes()
    at = recorded.rindex(b"@\0\0\0" + version) + 4
    for name, is_real in ((b"6.4", False), (b"6.12", True), (b"7.2", True)):
        Path("perf.data").write_bytes(recorded[:at] + name.ljust(64, b"\0") + recorded[at + 64 :])
        frames = re.findall(r"(\w+) spin$", perfloom("script", "-F", "ip,sym").stdout, re.M)
        assert {int(frame, 16) > 1 << 32 for frame in frames} == {is_real}


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def counted(*values):
    return words(len(values), *values)


def branches(*entries):
    return words(len(entries), *(word for entry in entries for word in entry))


class Newer(Recording):
    """Its samples end with any fields."""

    def __init__(self, fields, branch_type=0, read_format=0, flags=0, config=0):
        super().__init__()
        self.attribute = bytearray(super()._attribute("cpu-clock"))
        fields |= 1 | 2 | 4 | 1 << 8 | 1 << 16
        flags |= 1 << 18 | 1 << 25
        self.attribute[8:16], self.attribute[24:48] = (
            words(config),
            words(fields, read_format, flags),
        )
        self.attribute[72:88] = words(branch_type, 1 << 8)
        self.main, self.outer, self.inner = (
            self.compile(name).address + 4 for name in ("main", "outer", "inner")
        )

    def _attribute(self, name):
        return bytes(self.attribute)

    def add(self, ip, tail, tid=100):
        self.time += 1000
        body = struct.pack("<QQIIQQ", 1, ip, tid and self.pid, tid, self.time, 1000) + tail
        self.records.append(struct.pack("<IHH", 9, 2 - (ip >= KERNEL), len(body) + 8) + body)


def user_stacks():
    """With "kernel" for all of the kernel's frames."""
    found = Counter()
    for stack, count in stacks().items():
        frames = stack.split(";")[1:]
        own = [frame for frame in frames if frame.startswith(("main", "outer", "inner"))]
        found[";".join(name[:5].rstrip("_") for name in own) + ";kernel" * (own != frames)] += count
    return found


def test_a_deferred_chain_belongs_to_its_cookie_and_thread():
    made = Newer(CALLCHAIN, flags=3 << 38)
    made.thread("main", 101)
    for tid, cookie in ((100, 7), (100, 7), (101, 7), (100, 8)):
        made.add(KERNEL, counted(IN_KERNEL, KERNEL, DEFERRED, cookie), tid)
    made._add(22, words(7) + counted(made.outer, made.main), 101)
    made._add(22, words(7) + counted(made.inner, made.main), 100)
    made.write()
    assert user_stacks() == {"main;inner;kernel": 2, "main;outer;kernel": 1, ";kernel": 1}
    assert "1 samples have no user stack" in perfloom("report").stderr


def test_open_calls_take_the_place_of_frame_pointers():
    made = Newer(CALLCHAIN | BRANCHES, branch_type=CALL_STACK | HW_INDEX | 1)
    calls = words(2, 31, made.outer, made.inner - 4, 0, made.main, made.outer - 4, 0)
    made.add(made.inner, counted(USER, made.inner, made.main) + calls)
    made.add(KERNEL, counted(IN_KERNEL, KERNEL, USER, made.inner, 12345) + calls)
    made.add(made.main, counted(USER, made.main, made.inner) + words(0, 0))
    made.write()
    assert user_stacks() == {"main;outer;inner": 1, "main;outer;inner;kernel": 1, "main": 1}


def test_waits_come_from_the_raw_data():
    made = Newer(RAW, config=10)
    made.thread("sleeper", 101)
    name = words(2, 1) + b"offcpu-time".ljust(16, b"\0")
    made.records.append(struct.pack("<IHH", 78, 0, len(name) + 8) + name)
    for period, chain in ((3000, (made.inner, made.main)), (1000, (made.outer, made.main))):
        raw = struct.pack("<IIQ", 100, 101, period) + counted(USER, *chain) + words(1) + bytes(4)
        made.add(KERNEL, struct.pack("<I", len(raw)) + raw, tid=0)
        made.time = 2**64 - 2**32
    attribute = made.attribute + words(1)
    made.write()
    header = b"PERFILE2" + words(16) + struct.pack("<IHH", 64, 0, len(attribute) + 8) + attribute
    Path("perf.data").write_bytes(header + b"".join(made.records))
    lines = perfloom("script", "-G", "-F", "comm,tid,period,ip,sym").stdout.splitlines()
    assert [line.split()[:3] + line.split()[4:] for line in lines] == [
        ["sleeper", "101", "3000", "inner"],
        ["sleeper", "101", "1000", "outer"],
    ]
    frames = perfloom("script", "-F", "ip,sym").stdout.split()[1::2]
    assert frames == ["inner", "main", "outer", "main"]
    assert user_stacks().keys() == {"main;inner", "main;outer"}


def test_wrong_path_branches_do_not_count():
    made = Newer(BRANCHES, branch_type=ANY_BRANCH)
    right, wrong = (made.main, made.outer, RIGHT_PATH), (made.outer, made.inner, WRONG_PATH)
    made.add(made.inner, branches(right, wrong, right))
    made.write()
    table = perfloom("report", "-b").stdout
    assert "outer" in table and "inner" not in table


@pytest.mark.parametrize("branch_type", [ANY_BRANCH, HW_INDEX])
def test_profgen_counts_only_the_right_path(threads, branch_type):
    """The second kind of branch is that of `perf inject --itrace`."""
    symbols = dict(
        line.split()[::-2] for line in run("nm", "--defined-only", threads).stdout.splitlines()
    )
    spin, work = (int(symbols[name], 16) for name in ("spin", "work"))
    profiles = []
    for strays in ([], [(work, work, WRONG_PATH)]):
        made = Newer(BRANCHES, branch_type=branch_type)
        made.map(0x10000000, 1 << 20, threads)
        entries = [(spin + 1, spin, RIGHT_PATH), *strays, (spin + 1, spin, RIGHT_PATH)]
        stack = branches(*((0x10000000 + a, 0x10000000 + b, flags) for a, b, flags in entries))
        made.add(0x10000000 + spin, stack[:8] + bytes(8 * (branch_type == HW_INDEX)) + stack[8:])
        flags = ("--perfdata", made.write(), "--skip-symbolization", "-o", "counts")
        assert "some kinds" not in perfloom("profgen", "--binary", threads, *flags).stderr
        profiles.append(Path("counts").read_text())
    assert profiles[0] == profiles[1] and ":2" in profiles[0]


def chain_of(made):
    return counted(USER, made.inner, made.main)


@pytest.mark.parametrize(
    ("form", "tail", "warning", "stack"),
    [
        (
            {"fields": CALLCHAIN | 1 << 40},
            lambda m: chain_of(m) + words(5),
            "unknown field",
            "main;inner",
        ),
        (
            {"fields": READ | CALLCHAIN, "read_format": 1 << 9},
            lambda m: words(5, 1) + chain_of(m),
            "counters of an unknown form",
            "inner",
        ),
        (
            {"fields": CALLCHAIN | BRANCHES, "branch_type": ANY_BRANCH | 1 << 30},
            lambda m: chain_of(m) + words(1, 5, m.main, m.outer, 0),
            "branches of an unknown form",
            "main;inner",
        ),
        (
            {"fields": CALLCHAIN},
            lambda m: counted(-768 % 2**64, m.outer, m.main),
            "call chain marker -768",
            "inner",
        ),
        (
            {"fields": CALLCHAIN | REGISTERS | STACK},
            lambda m: chain_of(m) + words(6, m.inner, 1 << 40, 0),
            "registers of the form 6",
            "main;inner",
        ),
    ],
)
def test_what_is_too_new_is_left_out_with_a_warning(form, tail, warning, stack):
    made = Newer(**form)
    made.add(made.inner, tail(made))
    made.write()
    assert warning in perfloom("report").stderr
    assert user_stacks() == {stack: 1}


def test_unknown_records_are_counted():
    made = Newer(0)
    for kind in (40, 200):
        made._add(kind, words(1), 100)
    made.add(made.inner, b"")
    made.write()
    assert "skipped 2 records of types" in perfloom("report").stderr
    assert rows()[0]["symbol"] == "inner"


class Traced(Newer):
    """As under Intel PT: perf's own clock, on which a cycle takes half a nanosecond."""

    def _describe(self, kind, body):
        self.dump.append(struct.pack("<IIQ", kind, len(body) + 16, 2 * (self.time - 500)) + body)


@pytest.mark.parametrize("counts_cycles", [True, False])
def test_a_jitdump_beside_a_trace(counts_cycles):
    made = Traced(0)
    made.attribute[40:48] = words(1 << 18)
    for kind, body in ((70, words(1, *[0] * 10)), (79, words(1, 1, 500))):
        made.records.append(struct.pack("<IHH", kind, 0, len(body) + 8) + body)
    made.add(made.inner, b"")
    made.compile("later", at=made.functions["inner"])
    made.add(made.inner, b"")
    made.write()
    dump = made.dump_path.read_bytes()
    made.dump_path.write_bytes(dump[:32] + words(counts_cycles) + dump[40:])
    told = perfloom("report").stderr + perfloom("doctor", "-i", "perf.data", status=None).stdout
    assert "-k 1" not in told and ("JITDUMP_USE_ARCH_TIMESTAMP" in told) != counts_cycles
    assert {row["symbol"] for row in rows()} == ({"inner", "later"} if counts_cycles else {None})
