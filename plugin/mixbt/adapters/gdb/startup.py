"""All that loading the plugin does in GDB: it adds the commands, and watches for a reason to do more.

Until a runtime or an SFrame table appears, nothing else is imported and GDB's backtraces are its own.
"""

from __future__ import annotations

import re
import time

import gdb

from mixbt.adapters.common.listings import core_listing, process_file
from mixbt.adapters.gdb.host import is_core, is_local
from mixbt.adapters.gdb.output import capture_paths, path_of
from mixbt.commands.catalogue import COMMANDS, SUMMARY, Command
from mixbt.runtimes import KNOWN, NATIVE_AOT_SECTION

# Importing `typing` would double the time that loading takes.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mixbt.adapters.gdb.plugin import Plugin

_LEAST_START_SECONDS = 0.005
"""No runtime is loaded and started in less time, so a script's quick stops need not each look for one."""


class _Watcher:
    def __init__(self) -> None:
        self._plugin: Plugin | None = None
        self._stopped_before = False
        self._next_look = 0.0
        self._sizes: dict[str, str] = {}
        self.pass_signals = _PassSignals(self)
        gdb.events.new_objfile.connect(lambda event: self._check_files([event.new_objfile]))
        gdb.events.new_thread.connect(self._on_new_thread)
        gdb.events.stop.connect(self._on_stop)
        # A GDB that has this event announces a core's threads before it can list the mappings.
        self._core_event = getattr(gdb.events, "corefile_changed", None)
        if self._core_event is not None:
            self._core_event.connect(lambda _: self._check_mappings())
        self._check_files(gdb.objfiles())
        self._check_mappings()

    @property
    def plugin(self) -> Plugin:
        if self._plugin is None:
            from mixbt.adapters.gdb.plugin import Plugin

            self._plugin = Plugin(self.pass_signals)
        return self._plugin

    def settings_changed(self) -> None:
        if self._plugin is not None:
            self._plugin.apply_settings()

    def _check_files(self, objfiles: list[gdb.Objfile]) -> None:
        for objfile in objfiles:
            if objfile.owner is None and (path := path_of(objfile)):
                self._check_listing(path + "\n")
                self._check_contents(path)

    def _check_contents(self, path: str) -> None:
        from mixbt.formats.elf.file import Elf
        from mixbt.model.errors import TargetError
        from mixbt.model.log import dropped

        try:
            elf = Elf.open(path)
            if elf.section(".sframe"):
                self.plugin.expect_sframe()
            if elf.section(NATIVE_AOT_SECTION):
                self.plugin.expect(next(signs for signs in KNOWN if signs.name == "clr"))
            if path == path_of(gdb.selected_inferior().progspace):
                for signs in KNOWN:
                    if any(elf.exported(symbol) for symbol in signs.symbols):
                        self.plugin.expect(signs)
        except TargetError as error:
            # Not a file of this machine, or not ELF: GDB's business alone.
            dropped(error)
            return

    def _check_listing(self, listing: str) -> None:
        for signs in KNOWN:
            if signs.listed_in(listing):
                self.plugin.expect(signs)

    def _check_mappings(self) -> None:
        """Finds runtimes whose files GDB has not loaded: absent ones, and those that are no library."""
        if not gdb.selected_inferior().pid:
            return
        if (listing := _local_process_file("maps")) is None:
            try:
                listing = capture_paths("info proc mappings")
            except gdb.error:
                return
        self._check_listing(listing)

    def _check_core_file(self) -> None:
        """Looks for a runtime in the core file itself.

        With no program, GDB 16 takes a core for an i386 one at first, and garbles its mappings.
        """
        from mixbt.adapters.gdb.source import core_path
        from mixbt.model.errors import TargetError
        from mixbt.model.log import dropping

        with dropping(TargetError):
            self._check_listing(core_listing(core_path()))

    def _on_new_thread(self, event: gdb.NewThreadEvent) -> None:
        if event.inferior_thread.num == 1:
            self._stopped_before = False
            # A core gives no stop event.
            if is_core(event.inferior_thread.inferior) and self._core_event is None:
                self._check_mappings()
                if not path_of(event.inferior_thread.inferior.progspace):
                    self._check_core_file()

    def _on_stop(self, event: gdb.StopEvent) -> None:
        """Lists the mappings again only where they may have gained a runtime, since that can be slow."""
        is_signal = isinstance(event, gdb.SignalEvent)
        is_due = isinstance(event, gdb.BreakpointEvent) and time.monotonic() >= self._next_look
        if self._stopped_before and not is_signal and not is_due:
            return
        self._next_look = time.monotonic() + _LEAST_START_SECONDS
        sizes = dict(re.findall(r"(?m)^(VmLib|VmSize):(.*)", _local_process_file("status") or ""))
        # A runtime comes with code. Only Ark may show by a mapped file alone: a crash is worth that look.
        watched = "VmSize" if is_signal else "VmLib"
        unchanged = sizes.get(watched) == self._sizes.get(watched) and (bool(sizes) or not is_signal)
        if not self._stopped_before or not unchanged:
            self._stopped_before, self._sizes = True, sizes
            self._check_mappings()


def _local_process_file(name: str) -> str | None:
    """A file of /proc/PID, if the selected inferior is a process on this machine."""
    return process_file(gdb.selected_inferior().pid, name) if is_local() else None


class _PassSignals(gdb.Parameter):
    """When on, the signals that a runtime raises in normal work, such as SIGSEGV for a null check, are passed
    to it silently, and real faults still stop the program. Signals set with `handle` are left alone."""

    set_doc = "Set whether a managed runtime's own signals are passed silently."
    show_doc = "Show whether a managed runtime's own signals are passed silently."

    def __init__(self, watcher: _Watcher) -> None:
        super().__init__("mixbt-pass-signals", gdb.COMMAND_RUNNING, gdb.PARAM_BOOLEAN)
        self.value = True
        self._watcher = watcher

    def get_set_string(self) -> str:
        self._watcher.settings_changed()
        return ""

    def get_show_string(self, svalue: str) -> str:
        return f"Passing a managed runtime's own signals silently is {svalue}."


class _Prefix(gdb.Command):
    def __init__(self) -> None:
        self.__doc__ = SUMMARY
        super().__init__("mixbt", gdb.COMMAND_STACK, prefix=True)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        if argument:
            raise gdb.GdbError(f'Undefined mixbt command: "{argument}".  Try "help mixbt".')
        gdb.execute("help mixbt")


class _Command(gdb.Command):
    def __init__(self, command: Command, watcher: _Watcher) -> None:
        self.__doc__ = command.help
        super().__init__(command.name, gdb.COMMAND_STACK)
        self._command = command
        self._watcher = watcher

    def invoke(self, argument: str, _from_tty: bool) -> None:
        self.dont_repeat()
        self._watcher.plugin.run(self._command, argument)

    def complete(self, text: str, word: str | None) -> list[str]:
        from mixbt.commands.dispatch import option_names

        # GDB breaks words at dashes: it wants only what replaces its last piece.
        typed = text.rpartition(" ")[2]
        kept = len(typed) - len(word or "")
        if self._command.module == "print" and not typed.startswith("-"):
            return self._watcher.plugin.complete_path(text, word)
        return [name[kept:] for name in option_names(self._command) if name.startswith(typed)]


_watchers: list[_Watcher] = []


def loaded_plugin() -> Plugin:
    """The plugin, for `mixbt.current()`."""
    return _watchers[0].plugin


def load() -> None:
    if _watchers:
        return
    _watchers.append(_Watcher())
    _Prefix()
    for command in COMMANDS:
        if command.debugger:
            _Command(command, _watchers[0])
