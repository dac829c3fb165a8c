"""lldb/perfloom.py over lldb-server and gdbserver, and the server's hardware back end.

Intel PT comes from the stand-in for the kernel, which delivers the packets of a software trace.
"""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from debugging import at, background, gdb, lldb, serving
from harness import ROOT, compile_program, tool
from traces import needs_libipt, standin

pytestmark = needs_libipt

TO_MAIN = ["breakpoint set -o true -n main", ("continue", at("first"))]
EITHER_SERVER = pytest.mark.parametrize("server", ["lldb-server-22", "gdbserver"])


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    """At fixed addresses, so that the packets of one run fit another."""
    output = tmp_path_factory.mktemp("stock") / "fixed"
    return compile_program("serve/simple.c", "-g", "-no-pie", "-Wl,-z,now", output=output)


@contextmanager
def stock_server(name, *command, env=None, **options):
    """Gives the address that it listens on."""
    if name == "gdbserver":
        words = [tool(name), "--no-startup-with-shell", "--once", "127.0.0.1:0", *command]
    else:
        words = [tool(name), "gdbserver", "--pipe", "2", "127.0.0.1:0", "--", *command]
    with background(*words, env=env, stderr=subprocess.PIPE, text=False, **options) as process:
        said = b""
        while not (found := re.search(rb"(?:port |^)(\d+)[\n\0]", said)):
            said += (byte := process.stderr.read(1))
            assert byte, said
        yield f"127.0.0.1:{int(found[1])}"


def sample_packets(program):
    """From the call of factorial() to the start of act(): only the code of the program."""
    with serving("--", program) as server:
        line = at("compute").split(":")[1]
        lldb(
            program,
            server.address,
            f"breakpoint set -f simple.c -l {line}",
            "continue",
            "thread trace start",
            "breakpoint set -n act",
            "continue",
            "trace save bundle",
        )
    (path,) = Path("bundle/threads").iterdir()
    return path.read_bytes()


@EITHER_SERVER
def test_perfcount_counts_in_the_target(fixed, server):
    with stock_server(server, fixed) as address:
        *_, first, second, _, _ = lldb(
            fixed,
            address,
            *TO_MAIN,
            ("perfcount", "error: nothing is being counted"),
            ("perfcount pages", "error: unknown event 'pages'"),
            ("perfcount page-faults task-clock", "counting"),
            "breakpoint set -n exit",
            "continue",
            ("perfcount", r"[1-9]\d* +page-faults", r"\d msec task-clock"),
            "perfcount",
            "perfcount --stop",
            ("continue", "exited"),
        )
    (_, before), (recent, after) = (
        map(int, re.findall(r"(\d+) +page-faults", text)) for text in (first, second)
    )
    assert after == before + recent and recent < before


@EITHER_SERVER
def test_without_the_hardware_it_points_to_serve(fixed, server):
    if Path("/sys/bus/event_source/devices/intel_pt").exists():
        pytest.skip("this machine has Intel PT")
    with stock_server(server, fixed) as address:
        lldb(
            fixed,
            address,
            *TO_MAIN,
            ("intel-pt-start", "error: the target has no Intel PT.*perfloom serve"),
            ("reverse-step", "error: .* not traced"),
        )


@EITHER_SERVER
def test_tracing_and_going_back_with_nothing_on_the_target(fixed, server):
    env = standin(sample_packets(fixed))
    with stock_server(server, fixed, env=env) as address:
        lldb(
            fixed,
            address,
            *TO_MAIN,
            ("intel-pt-start all -b 5000", "traced by pt into a ring of 8192 bytes"),
            ("intel-pt-dump --calls -c 3", "note", "main", "act"),
            ("intel-pt-dump -c 1", r"act\+0x"),
            ("reverse-finish", "'target select 0'", at("act")),
            ("reverse-next", at("act")),
            ("reverse-step", at("note_end")),
            ("bt", "#0: .*`note", "#1: .*`main"),
            "target select 0",
            ("reverse-stepi", "'target select 0'", r"#0: .*`act"),
            "target select 0",
            ("intel-pt-stop", "no thread is traced"),
            ("continue", "exited"),
        )
    assert int(Path("packets.config").read_text()) == 1 | 1 << 11 | 1 << 13


def test_a_ring_that_has_wrapped(fixed):
    packets = sample_packets(fixed)
    with stock_server("lldb-server-22", fixed, env=standin(packets * 300)) as address:
        lldb(fixed, address, *TO_MAIN, "intel-pt-start -b 4K", ("intel-pt-dump -c 1", r"act\+0x"))


def test_the_server_prefers_the_hardware(fixed):
    with serving("--", fixed, env=standin(sample_packets(fixed))) as server:
        gdb(
            fixed,
            server.address,
            "break act",
            "continue",
            "record btrace pt",
            ("monitor trace status", "traced by pt"),
            ("monitor history --calls --last 3", "note"),
            ("record function-call-history -", "factorial", "note", "act"),
            ("reverse-finish", r"in main"),
        )


def test_the_debugger_s_own_expressions_are_cut_out():
    sys.path.insert(0, str(ROOT / "lldb"))
    from perfloom_lldb.packets import PSB, without_expressions

    def whole(kind, address):
        return bytes([0xC0 | kind]) + address.to_bytes(8, "little")

    def short(kind, address):
        return bytes([0x20 | kind]) + (address & 0xFFFF).to_bytes(2, "little")

    tip, enable, fup, disable, taken = 0x0D, 0x11, 0x1D, b"\x01", b"\x06"
    opening = PSB + b"\x99\x01\x02\x23"
    expression = whole(enable, 0x7F0000) + taken + opening + whole(tip, 0x401000) + disable
    packets = [
        opening + expression,
        short(enable, 0x401100) + taken + short(fup, 0x401200) + disable,
        expression + expression,
        short(enable, 0x401200) + short(tip, 0x401300) + short(fup, 0x401400) + disable,
        expression,
    ]
    assert without_expressions(b"".join(packets), {0x401200, 0x401400}, 0x401100) == (
        opening
        + (whole(enable, 0x401100) + taken + whole(fup, 0x401200) + disable)
        + (whole(enable, 0x401200) + whole(tip, 0x401300) + whole(fup, 0x401400) + disable)
    )
