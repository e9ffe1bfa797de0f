"""Drives GDB in batch mode."""

import functools
import re
import shlex

from tests.support import processes, stacks, tools
from tests.support.frontend import Debugger
from tests.support.subjects import Attach, Core, Launch, Remote

SETTINGS = (
    "set auto-load off",
    "set debug-file-directory",
    "set debuginfod enabled off",
    "set breakpoint pending on",
    "set print thread-events off",
)
# The thread is "LWP 7", "process 7", "Thread 0x7f00 (LWP 7)" or, on a remote target, "Thread 5.7".
THREAD_HEADER = re.compile(
    r'^Thread [\d.]+ \(.*?(?:LWP |process |Thread \d+\.)(?P<tid>\d+)\)?(?: "(?P<name>.*)")?.*\):$',
    re.MULTILINE,
)
PRINT_SELECTED_TID = "python print(gdb.selected_thread().ptid[1])"
PRINT_IO_COUNTS = "python print(open('/proc/self/io').read())"


def bytes_read_between(before, after):
    """How much GDB read between two outputs of PRINT_IO_COUNTS."""
    first, last = (int(re.search(r"rchar: (\d+)", text)[1]) for text in (before, after))
    return last - first


def _load_files(exe, sysroot):
    return [*([f"set sysroot {sysroot}"] if sysroot else []), *([f'file "{exe}"'] if exe else [])]


class Gdb(Debugger):
    load_plugin = f"source {tools.CHECKOUT / 'gdbinit.py'}"
    backtrace_all = "thread apply all bt"

    @functools.cached_property
    def version(self):
        """The major version."""
        return int(re.search(r" (\d+)\.\S+\n", processes.run([self.program, "--version"]).output)[1])

    def batch(self, commands):
        # Our GDB 12 has no debuginfod, and would say so.
        settings = [each for each in SETTINGS if "debuginfod" not in each or self.version > 12]
        options = [word for command in (*settings, *commands) for word in ("-ex", command)]
        return [self.program, "-nx", "-batch", *options]

    def load_subject(self, subject, program_log):
        match subject:
            case Core():
                files = _load_files(subject.exe or subject.standin, subject.sysroot)
                # The name is literal up to GDB 15, and parsed like a shell word from 16 on.
                name = f'"{subject.path}"' if self.version >= 16 else subject.path
                return [*files, f"core-file {name}"]
            case Attach():
                return [f"attach {subject.pid}"]
            case Remote():
                return [*_load_files(subject.exe, subject.sysroot), f"target remote {subject.address}"]
            case Launch():
                exe, *arguments = map(str, subject.argv)
                return [
                    f'file "{exe}"',
                    f"set args {shlex.join(arguments)} >>{program_log} 2>&1",
                    *(f"set environment {name}={value}" for name, value in subject.env.items()),
                    *(f"handle {name} nostop noprint pass" for name in subject.passed_signals),
                    "run",
                ]
        return []

    def echo(self, text):
        return rf"echo {text}\n"

    def parse_stack(self, text):
        return stacks.parse_stack(text)

    def stacks(self, subject, *, after=(), **options):
        """`after` are commands to run first, such as "continue"."""
        transcript = self.transcript(subject, *after, PRINT_SELECTED_TID, self.backtrace_all, **options)
        *_, tid, text = transcript.outputs
        threads = {
            int(header["tid"]): stacks.parse_stack(body, header["name"])
            for header, body in stacks.split_threads(text, THREAD_HEADER)
        }
        assert threads, f"{self} showed no thread:\n{transcript}"
        return stacks.Stacks(threads, int(tid), text, transcript.program_output)
