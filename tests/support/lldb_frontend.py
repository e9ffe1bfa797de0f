"""Drives LLDB from a list of commands."""

import json
import re
import shlex

from tests.support import scratch, stacks, tools
from tests.support.frontend import Debugger
from tests.support.subjects import Attach, Core, Launch, Remote

SETTINGS = (
    "settings set auto-confirm true",
    "settings set interpreter.echo-commands false",
    "settings set symbols.enable-external-lookup false",
    "settings set target.load-script-from-symbol-file false",
    f'command script import "{tools.CHECKOUT / "tests/support/lldb_commands.py"}"',
)
TRIPLES = {b"\xb7\0": "aarch64-unknown-linux-gnu", b"\x28\0": "armv7-unknown-linux-gnueabihf"}
THREAD_HEADER = re.compile(r"^[* ] thread #(?P<index>\d+)(?:.*?name = '(?P<name>[^']*)')?.*$", re.MULTILINE)
FRAME_LINE = re.compile(
    r" *\*? *frame #(?P<number>\d+): (?P<pc>0x[0-9a-f]+)?(?: ?(?P<module>[^` ]*)`)? ?(?P<name>.*?)"
    r"(?: ?\((?P<arguments>|[^\s()=]+=.*)\))?(?: \+ \d+)?(?: at (?P<place>.*?))?(?: \[[a-z]+\])*"
)


def parse_frame(line):
    """The Frame of a line of LLDB's own `bt`, or of the plugin's replacement for it."""
    match = FRAME_LINE.fullmatch(line.removesuffix(" [synthetic]"))
    if match is None:
        return stacks.parse_frame(line)
    frame = stacks.make_frame(*match.group("number", "pc", "name", "arguments", "place"))
    return frame._replace(module=match["module"])


def completing(line):
    """The command that prints what Tab offers at the end of a line."""
    call = f"lldb.debugger.GetCommandInterpreter().HandleCompletion({line!r}, {len(line)}, 0, -1, found)"
    return f"script found = lldb.SBStringList(); _ = {call}; print(*sorted(list(found)[1:]), flush=True)"


def _create_target(exe, sysroot, *options):
    platform = [f'platform select remote-linux --sysroot "{sysroot}"'] if sysroot else []
    words = [*options, *([exe] if exe else [])]
    return [*platform, *([f"target create {shlex.join(map(str, words))}"] if words else [])]


def _architecture_option(core):
    """With no program to go by, LLDB 19 does not see that an ARM core is Linux's."""
    with open(core.path, "rb") as file:
        triple = TRIPLES.get(file.read(20)[18:])
    return ("--arch", triple) if triple and not core.exe else ()


class Lldb(Debugger):
    load_plugin = f'command script import "{tools.CHECKOUT / "lldb_init.py"}"'
    backtrace_all = "bt all"

    def batch(self, commands):
        # Not --batch, which drops the remaining commands as soon as the process stops on a signal.
        script = scratch.new_folder("lldb") / "commands"
        script.write_text("\n".join([*commands, "quit\n"]), encoding="utf-8")
        settings = [word for setting in SETTINGS for word in ("-O", setting)]
        source = f"command source --stop-on-error false --stop-on-continue false {script}"
        return [self.program, "--no-lldbinit", "--no-use-colors", "--source-quietly", *settings, "-o", source]

    def load_subject(self, subject, program_log):
        match subject:
            case Core():
                options = (*_architecture_option(subject), "--core", subject.path)
                commands = _create_target(subject.exe, subject.sysroot, *options)
                if subject.standin:
                    commands.append(f'target modules add "{subject.standin}"')
                    commands.append(f'target modules load --file "{subject.standin}" --slide 0')
                return commands
            case Attach():
                return [f"process attach --pid {subject.pid}"]
            case Remote():
                return [*_create_target(subject.exe, subject.sysroot), f"gdb-remote {subject.address}"]
            case Launch():
                exe, *arguments = map(str, subject.argv)
                variables = [shlex.quote(f"{name}={value}") for name, value in subject.env.items()]
                return [
                    *_create_target(exe, None),
                    *(f"settings append target.env-vars {variable}" for variable in variables),
                    *(f"process handle {name} -s false -n false -p true" for name in subject.passed_signals),
                    f"process launch -o {program_log} -e {program_log}.err -- {shlex.join(arguments)}",
                ]
        return []

    def echo(self, text):
        return f"zz-echo {text}"

    def parse_stack(self, text):
        return stacks.parse_stack(text, parse_line=parse_frame)

    def stacks(self, subject, *, after=(), **options):
        """`after` are commands to run first, such as "continue"."""
        transcript = self.transcript(subject, *after, "zz-threads", self.backtrace_all, **options)
        *_, listing, text = transcript.outputs
        stopped_tid, tids = json.loads(listing)
        threads = {
            tids[header["index"]]: stacks.parse_stack(body, header["name"], parse_frame)
            for header, body in stacks.split_threads(text, THREAD_HEADER)
        }
        assert threads, f"{self} showed no thread:\n{transcript}"
        return stacks.Stacks(threads, stopped_tid, text, transcript.program_output)
