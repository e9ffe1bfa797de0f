"""The commands that the plugin adds to LLDB. LLDB makes each from a class that it finds by name."""

import re

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.watchers import watcher_of
from mixbt.commands.catalogue import COMMANDS, SUMMARY, Command

PASS_SIGNALS = Command(
    "mixbt pass-signals",
    "",
    "Set whether a managed runtime's own signals are passed to it silently. Real faults always stop.",
    "on|off",
)
_OPTION = re.compile(r"--([a-z-]+)((?: [A-Z]+\b)*)")
_MAX_WORD = 4096
_COUNT = re.compile(r"(?:(?:-c|--count) *)?(\d+)(?: +-s *(\d+))?")


class Backtrace:
    """Takes the place of LLDB's `bt`, to which it leaves every thread that has only native frames."""

    def __init__(self, _debugger: lldb.SBDebugger, _names: object) -> None:
        """LLDB insists on these arguments."""

    def get_short_help(self) -> str:
        return (
            "Show the current thread's call stack: at most N frames with `bt N`, all threads with `bt all`."
        )

    def get_repeat_command(self, line: str) -> str:
        """As with LLDB's own, an empty line shows the next frames."""
        page = _COUNT.fullmatch(line.partition(" ")[2].strip())
        return f"bt -c {page[1]} -s {int(page[1]) + int(page[2] or 0)}" if page else ""

    def __call__(
        self,
        debugger: lldb.SBDebugger,
        line: str,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        watcher, process = watcher_of(debugger), context.GetProcess()
        thread = context.GetThread() if context.GetThread().IsValid() else process.GetSelectedThread()
        if not watcher.guarded(lambda: watcher.wants(process) and watcher.plugin.bt(thread, line, result)):
            debugger.GetCommandInterpreter().HandleCommand(f"_regexp-bt {line}", result)


class _Raw:
    command: Command

    def __init__(self, _debugger: lldb.SBDebugger, _names: object) -> None:
        self._words: list[str] = []

    def get_short_help(self) -> str:
        return self.command.summary

    def get_long_help(self) -> str:
        return self.command.help.partition("\n")[2]

    def __call__(
        self,
        debugger: lldb.SBDebugger,
        line: str,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        watcher = watcher_of(debugger)
        with host.selecting(context.GetThread()):
            watcher.guarded(lambda: watcher.plugin.run(self.command, line, result))


class _Parsed(_Raw):
    """LLDB completes only the options that it parses itself. We put the line together again."""

    def _options(self) -> dict[str, list[str]]:
        return {name: values.split() for name, values in _OPTION.findall(f"{self.command.help} --help")}

    def get_options_definition(self) -> dict[str, dict[str, object]]:
        definitions: dict[str, dict[str, object]] = {}
        letters = {"h": "help"}
        for name, values in self._options().items():
            letter = next(each for each in name + name.upper() if letters.setdefault(each, name) == name)
            definitions[name] = {"short_option": letter, "help": f"See `{self.command.name} --help`."}
            if values:
                definitions[name]["value_type"] = lldb.eArgTypeValue
        return definitions

    def get_args_definition(self) -> list[list[dict[str, object]]]:
        return [[{"arg_type": lldb.eArgTypeValue, "repeat": "star"}]]

    def option_parsing_started(self) -> None:
        self._words = []

    def set_option_value(self, _context: lldb.SBExecutionContext, name: str, value: str) -> bool:
        count = len(self._options()[name])
        words = [f"--{name}", value] if count else [f"--{name}"]
        # LLDB takes an option's second value for an argument, and those come last.
        self._words = [*self._words, *words] if count > 1 else [*words, *self._words]
        return True

    def __call__(
        self,
        debugger: lldb.SBDebugger,
        line: lldb.SBStructuredData,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        import shlex

        items = (line.GetItemAtIndex(index) for index in range(line.GetSize()))
        arguments = [item.GetStringValue(_MAX_WORD) for item in items]
        super().__call__(debugger, shlex.join([*self._words, *arguments]), context, result)


def add_commands(debugger: lldb.SBDebugger) -> None:
    host.run(debugger, f"command script add -o -c {__name__}.Backtrace bt")
    host.run(debugger, f'command container add -o -h "{SUMMARY}" mixbt')
    for number, command in enumerate(each for each in (*COMMANDS, PASS_SIGNALS) if each.debugger):
        if command.module != "print":
            # Older LLDBs refuse -p.
            kinds = [(_Parsed, "-p"), (_Raw, "")]
        else:
            # LLDB's parser would drop the quotes of `["key"]`. Only a provided frame has paths to complete.
            kinds = [(_Raw, "-C variable-path" if host.HAS_PROVIDERS else "")]
        for base, flag in kinds:
            name = f"Command{number}"
            globals()[name] = type(name, (base,), {"command": command})
            if (
                host.run(debugger, f"command script add -o {flag} -c {__name__}.{name} {command.name}")
                is not None
            ):
                break
