"""Runs a debugger on a pseudo-terminal."""

import contextlib
import os
import pty
import re
import select
import subprocess
import termios
import time

from tests.support import processes, scratch, tools
from tests.support.frontend import DEBUG_ENVIRONMENT, check_for_failures

TERMINAL_SECONDS = 30
TERMINAL_WINDOW = 1 << 15
ESCAPES = re.compile(r"\x1b(\[[\d;?]*\w|[78])|\r")


class Terminal:
    """A debugger as a person uses it: asynchronous, with line editing and a status line."""

    def __init__(self, descriptor):
        self._descriptor = descriptor

    def type(self, text, until, *, escapes=False):
        """What is printed up to a pattern. Escape sequences are left out unless they are asked for."""
        os.write(self._descriptor, text.encode())
        output, text, deadline = b"", "", time.monotonic() + TERMINAL_SECONDS
        while not re.search(until, text):
            remaining = deadline - time.monotonic()
            assert remaining > 0, text[-2000:]
            assert select.select([self._descriptor], [], [], remaining)[0], text[-2000:]
            output += os.read(self._descriptor, 1 << 16)
            text = ESCAPES.sub("", output[-TERMINAL_WINDOW:].decode(errors="replace"))
        text = ESCAPES.sub("", output.decode(errors="replace"))
        self.last_output = output
        check_for_failures(text)
        return output.decode(errors="replace") if escapes else text


@contextlib.contextmanager
def running(argv, prompt):
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (50, 200))
    with subprocess.Popen(
        ["setsid", "--ctty", *tools.with_own_python(argv)],
        stdin=its,
        stdout=its,
        stderr=its,
        env=processes.environment(DEBUG_ENVIRONMENT | {"TERM": "xterm"}),
        cwd=scratch.new_folder("tty"),
    ) as debugger:
        try:
            terminal = Terminal(ours)
            terminal.type("", prompt)
            yield terminal
        finally:
            debugger.kill()
            os.close(ours)
            os.close(its)
