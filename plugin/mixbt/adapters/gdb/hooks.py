"""Runs our code before and after GDB's own commands, beside the hooks that the user has on them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Optional

import gdb

from mixbt.adapters.gdb.host import when_idle
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.quiet_commands import ask, is_ours

_COMMAND = "maintenance mixbt-hook"
_USER_COMMAND = re.compile(r'^User command "(.*)":$', re.MULTILINE)
_OUR_LINE = re.compile(rf"^ *{_COMMAND} .*\n?", re.MULTILINE)
_RESUMING = (
    *("run", "start", "continue", "signal", "jump"),
    *("step", "next", "stepi", "nexti", "finish", "until", "advance"),
)

Cleanup = Callable[[bool], None]
"""Ends what an action began. It is told whether the command succeeded."""
Action = Callable[[], Optional[Cleanup]]


class _Hook(NamedTuple):
    action: Action | None
    """None for the hook that follows the command."""
    needs_a_stop: bool = True
    runs_commands: bool = False


class Hooks(gdb.Command):
    """Used by the hooks that mixbt puts on GDB's commands."""

    def __init__(self, inferiors: Inferiors) -> None:
        super().__init__(_COMMAND, gdb.COMMAND_MAINTENANCE)
        self._inferiors = inferiors
        self._hooks: dict[str, _Hook] = {}
        self._cleanups: dict[str, Cleanup] = {}
        """By the name of the hook that began them."""
        self._after_the_wait: Callable[[], object] | None = None
        gdb.events.cont.connect(lambda _: self._on_resume())

    def before(self, command: str, action: Action, *, needs_a_stop: bool = True) -> None:
        """The action refuses the command by raising GdbError."""
        self._hooks[_hook_name("hook", command)] = _Hook(action, needs_a_stop)

    def around(
        self, command: str, action: Action, *, needs_a_stop: bool = True, runs_commands: bool = False
    ) -> None:
        """The cleanup that the action returns runs after the command, or soon after it has failed."""
        self._hooks[_hook_name("hook", command)] = _Hook(action, needs_a_stop, runs_commands)
        self._hooks[_hook_name("hookpost", command)] = _Hook(None)

    def after(self, command: str, action: Callable[[], None]) -> None:
        self._hooks[_hook_name("hookpost", command)] = _Hook(action, needs_a_stop=False)

    def after_the_wait(self, action: Callable[[], object]) -> None:
        """Call this at a stop. The action runs once, when the command that resumed the program is over."""
        for command in _RESUMING:
            self._hooks.setdefault(_hook_name("hookpost", command), _Hook(None))
        self.install()
        self._after_the_wait = action
        # At a prompt, such a command and its hooks do not wait for the stop.
        when_idle(self._end_the_wait)

    def install(self) -> None:
        """Puts our line into each hook that lacks it. GDB calls this again after every `define`."""
        self._hooks.setdefault("hookpost-define", _Hook(self.install, needs_a_stop=False))
        bodies = _user_commands()
        for name in self._hooks:
            ours, body = f"{_COMMAND} {name}\n", bodies.get(name, "")
            if ours not in body:
                theirs = _OUR_LINE.sub("", body).strip()
                # Ours is next to the command. At a stop it is first, so that theirs sees the new frames.
                ours_first = "hookpost-" in name or name == "hook-stop"
                lines = [ours.strip(), theirs] if ours_first else [theirs, ours.strip()]
                _define(name, lines)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        hook = self._hooks.get(argument)
        if hook is None or is_ours():
            return
        if hook.action is None:
            if argument.removeprefix("hookpost-") in _RESUMING:
                self._end_the_wait()
            self._clean_up(argument.replace("hookpost-", "hook-"), succeeded=True)
            return
        self.end_failed_commands()
        if hook.needs_a_stop:
            thread = gdb.selected_thread()
            if not self._inferiors.active or thread is None or not thread.is_stopped():
                return
            self._inferiors.guarded(self._inferiors.catch_up)
        cleanup = self._inferiors.guarded(hook.action)
        if cleanup is not None:
            self._cleanups[argument] = cleanup
            # GDB runs no hook after a command that fails.
            when_idle(self._abandon)

    def end_failed_commands(self) -> None:
        """Call this before a command. In a script, GDB has had no idle time since the last one failed."""
        self._abandon(nested_too=False)

    def _on_resume(self) -> None:
        self._after_the_wait = None
        self.end_failed_commands()

    def _end_the_wait(self) -> None:
        action, self._after_the_wait = self._after_the_wait, None
        if action is not None:
            self._inferiors.guarded(action)

    def _abandon(self, *, nested_too: bool = True) -> None:
        """Cleans up after commands that have failed. One that runs other commands may still be at work."""
        for name in list(self._cleanups):
            if nested_too or not self._hooks[name].runs_commands:
                self._clean_up(name, succeeded=False)

    def _clean_up(self, name: str, *, succeeded: bool) -> None:
        cleanup = self._cleanups.pop(name, None)
        if cleanup is not None:
            self._inferiors.guarded(lambda: cleanup(succeeded))


@contextmanager
def without_user_hooks(command: str) -> Iterator[None]:
    """Takes the user's lines out of a command's hooks, while we run it in the place of another."""
    names = _hook_name("hook", command), _hook_name("hookpost", command)
    theirs = {
        name: body
        for name, body in _user_commands().items()
        if name in names and _OUR_LINE.sub("", body).strip()
    }
    try:
        for name, body in theirs.items():
            _define(name, [line.strip() for line in _OUR_LINE.findall(body)])
        yield
    finally:
        for name, body in theirs.items():
            _define(name, [body.strip()])


def _user_commands() -> dict[str, str]:
    """The body of each, by its name."""
    _, *listed = _USER_COMMAND.split(ask("show user"))
    return dict(zip(listed[::2], listed[1::2]))


def _define(name: str, lines: list[str]) -> None:
    ask("\n".join(filter(None, [f"define {name}", *lines, "end"])))


def _hook_name(kind: str, command: str) -> str:
    prefix, space, name = command.rpartition(" ")
    return f"{prefix}{space}{kind}-{name}"
