"""Runs perfloom on a real pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

from harness import PERFLOOM

ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Terminal:
    """`piped` names the streams that go to a pipe instead. There is no pager unless asked for."""

    def __init__(self, *arguments, columns=80, env=None, piped=(), stdin=None, program=PERFLOOM):
        self.master, own = pty.openpty()
        fcntl.ioctl(own, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        ignored = ("NO_COLOR", "PAGER", "PERFLOOM_PAGER", "LESS")
        variables = {name: value for name, value in os.environ.items() if name not in ignored}
        variables |= {"TERM": "xterm", "PAGER": "", **(env or {})}
        self.process = subprocess.Popen(
            [program, *map(str, arguments)],
            stdin=own if stdin is None else stdin,
            stdout=subprocess.PIPE if "stdout" in piped else own,
            stderr=subprocess.PIPE if "stderr" in piped else own,
            env={name: value for name, value in variables.items() if value is not None},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(own, termios.TIOCSCTTY, 0),
        )
        os.close(own)
        self.received = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        os.close(self.master)

    @property
    def screen(self):
        return self.received.decode(errors="surrogateescape").replace("\r\n", "\n")

    def _receive(self):
        assert select.select([self.master], [], [], 120)[0], f"stuck after: {self.screen}"
        with contextlib.suppress(OSError):
            more = os.read(self.master, 65536)
            self.received += more
            return bool(more)
        return False

    def wait_for(self, text):
        while text not in self.screen:
            assert self._receive(), f"no {text!r} in: {self.screen}"

    def type(self, keys):
        os.write(self.master, keys.encode())

    def finish(self, status=0):
        while self._receive():
            pass
        self.stdout, self.stderr = self.process.communicate(timeout=120)
        assert self.process.returncode == status, self.screen
        return self.screen


def on_terminal(*arguments, status=0, **options):
    """All that the terminal received."""
    with Terminal(*arguments, **options) as terminal:
        return terminal.finish(status)
