"""Runs mixbt's commands on a session with no front end, and checks what any output must be like."""

import contextlib
import json
import re
import tempfile

from mixbt.commands import dispatch
from mixbt.commands.catalogue import COMMANDS
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.render.text import diagnostic, warning
from mixbt.render.values import Limits
from mixbt.walk.walker import known_threads, walk

MOST_OUTPUT = 16 << 20
CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


class Context:
    """Stands where a debugger would, so that the commands themselves are what is run."""

    enabled, colour, limits = True, False, Limits()

    def __init__(self, session, tid):
        self.session, self.tid, self.frame = session, tid, None
        self.lines, self.refusals, self._size = [], [], 0

    def selected_tid(self):
        return self.tid

    def selected_frame(self):
        return self.frame

    def address(self, expression):
        return int(expression, 0)

    def warn(self, message):
        self.show(warning(message))

    def run(self, line):
        command = next(command for command in COMMANDS if f"{line} ".startswith(f"{command.name} "))
        first = len(self.lines)
        try:
            for text in dispatch.run_line(command, line.removeprefix(command.name), self):
                self.show(text)
        except TargetError as error:
            self.refusals.append(f"{line}: {error}")
            self.show(diagnostic(str(error)))
        else:
            if "--json" in line and "format" in json.loads(self.lines[first]) and command.module != "print":
                self._symbolize(self.lines[first])

    def _symbolize(self, saved):
        """Whatever the core was like, its report must open again."""
        before = len(self.refusals)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            print(saved, file=file, flush=True)
            self.run(f"mixbt symbolize {file.name} --brief --debug-file-directory ''")
        assert not self.refusals[before:], self.refusals[before:]

    def show(self, text):
        self._size += len(text) + 1
        assert self._size <= MOST_OUTPUT, f"the output has no end: {text[:300]!a}"
        assert not CONTROLS.search(text), f"the output could act on a terminal: {text[:300]!a}"
        self.lines.append(text)

    def describe_thread(self):
        """All that the commands can say of the selected thread."""
        self.run(f"mixbt stacks --thread {self.tid} --full")
        frames = {each.pc: each for each in entries(self.session, self.tid) if isinstance(each, ManagedFrame)}
        for runtime in self.session.runtimes:
            self.run(f"{runtime.name}-frames --slots --roots")
            with contextlib.suppress(TargetError):
                self.lines.extend(runtime.status())
        for pc, self.frame in list(frames.items())[:30]:
            self.run(f"mixbt where {pc or 0}")
            if self.frame.site.runtime == "j9":
                self.run("j9-stackmap --all")


def entries(session, tid):
    return [entry for thread in known_threads(session, tid) for entry in walk(session, thread)]
