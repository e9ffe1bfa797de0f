"""Managed frames as LLDB's modules, functions and variables."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

import lldb

from mixbt.adapters.lldb import host, trees
from mixbt.adapters.lldb.settings import Settings
from mixbt.formats.writers.symbol_file import Constant, Function, symbol_file
from mixbt.model.arch import WORD, Arch
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.values import Array, Character, Meaning, Object, String, Variable, meaning_of
from mixbt.render.frames import title
from mixbt.render.text import printable
from mixbt.render.values import Limits, format_value, read_variables

UNLOADED = 0x1000
"""An address for a function in a module that is never loaded."""

_LONG_LIMIT = 1 << 63
_TYPE_NAMES = {bool: "boolean", float: "number", int: "number", Character: "character", String: "string"}


def make_module(arch: Arch, functions: Sequence[Function], debug_frame: bytes = b"") -> lldb.SBModule:
    """LLDB maps the file at once, so it is gone again before anything could leave it behind."""
    # Importing tempfile would add a tenth to the first backtrace.
    parent = os.environ["TMPDIR"] if os.access(os.environ.get("TMPDIR", ""), os.W_OK) else "/tmp"
    folder = os.path.join(parent, f"mixbt-{os.urandom(8).hex()}")
    path = os.path.join(folder, host.OWN_MODULE)
    try:
        os.mkdir(folder, 0o700)
        with open(path, "wb") as file:
            file.write(symbol_file(arch, functions, debug_frame, overlay=True))
        spec = lldb.SBModuleSpec()
        spec.SetFileSpec(lldb.SBFileSpec(path, False))
        module = lldb.SBModule(spec)
        if not module.GetNumSymbols():
            raise TargetError("LLDB does not accept the symbols for managed frames")
    except OSError as error:
        raise TargetError(
            f"cannot write in {parent}: {error.strerror}; set TMPDIR to a writable folder"
        ) from None
    finally:
        with suppress(OSError):
            os.unlink(path)
        with suppress(OSError):
            os.rmdir(folder)
    return module


def function_for(
    frame: ManagedFrame,
    address: int,
    size: int,
    settings: Settings,
    make_values: trees.MakeValues | None = None,
) -> Function:
    """The function that stands for a frame in a symbol file.

    With `make_values`, an editor can open the variables.
    """
    folder, file = os.path.split(settings.source_file(frame.site) or "")
    return Function(
        title(frame.site),
        address,
        size,
        file or None,
        frame.site.line,
        folder,
        [constant(variable, settings.limits, make_values) for variable in read_variables(frame.arguments)],
        [
            constant(variable, settings.limits, make_values)
            for variable in read_variables(frame.local_variables)
        ],
    )


def constant(variable: Variable, limits: Limits, make_values: trees.MakeValues | None) -> Constant:
    name, value = printable(variable.name), variable.value
    if isinstance(value, int) and not isinstance(value, bool) and -_LONG_LIMIT <= value < _LONG_LIMIT:
        return Constant(name, "long", True, value.to_bytes(WORD, "little", signed=True))
    kind = value.type.name if isinstance(value, (Object, Array)) else _TYPE_NAMES.get(type(value), "value")
    if make_values and (handle := trees.handle_for(value, make_values)):
        data = handle.to_bytes(trees.HANDLE_BYTES, "little")
        return Constant(name, printable(kind), False, data, format_value(value, limits))
    # A script that takes the number finds what is false, null or zero to be 0.
    is_zero = value == Character(0) or (isinstance(value, (bool, float)) and not value)
    is_false = is_zero or meaning_of(value) in (Meaning.NULL, Meaning.FALSE)
    return Constant(name, printable(kind), False, bytes([not is_false]), format_value(value, limits))
