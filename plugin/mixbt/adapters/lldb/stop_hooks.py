"""The plugin's stop hook, which also runs those of the user.

LLDB runs every hook at every stop, prints a heading for each, and stays stopped if any one wants to. So a
runtime's signal could not pass beside a second hook. Once the plugin needs a hook, it takes the user's out of
LLDB, runs them at the stops that are meant for the user, and answers `target stop-hook` commands itself.
"""

from __future__ import annotations

import copy
import os
import re
import shlex
from collections.abc import Callable
from typing import Any

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.overrides import answer
from mixbt.adapters.lldb.release import lldb_release

OWN_CLASS = "mixbt.adapters.lldb.startup.StopHook"

_LISTED = re.compile(r"^Hook: (\d+)\n( *)State: (\w+)\n((?: .*\n?)*)", re.MULTILINE)
_LONG_NAMES = {
    "--one-liner": "-o",
    "--script-class": "-P",
    "--structured-data-key": "-k",
    "--structured-data-value": "-v",
    "--shlib": "-s",
    "--name": "-n",
    "--file": "-f",
    "--start-line": "-l",
    "--end-line": "-e",
    "--thread-index": "-x",
    "--thread-id": "-t",
    "--thread-name": "-T",
}
_FIRST_WHERE_ANY_HOOK_STOPS = 21
"""Before that release, a hook that continues overrules the others."""
_RESUMED = (lldb.eReturnStatusSuccessContinuingNoResult, lldb.eReturnStatusSuccessContinuingResult)


class Options:
    """The options of one `target stop-hook add`. LLDB's listing leaves some of them out."""

    def __init__(self, words: list[str]) -> None:
        self._pairs: list[tuple[str, str]] = []
        rest = iter(words)
        for word in rest:
            name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
            name = next((short for long, short in _LONG_NAMES.items() if long.startswith(name)), name)
            self._pairs.append((name, value or next(rest, "")))

    def all(self, name: str) -> list[str]:
        return [value for each, value in self._pairs if each == name]

    @property
    def actions(self) -> list[str]:
        """The commands, or the class. There are none if LLDB is going to ask for the commands."""
        return [each.strip() for each in self.all("-P") or self.all("-o")]

    def match(self, frame: lldb.SBFrame) -> bool:
        """As in LLDB, a module or a function that is not known passes."""
        thread, line = frame.GetThread(), frame.GetLineEntry().GetLine()
        module, function = frame.GetModule().GetFileSpec().GetFilename(), frame.GetFunctionName()
        source = frame.GetLineEntry() if frame.IsInlined() else frame.GetCompileUnit()
        tests: dict[str, Callable[[str], bool]] = {
            "-s": lambda value: module in (None, host.OWN_MODULE, os.path.basename(value)),
            "-n": lambda value: function in (None, value) or frame.GetSymbol().GetMangledName() == value,
            "-f": lambda value: source.GetFileSpec().GetFilename() == os.path.basename(value),
            "-l": lambda value: line >= int(value, 0),
            "-e": lambda value: line <= int(value, 0),
            "-x": lambda value: thread.GetIndexID() == int(value, 0),
            "-t": lambda value: thread.GetThreadID() == int(value, 0),
            "-T": lambda value: thread.GetName() == value,
        }
        return all(tests[name](value) for name, value in self._pairs if name in tests)


class UsersHook:
    """One that has been taken out of LLDB."""

    def __init__(self, state: str, details: str) -> None:
        """From LLDB's listing."""
        self.enabled = state == "enabled"
        self.details = details
        self.continues = "  AutoContinue on" in details
        self.options = Options([])
        script = re.search(r"^  Class: *(\S+)", details, re.MULTILINE)
        commands = details.partition("  Commands:")[2].splitlines()[1:]
        self.actions = [script[1]] if script else [each.strip() for each in commands]
        self._is_script = script is not None
        self._instance: Any = None

    @property
    def needs_options(self) -> bool:
        return re.search(r"^  (Specifier|Thread|Args):", self.details, re.MULTILINE) is not None

    def run(self, context: lldb.SBExecutionContext, stream: lldb.SBStream, names: dict[str, Any]) -> bool:
        """Returns whether it wants the process to stay stopped."""
        run = (
            self._run_script(context, stream, names)
            if self._is_script
            else self._run_commands(context, stream)
        )
        return run and not self.continues

    def _run_commands(self, context: lldb.SBExecutionContext, stream: lldb.SBStream) -> bool:
        interpreter = context.GetTarget().GetDebugger().GetCommandInterpreter()
        for command in self.actions:
            result = lldb.SBCommandReturnObject()
            interpreter.ResolveCommand(command, result)
            if (result.GetOutput() or "").strip() == "process continue":
                return False
            interpreter.HandleCommand(command, context, result)
            stream.Print((result.GetOutput() or "") + (result.GetError() or ""))
            if not result.Succeeded() or result.GetStatus() in _RESUMED:
                break
        return True

    def _run_script(
        self, context: lldb.SBExecutionContext, stream: lldb.SBStream, names: dict[str, Any]
    ) -> bool:
        import json
        import sys
        import traceback
        from functools import reduce

        try:
            if self._instance is None:
                first, *rest = self.actions[0].split(".")
                kind: Any = reduce(getattr, rest, names.get(first) or sys.modules[first])
                arguments = lldb.SBStructuredData()
                values = map(_typed, self.options.all("-v"))
                arguments.SetFromJSON(json.dumps(dict(zip(self.options.all("-k"), values))))
                self._instance = kind(context.GetTarget(), arguments, names)
            return self._instance.handle_stop(context, stream) is not False
        except Exception:
            # The user's own bug, shown as LLDB shows it.
            stream.Print(traceback.format_exc())
            return True


class StopHooks:
    """The stop hooks of one target. It is used only while that target is the selected one."""

    def __init__(self, debugger: lldb.SBDebugger, inherited: StopHooks | None = None) -> None:
        self._debugger = debugger
        self._hooks: dict[int, UsersHook] = (
            {number: copy.copy(each) for number, each in inherited._hooks.items()} if inherited else {}
        )
        self._last_number: int = inherited._last_number if inherited else 0
        self.left_to_lldb: list[int] = []
        """The numbers of the hooks whose options are not known."""

    def take_over(self, additions: list[list[str]]) -> None:
        """Leaves the plugin's hook alone in LLDB. `additions` has the arguments of each `add` so far."""
        known = [Options(words) for words in additions]
        has_own = False
        self.left_to_lldb = []
        for number, indent, state, details in _LISTED.findall(self._run("list")):
            hook = UsersHook(state, re.sub(rf"(?m)^{indent}", "  ", details))
            if hook.actions == [OWN_CLASS]:
                has_own = True
                continue
            fitting = [each for each in known if each.actions == hook.actions]
            if hook.needs_options and not fitting:
                self.left_to_lldb.append(int(number))
                continue
            if hook.needs_options:
                hook.options = fitting[0]
            if fitting:
                known.remove(fitting[0])
            self._run(f"delete {number}")
            self._last_number = self._last_number + 1 if has_own else max(self._last_number + 1, int(number))
            self._hooks[self._last_number] = hook
        if not has_own:
            self._run(f"add -P {OWN_CLASS}")

    def run(self, context: lldb.SBExecutionContext, stream: lldb.SBStream, names: dict[str, Any]) -> bool:
        """Runs the hooks for one thread. Returns whether the process is to stay stopped."""
        enabled = {number: hook for number, hook in self._hooks.items() if hook.enabled}
        votes = []
        must_continue = False
        for number, hook in enabled.items():
            if hook.options.match(context.GetThread().GetFrameAtIndex(0)):
                if len(enabled if host.HAS_PROVIDERS else self._hooks) > 1:
                    title = f" ({hook.actions[0]})" if len(hook.actions) == 1 else ""
                    stream.Print(f"\n- Hook {number}{title}\n")
                votes.append(hook.run(context, stream, names))
                must_continue |= hook.continues and lldb_release() < _FIRST_WHERE_ANY_HOOK_STOPS
        return not must_continue and (not votes or any(votes))

    def command(self, verb: str, words: list[str]) -> bool:
        """Carries out `target stop-hook VERB`. Returns False if it is left to LLDB."""
        if verb == "add":
            return self._add(words)
        if verb == "list":
            answer(self._debugger, self._listing())
            return True
        # LLDB has this as part of the names of two of the commands.
        words = [word for word in words if word != "[<id>]"]
        for word in words or map(str, [*self._hooks, *self.left_to_lldb]):
            number = int(word) if word.isdecimal() else None
            if number in self._hooks and verb == "delete":
                del self._hooks[number]
            elif number in self._hooks:
                self._hooks[number].enabled = verb == "enable"
            elif number in self.left_to_lldb:
                self._run(f"{verb} {number}")
            else:
                problem = "invalid" if number is None else "unknown"
                answer(self._debugger, error=f'error: {problem} stop hook id: "{word}".\n')
                break
        return True

    def _add(self, words: list[str]) -> bool:
        if not Options(words).actions or not self._run(f"add {shlex.join(words)}"):
            return False
        self.take_over([words])
        answer(self._debugger, f"Stop hook #{self._last_number} added.\n")
        return True

    def _listing(self) -> str:
        blocks = [
            each[0] for each in _LISTED.finditer(self._run("list")) if int(each[1]) in self.left_to_lldb
        ]
        for number, hook in self._hooks.items():
            blocks.append(
                f"Hook: {number}\n  State: {'enabled' if hook.enabled else 'disabled'}\n{hook.details}"
            )
        return "\n".join(blocks) or "No stop hooks.\n"

    def _run(self, arguments: str) -> str:
        return host.run(self._debugger, f"target stop-hook {arguments}") or ""


def _typed(value: str) -> object:
    """The value of a `-v`, as LLDB passes it to a class."""
    return int(value) if re.fullmatch(r"-?\d+", value) else {"true": True, "false": False}.get(value, value)
