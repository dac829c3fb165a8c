"""Names for stripped code: from .gnu_debugdata, from debuginfod, and from the unwind table."""

import ctypes.util
import re
import shutil
import threading
from contextlib import contextmanager
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from harness import compile_program, missing, perfloom, run, tool
from profiles import report, shares, stacks

SOURCE = """
#define SPIN(name) static __attribute__((noinline)) void name(void) \\
    { for (volatile int i = 0; i < sizeof #name * 4000000; i++) continue; }
SPIN(the_function_that_is_hot)
SPIN(is_cool)
int main(void) { the_function_that_is_hot(); is_cool(); }
"""
HOT, COOL = "the_function_that_is_hot", "is_cool"


@pytest.fixture(autouse=True)
def programs():
    Path("spin.c").write_text(SOURCE)
    Path("served").mkdir()
    compile_program(Path("spin.c").resolve(), "-O1", "-g", output="served/spin")
    run(tool("strip"), "-o", "spin", "served/spin")


def label_of(function):
    [address] = re.findall(rf"0*(\w+) t {function}", run(tool("nm"), "served/spin").stdout)
    return f"spin+0x{address}"


def pack_symbols(content):
    Path("packed").write_bytes(content)
    run(tool("objcopy"), "--add-section", ".gnu_debugdata=packed", "spin")


def packed_symbols():
    run(tool("objcopy"), "--only-keep-debug", "served/spin", "mini")
    run(tool("objcopy"), "--strip-debug", "mini")
    return run(tool("xz"), "-c", "mini", text=False).stdout


def test_the_unwind_table_splits_it_into_functions_that_still_count_as_unnamed():
    perfloom("record", "./spin")
    summary = report()
    top = [(row["symbol"], row.get("label")) for row in summary["events"][0]["rows"][:2]]
    assert top == [(None, label_of(HOT)), (None, label_of(COOL))]
    assert summary["unnamed_samples"] > 0.8 * summary["samples"]
    assert f"spin;{label_of(HOT)}" in stacks()
    assert "bytes at " + label_of(HOT)[5:] in perfloom("annotate", label_of(HOT)).stdout


def test_gnu_debugdata_gives_names():
    pack_symbols(packed_symbols())
    perfloom("record", "./spin")
    found = shares()
    assert found[HOT] > found[COOL] > 0.05


def test_damaged_gnu_debugdata_is_reported():
    pack_symbols(packed_symbols()[:200])
    perfloom("record", "./spin")
    assert "cannot use .gnu_debugdata: it is damaged" in perfloom("report").stderr


@contextmanager
def own_server():
    """Serves the current folder. Gives the variables that lead to it, and the paths asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        cache = Path("cache").resolve()
        yield {"DEBUGINFOD_URLS": address, "DEBUGINFOD_CACHE_PATH": cache, "no_proxy": "*"}, asked
        server.shutdown()


def test_debuginfod_gives_names_and_lines_and_only_readers_ask_it():
    ctypes.util.find_library("debuginfod") or missing("libdebuginfod")
    [build_id] = re.findall(r"Build ID: (\w+)", run(tool("readelf"), "-n", "spin").stdout)
    served = Path("buildid", build_id, "debuginfo")
    served.parent.mkdir(parents=True)
    shutil.copy(tool("true"), served)
    with own_server() as (env, asked):
        perfloom("record", "--off-cpu", "./spin", env=env)
        assert not asked
        assert "is from another build" in perfloom("report", env=env).stderr
        shutil.rmtree("cache")
        shutil.copy("served/spin", served)
        assert re.search(rf"{HOT} +spin\n.* at spin.c:4", perfloom("report", env=env).stdout)
    assert HOT not in perfloom("report").stdout
    shutil.rmtree("cache")
    assert "cannot fetch debug files from" in perfloom("report", env=env).stderr
