"""`perfloom serve` under the real gdb."""

import shlex
from pathlib import Path

import debugging
import pytest
from debugging import CONDA_GDB, at, background, gdb, serving
from harness import PERFLOOM, compile_program, perfloom
from traces import needs_libipt

pytestmark = needs_libipt
simple, threaded = debugging.simple, debugging.threaded

TO_MAIN = ["break main", ("continue", "Breakpoint 1, main")]
RECORD = ("record btrace pt", r"\A\Z")
NO_HISTORY = "No more reverse-execution history|Reached end of recorded history"
WITH_AND_WITHOUT_TRACING = pytest.mark.parametrize(
    "record", [[], [RECORD]], ids=["plain", "traced"]
)


def now_at(name, source="simple.c"):
    return "frame", rf"\A#0 .* at \S*{at(name, source)}$"


def stack(*functions):
    """A backtrace that begins with exactly these."""
    frames = (rf"#{n} +(0x\w+ in )?{name} \(.*\n" for n, name in enumerate(functions))
    return "backtrace", r"\A" + "".join(frames)


@WITH_AND_WITHOUT_TRACING
def test_everyday_debugging(simple, record):
    with serving("--", simple) as server:
        outputs = gdb(
            simple,
            server.address,
            *TO_MAIN,
            *record,
            "x/16xb factorial",
            "set breakpoint always-inserted on",
            "break factorial if n == 2",
            ("continue", r"factorial \(n=2\)"),
            stack("factorial", "factorial", "factorial", "main"),
            "x/16xb factorial",
            "delete",
            "next",
            now_at("factorial_call"),
            ("step", r"factorial \(n=1\)"),
            ("finish", r"Value returned is \$1 = 1"),
            ("print factorial(5)", "= 120"),
            "watch total",
            ("continue", "Old value = 0", "New value = 24"),
            "delete",
            "set var total = 100",
            "rwatch total",
            ("continue", "Value = 100"),
            "delete",
            "hbreak printf",
            ("continue", r"Breakpoint \d+, .*printf"),
            ("info sharedlibrary", "ld-linux", "libc.so"),
            ("continue", "exited with code 07"),
        )
        assert "total 100" in server.finish(7)
    before, after = (output for output in outputs if "<factorial+8>:" in output)
    assert before == after


def test_a_gdb_with_neither_xml_nor_libipt(threaded):
    with serving("--", threaded) as server:
        gdb(
            threaded,
            server.address,
            *TO_MAIN,
            ("info sharedlibrary", "libsample.so", "libc.so"),
            ("print $fs_base == (long)pthread_self()", "= 1$"),
            "handle SIGUSR1 nostop noprint pass",
            "break deliver",
            ("continue", r"hit Breakpoint 2, deliver \(.*value=(value@entry=)?49\)"),
            ("info threads", r"1 .*\(threaded\)", r"\* 2 .*deliver"),
            ("continue", "exited normally"),
            build=CONDA_GDB,
        )


@WITH_AND_WITHOUT_TRACING
def test_vector_and_x87_registers(simple, record):
    if " avx " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX")
    with serving("--", simple, "vectors") as server:
        gdb(
            simple,
            server.address,
            *TO_MAIN,
            *record,
            "break *vectors_loaded",
            "continue",
            ("print $ymm3.v8_int32", r"\{1, 2, 3, 4, 5, 6, 7, 8\}"),
            ("print $st0", "= 1$"),
            ("print/x $ftag", "= 0x3fff$"),
            "set var $xmm3.v4_int32[0] = 11",
            "set var $ymm3.v8_int32[7] = 88",
            ("continue", "exited"),
        )
        assert "vector 11 88" in server.finish(7)


@WITH_AND_WITHOUT_TRACING
def test_threads_signals_and_a_shared_library(threaded, record):
    with serving("--", threaded) as server:
        gdb(
            threaded,
            server.address,
            *TO_MAIN,
            *record,
            "break deliver",
            ("continue", "Thread 2 .* received signal SIGUSR1"),
            ("print $_siginfo.si_signo", "= 10$"),
            ("continue", r"hit Breakpoint 2, deliver \(.*value=(value@entry=)?49\)"),
            ("info threads", r'1 .*"threaded"', r"\* 2 .*deliver", "3 ", "4 "),
            "thread 3",
            ("backtrace", "read", "block"),
            "set scheduler-locking on",
            ("print (int)getpid()", f"= {server.pid}$"),
            "thread 2",
            ("continue", "No unwaited-for children left"),
            "set scheduler-locking off",
            "thread 1",
            ("continue", "exited normally"),
        )
        assert "delivered 49\n" in server.finish()


@WITH_AND_WITHOUT_TRACING
def test_exec_and_fork(simple, record):
    with serving("--", simple, "exec") as server:
        gdb(
            simple,
            server.address,
            *TO_MAIN,
            *record,
            ("continue", "is executing new program", r"Breakpoint 1, main \(argc=1"),
            ("continue", "exited with code 07"),
        )
    with serving("--", simple, "fork") as server:
        to_fork = ["break act", "continue", *record, "break factorial"]
        gdb(simple, server.address, *to_fork, ("continue", "exited with code 07"))
        assert "child status 6" in server.finish(7)


def test_standard_input_and_output_with_no_local_files(simple):
    pipe = "| " + shlex.join([str(PERFLOOM), "serve", "-", "--", str(simple)])
    script = [*TO_MAIN, ("info sharedlibrary", "target:.*libc.so"), ("continue", "exited")]
    assert "total 24" in gdb(None, pipe, *script, sysroot="target:")[-1]


@WITH_AND_WITHOUT_TRACING
def test_attach_interrupt_and_detach(simple, record):
    with background(simple, "spin") as program, serving("-p", program.pid, address="./s") as server:
        gdb(
            simple,
            server.address,
            *record,
            f"tbreak {at('spin_body')}",
            "continue",
            f"shell (until grep -q ') [RS]' /proc/{program.pid}/stat; do sleep 0.01; done; "
            "kill -INT $PPID) &",
            ("continue", "received signal SIGINT"),
            "break printf",
            "set var may_leave = 1",
            ("detach", "detached"),
        )
        server.finish()
        assert program.wait(60) == 7


def test_kill(simple):
    with serving("--", simple) as server:
        gdb(simple, server.address, *TO_MAIN, RECORD, "next", ("kill", "killed"))
        assert "total" not in server.finish()
        assert not Path(f"/proc/{server.pid}").exists()


BACK_FROM_THE_CRASH = [
    "reverse-stepi",
    now_at("dispatch"),
    ("x/i $pc", r"call +\*%r"),
    stack("dispatch", "act", "main"),
    ("print total", "<unavailable>"),
    ("print callback", "<unavailable>"),
    ("print $rsp", "<unavailable>"),
    ("record instruction-history", r"=> .*<dispatch\+\d+>:\s+call"),
    ("record function-call-history /c", r"^\d+\t( *)act\n\d+\t\1  dispatch$"),
    "reverse-finish",
    now_at("crash"),
    f"break {at('factorial_return')}",
    ("reverse-continue", "Breakpoint"),
    stack("factorial", "main"),
    "delete",
    "reverse-next",
    now_at("factorial_call"),
    stack("factorial", "main"),
    "next",
    "reverse-step",
    now_at("factorial_end"),
    stack("factorial", "factorial", "main"),
]


@pytest.mark.parametrize("backend", ["auto", "step"])
def test_going_back_from_a_crash_and_forwards_again(simple, backend):
    with serving("--backend", backend, "--", simple, "crash") as server:
        gdb(
            simple,
            server.address,
            *TO_MAIN,
            RECORD,
            ("continue", "SIGSEGV", r"0x0+ in \?\?"),
            *BACK_FROM_THE_CRASH,
            ("reverse-continue", NO_HISTORY),
            now_at("first"),
            ("record goto 5", r"in signal@plt"),
            ("continue", NO_HISTORY, r"0x0+ in \?\?"),
            ("print total", "= 24"),
            ("signal SIGSEGV", "terminated with signal SIGSEGV"),
        )
        server.finish(139)


def test_the_same_questions_of_a_saved_trace(simple):
    perfloom("trace", "--", simple, "crash", status=139)
    with serving("-i", "perf.data") as server:
        gdb(
            simple,
            server.address,
            ("print total", "Cannot access memory|<unavailable>"),
            ("info sharedlibrary", "libc.so"),
            RECORD,
            *BACK_FROM_THE_CRASH,
            ("reverse-continue", NO_HISTORY, "ld-linux"),
            ("continue", NO_HISTORY),
            ("continue", NO_HISTORY),
        )
        server.finish()


def test_a_signal_handler_in_the_history(simple):
    with serving("--", simple, "signal") as server:
        gdb(
            simple,
            server.address,
            *TO_MAIN,
            RECORD,
            ("continue", "SIGUSR1"),
            f"tbreak {at('print')}",
            "continue",
            "tbreak note",
            "reverse-continue",
            stack("note", "on_signal"),
            "tbreak *on_signal",
            "reverse-continue",
            ("record function-call-history /c", r"^\d+\t( *)on_signal\n\d+\t\1  note$"),
            "reverse-stepi",
            ("x/i $pc", "syscall"),
            ("backtrace", "raise", f"in act .*{at('raise')}$", "in main"),
        )


def back_through_the_worker():
    here = {"source": "threaded.c"}
    outside = r"(\?\?|_dl_\w+|work)"  # gdb shows the dynamic linker's tail call as a frame
    return [
        "reverse-finish",
        now_at("work_deliver", **here),
        f"tbreak {at('descend_after', 'library.c')}",
        "reverse-continue",
        "reverse-next",
        now_at("descend_call", "library.c"),
        stack("descend", outside),
        f"break {at('bottom', 'library.c')}",
        "continue",
        stack("descend", "descend", "descend", "descend", outside),
        "delete",
        "reverse-finish",
        now_at("descend_call", "library.c"),
        stack("descend", "descend", "descend", outside),
        "break on_signal",
        "reverse-continue",
        now_at("handler", **here),
        "delete",
        ("reverse-continue", NO_HISTORY),
        ("info record", "At instruction 1\\."),
    ]


def test_going_back_in_an_optimized_threaded_program(threaded):
    with serving("--", threaded) as server:
        gdb(
            threaded,
            server.address,
            *TO_MAIN,
            RECORD,
            "handle SIGUSR1 nostop noprint pass",
            "tbreak deliver",
            ("continue", "Thread 2 .* deliver"),
            *back_through_the_worker(),
            ("continue", NO_HISTORY),
            "thread 2",
            "record goto end",
            now_at("deliver", "library.c"),
            ("print value", "= 49"),
            ("continue", "exited normally"),
        )
        assert "delivered 49\n" in server.finish()


def test_a_saved_trace_of_threads(threaded):
    perfloom("trace", "--", threaded, "crash", status=139)
    with serving("-i", "perf.data") as server:
        gdb(
            threaded,
            server.address,
            now_at("deliver", "library.c"),
            ("info threads", *(rf"^. {n} " for n in range(1, 5))),
            RECORD,
            "reverse-stepi",
            *back_through_the_worker(),
        )


def test_monitor_commands(simple):
    with serving("--", simple, "spin") as server:
        gdb(
            simple,
            server.address,
            "break spin",
            "continue",
            "record btrace pt",
            "record stop",
            ("monitor trace status", "no thread is traced"),
            ("monitor history", "error: thread .* is not traced"),
            "monitor trace start --size 16K",
            "next",
            ("monitor history --last 1", r"spin\+0x\w+ +" + at("spin")),
            ("monitor backtrace", "#0 .* spin"),
            ("monitor counters", "Since the last stop", r"\d msec task-clock", "cost of tracing"),
        )


def test_a_static_program():
    program = compile_program("serve/simple.c", "-O0", "-g", "-static")
    with serving("--", program, "crash") as server:
        gdb(program, server.address, *TO_MAIN, RECORD, "continue", *BACK_FROM_THE_CRASH)


@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_thread_local_variables(linking):
    source = "serve/thread_local.c"
    command = [compile_program(source, "-g", "-pthread", linking)]
    script = [("print in_program", "= 11$"), "thread 1"]
    if linking == "-pie":
        command += [compile_program(source, "-g", "-shared", "-fPIC", "-DLIBRARY", output="lib.so")]
        script = [("print in_program", "= 41$"), ("print in_library", "= 31$")]
        script += [("print (int)errno", "= 33$"), "thread 1", ("print in_library", "Cannot find")]
    with serving("--", *command) as server:
        start = ["break look", ("continue", "Thread 2 .*look")]
        gdb(command[0], server.address, *start, *script, ("print in_program", "= 10$"))
