"""libperfloom-jit in real processes. Dumps are read as strictly as perf reads them."""

import os
import re
import signal
import struct
import subprocess
from collections import Counter, namedtuple
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, ROOT, missing, perf, run, tool

SOURCES = sorted((ROOT / "src" / "jit").glob("*.c"))
HOST = PROGRAMS / "jit_library" / "host.c"
EXAMPLE = BUILD / "example-jit"
UNFINISHED = 0x4D4F4C50

Load = namedtuple("Load", "name pid tid address index code line eh_frame")


def read_dump(path, unfinished=0):
    data = Path(path).read_bytes()
    magic, version, offset, _, _, pid, _, flags = struct.unpack_from("6I2Q", data)
    assert (magic, version, flags, Path(path).name) == (0x4A695444, 1, 0, f"jit-{pid}.dump")
    loads, line, eh_frame = [], None, None
    while any(data[offset : offset + 8]):
        kind, size = struct.unpack_from("2I", data, offset)
        body = data[offset + 16 : offset + size]
        assert len(body) == size - 16 > 0
        if kind == 0:
            pid, tid, _, address, code_size, index = struct.unpack_from("2I4Q", body)
            name = body[40:].split(b"\0")[0].decode()
            loads.append(Load(name, pid, tid, address, index, body[-code_size:], line, eh_frame))
        elif kind == 2:
            (line,) = struct.unpack_from("I", body, 24)
        elif kind == 4:
            total, header = struct.unpack_from("2Q", body)
            eh_frame = body[24 : 24 + total - header]
        else:
            unfinished -= 1
            assert kind == UNFINISHED and unfinished >= 0
        offset += size
    assert not data[offset:].strip(b"\0")
    assert len({load.index for load in loads}) == len(loads)
    return loads


def numbers(loads):
    """Checks each of the host's functions, and gives their numbers."""
    for load in loads:
        number = load.address // 4096
        assert (load.line, load.code) == (number, bytes([number % 256]) * (200 + number % 8))
    return sorted(load.address // 4096 for load in loads)


def build(output, *flags, compiler="gcc", main=HOST):
    """Builds the library as a project that has copied it would."""
    warnings = ["-Wall", "-Wextra", "-Werror"]
    run(tool(compiler), *warnings, "-I", ROOT / "include", "-o", output, main, *SOURCES, *flags)
    return Path(output).resolve()


@pytest.fixture(scope="session")
def native(tmp_path_factory):
    return [build(tmp_path_factory.mktemp("native") / "host")]


@pytest.fixture(scope="session")
def aarch64(tmp_path_factory):
    host = build(tmp_path_factory.mktemp("aarch64") / "host", compiler="aarch64-linux-gnu-gcc")
    return [tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", host]


@pytest.fixture(params=["native", "aarch64"])
def host(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def start():
    """Starts a host, which waits for `finish`. Maps lie in /tmp, so they are removed afterwards."""
    processes = []

    def start_host(*command, output="dump", folder="."):
        process = subprocess.Popen(
            [str(word) for word in command],
            env={**os.environ, "PERFLOOM_JIT": output, "JITDUMPDIR": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        assert int(process.stdout.readline()) == process.pid
        process.dump = Path(f"jit-{process.pid}.dump")
        process.map = Path(f"/tmp/perf-{process.pid}.map")
        process.map.unlink(missing_ok=True)
        return process

    yield start_host
    for process in processes:
        process.kill()
        process.wait()
        process.map.unlink(missing_ok=True)


def finish(process, status=0):
    output, errors = process.communicate(timeout=180)
    assert process.returncode == status, errors
    return errors if status else output.splitlines()


@pytest.mark.parametrize("output", ["", "off", "map", "dump", "both"])
def test_the_environment_chooses_private_files(host, start, output):
    process = start(*host, "one", "name", output=output)
    finish(process)
    assert process.dump.exists() == (output in ("dump", "both"))
    assert process.map.exists() == (output in ("map", "both"))
    if output == "both":
        assert [load.name for load in read_dump(process.dump)] == ["name"]
        assert process.map.read_text() == "1000 c9 name\n"
        assert {path.stat().st_mode & 0o777 for path in (process.dump, process.map)} == {0o600}


def test_mistakes_in_the_environment_are_named(native, start):
    assert "use map, dump, both or off" in finish(start(*native, output="yes"), status=1)
    assert "in absent: No such file" in finish(start(*native, folder="absent"), status=1)


def test_the_default_folder_is_private(native, start):
    process = start(*native, "one", "name", folder="")
    finish(process)
    folder = Path(f"/tmp/perfloom-{os.geteuid()}")
    assert folder.stat().st_mode & 0o777 == 0o700
    (folder / process.dump).unlink()


@pytest.mark.parametrize(
    ("name", "entry"),
    [("a\n2000 10 forged\r", "a?2000 10 forged?"), ("f", "f  "), ("x" * 999, "x" * 999)],
    ids=["newline", "too short for perf", "long"],
)
def test_a_name_makes_one_map_entry(native, start, name, entry):
    process = start(*native, "one", name, output="map")
    finish(process)
    assert process.map.read_text() == f"1000 c9 {entry}\n"


def check_threads(process):
    finish(process)
    loads = read_dump(process.dump)
    assert numbers(loads) == list(range(1, 8001))
    assert sorted(Counter(load.tid for load in loads).values()) == [2000] * 4
    entries = process.map.read_text().splitlines()
    assert sorted(entries) == sorted(
        f"{n * 4096:x} {200 + n % 8:x} threaded" for n in range(1, 8001)
    )


def test_threads(host, start):
    check_threads(start(*host, "threads", output="both"))


def test_threads_under_the_thread_sanitizer(start):
    resources = Path(run(tool("clang-22"), "-print-resource-dir").stdout.strip())
    if not any(resources.glob("lib/*/libclang_rt.tsan*")):
        missing("libclang-rt-22-dev")
    program = build("host", "-g", "-fsanitize=thread", compiler="clang-22")
    check_threads(start(program, "threads", output="both"))


def test_two_copies_of_the_library_share_the_dump(native, start):
    engine = build("engine.so", "-shared", "-fPIC", "-fvisibility=hidden")
    process = start(*native, "engines", engine)
    finish(process)
    assert numbers(read_dump(process.dump)) == list(range(1, 4001))


def test_a_forked_child_gets_its_own_files(host, start):
    process = start(*host, "fork", output="both")
    idle, *children = map(int, finish(process))
    assert Counter(load.name for load in read_dump(process.dump)) == {"parent": 6000}
    assert not Path(f"jit-{idle}.dump").exists()
    for number, child in enumerate(children, 1):
        [load] = read_dump(f"jit-{child}.dump")
        assert load[:4] == ("child", child, child, number * 4096)
        child_map = Path(f"/tmp/perf-{child}.map")
        assert child_map.read_text() == f"{number}000 {200 + number:x} child\n"
        child_map.unlink()


def test_records_survive_exec(native, start):
    process = start(*native, "exec")
    finish(process)
    assert [load.name for load in read_dump(process.dump)] == ["before exec", "after exec"]


def test_every_finished_record_survives_sigkill(host, start):
    process = start(*host, "endless")
    process.stdin.close()
    finished = [int(process.stdout.readline()) for _ in range(300)]
    process.kill()
    finished += map(int, process.stdout)
    assert process.wait() == -signal.SIGKILL
    found = set(numbers(read_dump(process.dump, unfinished=4)))
    for last in {number % 4: number for number in finished}.values():
        assert found >= set(range(last, 0, -4))


def test_a_dump_outgrows_its_first_mapping(native, start):
    process = start(*native, "large")
    finish(process)
    assert [load.name for load in read_dump(process.dump)] == ["large"] * 70 + ["last"]
    process.dump.unlink()


def check_filled(count, output, dump, perf_map):
    assert int(count) > 100
    if output == "dump":
        assert numbers(read_dump(dump)) == list(range(1, int(count) + 1))
    else:
        assert re.fullmatch(rf"(\w+000 c. filling\n){{{count}}}", perf_map.read_text())


@pytest.mark.parametrize("output", ["dump", "map"])
def test_a_limit_on_file_size_is_an_error(host, start, output):
    process = start(*host, "full", 100_001, output=output)
    count, message = finish(process)
    assert message.endswith("File too large")
    check_filled(count, output, process.dump, process.map)


def on_own_tmp(native, options, output, status=0):
    """Fills a /tmp that only the host sees, and copies what is in it here."""
    isolated = [tool("unshare"), "--map-root-user", "--mount", "sh", "-ec"]
    mount = f"mount -t tmpfs -o {options} tmpfs /tmp"
    if run(*isolated, mount, status=None).returncode:
        pytest.skip("mount namespaces are not allowed here")
    Path("host").hardlink_to(native[0])
    env = {"PERFLOOM_JIT": output, "JITDUMPDIR": "/tmp"}
    return run(*isolated, f"{mount}; ./host full 0; cp /tmp/* .", env=env, status=status)


@pytest.mark.parametrize("output", ["dump", "map"])
def test_a_full_disk_is_an_error(native, output):
    pid, count, message = on_own_tmp(native, "size=200k", output).stdout.splitlines()
    assert message.endswith("No space left on device")
    check_filled(count, output, f"jit-{pid}.dump", Path(f"perf-{pid}.map"))


@pytest.mark.parametrize("output", ["dump", "map"])
def test_a_read_only_folder_is_an_error(native, output):
    assert "Read-only file system" in on_own_tmp(native, "ro", output, status=1).stderr


def test_a_noexec_mount_is_explained(native):
    assert "mounted noexec" in on_own_tmp(native, "size=200k,noexec", "dump", status=1).stderr


@pytest.mark.parametrize("output", ["dump", "map"])
@pytest.mark.parametrize("plant", [os.symlink, os.link, lambda _, path: os.mkfifo(path)])
def test_a_planted_file_is_refused(native, start, output, plant):
    victim = Path("victim").resolve()
    victim.write_text("untouched")
    process = start(*native, "one", "name", output=output)
    planted = getattr(process, output)
    if plant is os.link and planted.parent.stat().st_dev != victim.stat().st_dev:
        pytest.skip("/tmp is another file system")
    plant(victim, planted)
    assert planted.name in finish(process, status=1)
    assert victim.read_text() == "untouched"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("output", ["dump", "map"])
def test_another_users_file_is_refused(native, start, output):
    process = start(*native, "one", "name", output=output)
    planted = getattr(process, output)
    planted.write_text("untouched")
    os.chown(planted, 65534, 65534)
    assert planted.name in finish(process, status=1)
    assert planted.read_text() == "untouched"


def test_files_of_an_earlier_process_are_replaced(host, start):
    process = start(*host, "one", "new", output="both")
    for path in (process.dump, process.map):
        path.write_text("5000 10 stale\n" * 9)
        os.utime(path, (0, 0))
    finish(process)
    assert [load.name for load in read_dump(process.dump)] == ["new"]
    assert process.map.read_text() == "1000 c9 new\n"


def test_another_runtime_keeps_its_files(native, start):
    process = start(*native, "one", "ours", output="map")
    process.map.write_text("5000 10 theirs\n")
    finish(process)
    assert process.map.read_text() == "5000 10 theirs\n1000 c9 ours\n"
    process = start(*native, "one", "ours")
    process.dump.write_bytes(b"DTiJ" * 10)
    assert "another runtime in this process" in finish(process, status=1)
    assert process.dump.read_bytes() == b"DTiJ" * 10


def test_steps_become_the_right_rules(host, start):
    process = start(*host, "one", "name")
    finish(process)
    Path("frame").write_bytes(read_dump(process.dump)[0].eh_frame)
    is_native = len(host) == 1
    assembler = tool("as" if is_native else "aarch64-linux-gnu-as")
    run(assembler, "-o", "frame.o", input='.section .eh_frame,"a"\n.incbin "frame"\n')
    table = run(tool("readelf"), "--debug-dump=frames-interp", "frame.o").stdout
    rows = [row.split() for row in table.partition(" FDE ")[2].splitlines()[2:6]]
    stack, frame, at_entry = ("rsp", "rbp", 8) if is_native else ("sp", "x29", 0)
    # The frame is taken to lie after the code, whose 201 bytes round up to 208.
    assert [((int(row[0], 16) + 208) % 2**64, *row[1:4]) for row in rows] == [
        (0, f"{stack}+{at_entry}", "u", "u"),
        (4, f"{stack}+160", "u", "c-16"),
        (8, f"{frame}+16", "c+400", "c-16"),
        (196, f"{stack}+8", "c+400", "u"),
    ]


def test_each_allocation_may_fail():
    allocator = HOST.with_name("failing_allocator.c")
    program = build("no_memory", "-fno-builtin", allocator, main=HOST.with_name("no_memory.c"))
    pid, reported = run(program).stdout.split()
    Path(f"/tmp/perf-{pid}.map").unlink()
    assert int(reported) >= 12


def test_other_systems_get_an_error_on_opening(start):
    flags = ["-U__linux__", "-std=c99", "-pedantic", "-Wall", "-Werror", "-I", ROOT / "include"]
    run(tool("gcc"), *flags, "-c", *SOURCES)
    run(tool("gcc"), "-I", ROOT / "include", "-o", "host", HOST, *Path().glob("*.o"))
    assert "only on Linux" in finish(start("./host", "one", "name"), status=1)
    finish(start("./host", "one", "name", output="off"))


def stock_profile(*options, record=()):
    """The example under perf record and perf inject; gives the file to report on."""
    env = {"PERFLOOM_JIT": "dump", "JITDUMPDIR": Path.cwd()}
    example = [EXAMPLE, "--seconds", 0.4, *options]
    output = perf(
        "record",
        "-o",
        "perf.data",
        "-k1",
        "-e",
        "cpu-clock:u",
        "-F",
        500,
        *record,
        *example,
        env=env,
    ).stdout
    assert output == "7561638\n"
    assert perf("inject", "--jit", "-i", "perf.data", "-o", "jit.data").stderr == ""
    return "jit.data"


@pytest.mark.parametrize("options", [(), ("--packed", "--move")])
def test_stock_perf_gives_names_and_lines(options):
    report = perf(
        "report", "-i", stock_profile(*options), "--stdio", "--sort", "sym,srcline"
    ).stdout
    rows = re.findall(r"([\d.]+)% +\[\.\] (\w+) +demo\.expr:(\d+)", report)
    assert sum(float(share) for share, _, _ in rows) > 80
    lines = {
        "checksum": {4, 7, 9, 10, 11},
        "gcd": {13, 14, 15},
        "totient": {17, 18, 19},
        "is_prime": {21, 22, 23},
        "count_primes": {25, 26, 27},
        "fibonacci": {29, 30, 31, 32},
        "start": set(range(34, 39)),
    }
    assert all(int(line) in lines[name] for _, name, line in rows)
    assert {"is_prime", "checksum", "fibonacci"} <= {name for _, name, _ in rows}


def test_stock_perf_unwinds_without_frame_pointers():
    data = stock_profile("--no-frame-pointer", "--move", record=("--call-graph", "dwarf"))
    samples = perf("script", "-i", data, "-F", "ip,sym", "--no-inline").stdout.split("\n\n")
    stacks = [" ".join(re.findall(r"^\s*\w+ (\S+)", sample, re.MULTILINE)) for sample in samples]
    hot = [stack for stack in stacks if stack.startswith("is_prime")]
    assert len(hot) > 10
    assert all(re.match(r"is_prime count_primes start enter .*\bmain\b", stack) for stack in hot)
