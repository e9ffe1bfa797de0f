"""The one interface of GDB, LLDB and the command line, so that each scenario is written once."""

import abc
import re
from typing import NamedTuple

from tests.support import processes, scratch, tools
from tests.support.subjects import Launch

# Makes the plugin print the traceback of an unexpected exception.
DEBUG_ENVIRONMENT = {"MIXBT_DEBUG": "tracebacks"}
FAILURE = re.compile(r"Traceback \(most recent call last\)|Python Exception|mixbt: internal error")
SEPARATOR = "@@@ next command @@@"


class Transcript(NamedTuple):
    # What was printed while the plugin and the subject were loaded.
    loading: str
    # What each command printed.
    outputs: list[str]
    # What the debugged program printed.
    program_output: str


def check_for_failures(output):
    assert not FAILURE.search(output), output


class Frontend(abc.ABC):
    """A subject is a Core, Attach, Launch or Remote, or None for a debugger with nothing loaded."""

    def __init__(self, name):
        self.name = name

    def __repr__(self):
        return self.name

    @abc.abstractmethod
    def transcript(self, subject, *commands, env=None, timeout=processes.TIME_LIMIT):
        """Run commands on a subject. Fails on a traceback, an internal error, a crash or the time limit."""

    @abc.abstractmethod
    def stacks(self, subject, **options):
        """The Stacks of all threads. Takes the options of `transcript`."""

    def run(self, subject, *commands, **options):
        """All that the commands printed, on standard output and error."""
        return "".join(self.run_each(subject, *commands, **options))

    def run_each(self, subject, *commands, **options):
        """What each command printed, in one run of the debugger."""
        return self.transcript(subject, *commands, **options).outputs


class Debugger(Frontend):
    # The command that loads the plugin, and the one that prints every thread's stack.
    load_plugin: str
    backtrace_all: str

    def __init__(self, name, find_program):
        super().__init__(name)
        self._find_program = find_program

    @property
    def program(self):
        return self._find_program()

    @abc.abstractmethod
    def batch(self, commands):
        """The command line that runs these commands and exits, whatever the user's own settings."""

    @abc.abstractmethod
    def load_subject(self, subject, program_log):
        """The commands that load a subject. A launched program appends its output to `program_log`."""

    @abc.abstractmethod
    def echo(self, text):
        """The command that prints a line of plain text."""

    @abc.abstractmethod
    def parse_stack(self, text):
        """The Stack in the output of one `bt`."""

    def command_line(self, subject, *commands, plugin=True, before=(), program_log="/dev/null"):
        """`before` runs ahead of the subject: settings, or breakpoints that wait for a library."""
        loading = [self.load_plugin] if plugin else []
        steps = [*loading, *before, *self.load_subject(subject, program_log), *commands]
        return tools.with_own_python(self.batch(steps))

    def transcript(self, subject, *commands, env=None, timeout=processes.TIME_LIMIT, **options):
        """Also takes `plugin=False`, to leave the plugin out, and `before=[commands]`."""
        program_log = scratch.new_folder("launch") / "output"
        program_log.touch()
        separator = self.echo(SEPARATOR)
        separated = [step for command in commands for step in (separator, command)]
        argv = self.command_line(subject, *separated, separator, program_log=program_log, **options)
        output = processes.run(argv, DEBUG_ENVIRONMENT | (env or {}), timeout=timeout).output
        check_for_failures(output)
        loading, *outputs = output.split(f"{SEPARATOR}\n")
        assert len(outputs) == len(commands) + 1, f"{self} did not run every command:\n{output}"
        if isinstance(subject, Launch):
            program_output = program_log.read_text(encoding="utf-8", errors="backslashreplace")
        else:
            program_output = subject.output if subject else ""
        return Transcript(loading, outputs[:-1], program_output)
