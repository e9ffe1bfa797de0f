"""Drives `mixbt core` and `mixbt pid`."""

import json
import re
import shlex
import sys

from tests.support import cores, processes, stacks
from tests.support.frontend import DEBUG_ENVIRONMENT, Frontend, Transcript, check_for_failures
from tests.support.subjects import Attach, Launch

MIXBT = (sys.executable, "-m", "mixbt")
STACKS_COMMAND = "mixbt stacks"
JSON_START = re.compile(r"^\{", re.MULTILINE)


def _stopped(subject):
    return cores.kernel_core(subject) if isinstance(subject, Launch) else subject


def _frame(number, record):
    return stacks.Frame(
        number,
        pc=record["pc"] and int(record["pc"], 16),
        offset=None if record["line"] else record.get("offset"),
        **{field: record[field] for field in ("runtime", "kind", "function", "file", "line", "module")},
    )


def _stack(thread):
    frames = [_frame(number, record) for number, record in enumerate(thread["frames"])]
    notes = dict.fromkeys([*thread.get("notes", ()), thread["incomplete"]])
    return stacks.Stack(frames, [note for note in notes if note], thread["name"])


def parse_json(text, program_output=""):
    """The Stacks in a `--json` report. Diagnostics may come before and after it."""
    start = JSON_START.search(text)
    assert start, f"no JSON report in:\n{text}"
    threads = json.JSONDecoder().raw_decode(text, start.start())[0]["threads"]
    by_tid = {thread["tid"]: _stack(thread) for thread in threads}
    return stacks.Stacks(by_tid, threads[0]["tid"], text, program_output)


class Cli(Frontend):
    """Knows one of the debuggers' commands, `mixbt stacks [OPTIONS]`. A Launch is read from its core."""

    backtrace_all = STACKS_COMMAND

    def command_line(self, subject, command=STACKS_COMMAND):
        assert command.startswith(STACKS_COMMAND), f"the command line has no {command!r}"
        options = ["--debug-file-directory", "", *shlex.split(command.removeprefix(STACKS_COMMAND))]
        subject = _stopped(subject)
        if isinstance(subject, Attach):
            return [*MIXBT, "pid", subject.pid, *options]
        if exe := subject.exe or subject.standin:
            options += ["--exe", exe]
        if subject.sysroot:
            options += ["--sysroot", subject.sysroot]
        return [*MIXBT, "core", subject.path, *options]

    def transcript(self, subject, *commands, env=None, timeout=processes.TIME_LIMIT):
        subject = _stopped(subject)
        env = DEBUG_ENVIRONMENT | (env or {})
        argvs = [self.command_line(subject, command) for command in commands]
        outputs = [processes.run(argv, env, timeout=timeout).output for argv in argvs]
        check_for_failures("".join(outputs))
        return Transcript("", outputs, subject.output)

    def stacks(self, subject, **options):
        transcript = self.transcript(subject, f"{STACKS_COMMAND} --json", **options)
        return parse_json(transcript.outputs[0], transcript.program_output)
