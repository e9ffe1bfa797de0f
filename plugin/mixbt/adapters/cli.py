"""The `mixbt` shell command."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Iterable

from mixbt import __version__
from mixbt.adapters.common.faults import explain
from mixbt.commands.catalogue import COMMANDS, SUMMARY
from mixbt.commands.lines import LongLine, in_batches
from mixbt.formats import lean_import
from mixbt.model.errors import TargetError, UsageError
from mixbt.render.colours import terminal_takes_colour
from mixbt.render.text import warning

TYPE_CHECKING = False  # `mixbt --version` and `--help` need neither `typing` nor a parser.
if TYPE_CHECKING:
    from typing import NoReturn

    from mixbt.render.values import Limits

_REPORT, _NO_REPORT, _WRONG_USAGE, _INTERRUPTED = 0, 1, 2, 130
_NEEDS_DEBUGGER = "this command needs a debugger"
_EXAMPLES = """\
Examples:
  mixbt why 4700                            why process 4700 hangs
  mixbt why core                            why a program crashed
  mixbt why core --html > report.html       the same as a page, to pass on
  mixbt pid 4700 --brief                    what each thread is doing
  mixbt pid 4700 --samples 200 --running    where it spends its CPU time
  mixbt init gdb >> ~/.gdbinit              show managed frames in GDB's own bt
"""


class _Shell:
    """The context of commands that name their own target."""

    enabled = True

    @property
    def limits(self) -> Limits:
        from mixbt.render.values import Limits

        return Limits()

    @property
    def session(self) -> NoReturn:
        raise TargetError(_NEEDS_DEBUGGER)

    @property
    def colour(self) -> bool:
        return terminal_takes_colour()

    def selected_tid(self) -> NoReturn:
        raise TargetError(_NEEDS_DEBUGGER)

    def selected_frame(self) -> None:
        return None

    def address(self, expression: str) -> int:
        try:
            return int(expression, 0)
        except ValueError:
            raise UsageError(f"{expression!r} is not an address; write it as 0x1234") from None

    def warn(self, message: str) -> None:
        print(warning(message), file=sys.stderr)


def script() -> NoReturn:
    """The whole life of a `mixbt` process."""
    status = _NO_REPORT

    def exit_at_once() -> None:
        """Python would now free each object and module, which the kernel does all at once."""
        if status == _REPORT:
            os._exit(status)

    # Handlers run newest first, so this one comes after those of all that the command imports.
    atexit.register(exit_at_once)
    try:
        status = main()
    except KeyboardInterrupt:  # A second Ctrl-C has come while the first was being handled.
        status = _INTERRUPTED
    sys.exit(status)


def main() -> int:
    """Runs the command line, and returns the exit status. All output has been flushed by then."""
    # One short run: collecting cycles among its many small records would only cost time.
    gc.disable()
    lean_import.own_process()
    try:
        _write(_lines(sys.argv[1:]))
    except UsageError as error:
        print(f"mixbt: {error}", file=sys.stderr)
        return _WRONG_USAGE
    except BrokenPipeError:
        pass  # The reader, such as `head`, has all that it wants.
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        print(explain(error), file=sys.stderr)
        return _NO_REPORT
    finally:
        # The interpreter collects once more at exit, whether or not collection is on.
        gc.freeze()
    return _REPORT


def _lines(words: list[str]) -> Iterable[str | LongLine]:
    commands = {command.name.split()[1]: command for command in COMMANDS if command.shell}
    usage = f"usage: mixbt {{{','.join(commands)}}} ..."
    if not words:
        raise UsageError(f"name a command\n{usage}")
    if words[0] in ("-h", "--help"):
        listing = [f"  {name:<11}{command.summary}" for name, command in commands.items()]
        return [_EXAMPLES, usage, "", SUMMARY, "", *listing, "", "`mixbt COMMAND --help` lists its options."]
    if words[0] == "--version":
        return [f"mixbt {__version__}"]
    if words[0] not in commands:
        raise UsageError(f"there is no command {words[0]!r}\n{usage}")
    from mixbt.commands import dispatch

    return dispatch.run(commands[words[0]], words[1:], _Shell(), in_shell=True)


def _write(lines: Iterable[str | LongLine]) -> None:
    if sys.stdout is None:
        raise TargetError("cannot write the report: standard output is closed")
    for text in in_batches(lines):
        try:
            sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
            sys.stdout.buffer.flush()
        except OSError as error:
            # Python would flush, and fail, again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(error, BrokenPipeError):
                raise
            raise TargetError(f"cannot write the report: {error.strerror}") from None
