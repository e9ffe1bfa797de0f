"""Drives GDB through its machine interface, as an editor does."""

import contextlib
import itertools
import re

from tests.support import dap, scratch, tools
from tests.support.frontend import Transcript, check_for_failures
from tests.support.gdb_frontend import SETTINGS

STREAMS = ("~", "&", "@")


def _text(record):
    return record[2:-1].encode().decode("unicode_escape").encode("latin-1").decode()


class Client:
    def __init__(self, server):
        self._server = server
        self._tokens = itertools.count(1)
        self._running = False

    def send(self, command, *, wait=True):
        """The console's text, the result and the stops. With `wait`, until the program is stopped again."""
        text = self._exchange(command)
        while wait and self._running:
            text += self._read_line()[1]
        # A script may resume the program and stop it again before GDB takes the next command.
        text += self._exchange("-list-features", result=False) if wait else ""
        check_for_failures(text)
        return text

    def wait_for_stop(self):
        text = ""
        while "*stopped" not in text:
            text += self._read_line()[1]
        return text

    def _exchange(self, command, *, result=True):
        token = str(next(self._tokens))
        if not command.startswith("-"):
            command = '-interpreter-exec console "{}"'.format(re.sub(r'["\\]', r"\\\g<0>", command))
        self._server.stdin.write(f"{token}{command}\n".encode())
        self._server.stdin.flush()
        text = ""
        while True:
            line, shown = self._read_line()
            if line.startswith(f"{token}^"):
                return text + (line.removeprefix(token) + "\n" if result else "")
            text += shown

    def _read_line(self):
        line = self._server.stdout.readline().decode(errors="replace")
        assert line, "GDB has ended, or has run out of time"
        line = line.rstrip("\n")
        shown = _text(line) if line.startswith(STREAMS) else ""
        if line.endswith("^running"):
            self._running = True
        elif line.startswith(("*running", "*stopped")):
            self._running = line.startswith("*running")
            shown = "" if self._running else f"{line}\n"
        return line, shown


@contextlib.contextmanager
def session(gdb, subject, *, plugin=True, before=(), program_log="/dev/null"):
    """A Client whose program has been started, and what GDB printed until it stopped."""
    with dap.server_process(tools.with_own_python([gdb.program, "-nx", "-q", "--interpreter=mi"])) as server:
        client = Client(server)
        loading = [*SETTINGS, *([gdb.load_plugin] if plugin else []), *before]
        loading += gdb.load_subject(subject, program_log)
        yield client, "".join(client.send("-exec-run" if each == "run" else each) for each in loading)


def transcript(gdb, subject, *commands, **options):
    """Like a front end's. A command that begins with a dash is MI's own; any other goes to the console."""
    program_log = scratch.new_folder("launch") / "output"
    program_log.touch()
    with session(gdb, subject, program_log=program_log, **options) as (client, loading):
        outputs = [client.send(command) for command in commands]
    return Transcript(loading, outputs, program_log.read_text())
