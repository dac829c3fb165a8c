"""System calls end as they do natively, however perfloom holds the program."""

import pytest
from harness import perfloom, run
from modes import MODES, built, every_mode, play, watcher

ROWS = [
    *("filling", "sending", "receiving", "copying", "messages", "waits", "socket-limits"),
    *("completions", "rings", "natural-ends"),
]


def pestering(mode):
    return {"PESTER_ALL_THREADS": 1} if mode in ("native", "trace", "count") else {}


@every_mode
@pytest.mark.parametrize("scene", ROWS)
def test_no_call_is_cut_short(mode, scene):
    assert "returned early" not in play(mode, built("cut_calls.c"), scene, env=pestering(mode))


@pytest.mark.parametrize("scene", [row for row in ROWS if row not in ("completions", "rings")])
def test_no_recorded_call_is_cut_short(scene):
    """Those two are refused to a recorded program."""
    recorded = perfloom("trace", "--values", "-q", "--", built("cut_calls.c"), scene)
    assert recorded.stdout == perfloom("replay").stdout == f"{scene} went well\n"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_calls_give_the_same_results(mode, seed):
    program = built("random_calls.c")
    alone = run(program, seed).stdout
    assert alone.count("\n") == 60
    assert run(*watcher(mode), "--", program, seed, env=pestering(mode)).stdout == alone


def test_what_cannot_be_repaired_is_reported():
    peek = """if 1:
        import os, signal, socket, time
        signal.alarm(60)
        server = socket.create_server(("127.0.0.1", 0))
        ours, (theirs, _) = socket.create_connection(server.getsockname()), server.accept()
        theirs.send(b"a")
        if os.fork() == 0:
            signal.alarm(60)
            while "S" not in open(f"/proc/{os.getppid()}/stat").read().split()[2]:
                time.sleep(0.01)
            for _ in range(50):
                os.kill(os.getppid(), signal.SIGWINCH)
                time.sleep(0.01)
            theirs.send(b"b")
            os._exit(0)
        size = 0
        while size < 2:
            size = len(ours.recv(2, socket.MSG_WAITALL | socket.MSG_PEEK))
    """
    said = run(*watcher("count"), "--", "/usr/bin/python3", "-c", peek).stderr
    assert "system calls may have returned early" in said
