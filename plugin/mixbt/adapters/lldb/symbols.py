"""Managed frames as LLDB's modules, functions and variables."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

import lldb

from mixbt.adapters.lldb import host, trees
from mixbt.adapters.lldb.settings import Settings
from mixbt.formats.writers.symbol_file import Constant, Function, Outline, symbol_file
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
    values: Values | None = None,
    fields: int = 0,
) -> Function:
    """The function that stands for a frame in a symbol file.

    With `values`, an editor can open the variables. It completes their paths through so many `fields`.
    """
    arguments = read_variables(frame.arguments)
    variables = [*arguments, *read_variables(frame.local_variables)]
    shapes: list[Outline] = [{}] * len(variables)
    if fields:
        from mixbt.adapters.lldb.outlines import outlines

        shapes = outlines(variables, fields)
    constants = [_constant(each, settings.limits, values, shape) for each, shape in zip(variables, shapes)]
    folder, file = os.path.split(settings.source_file(frame.site) or "")
    count = len(arguments)
    site = frame.site
    return Function(
        title(site), address, size, file or None, site.line, folder, constants[:count], constants[count:]
    )


class Values:
    """Makes variables that belong to no frame, and keeps alive the modules that they come from."""

    def __init__(self, target: lldb.SBTarget, arch: Arch, limits: Limits) -> None:
        self._target = target
        self._arch = arch
        self._limits = limits
        self._modules: list[lldb.SBModule] = []

    def make(self, variables: Sequence[Variable]) -> lldb.SBValueList:
        return self._declare([_constant(each, self._limits, self, {}) for each in variables])

    def one(self, variable: Variable) -> lldb.SBValue:
        return self.make([variable]).GetValueAtIndex(0)

    def for_completion(self, outlines: Outline) -> lldb.SBValueList:
        """Variables that have nothing but the names of their fields."""
        return self._declare(
            [Constant(name, "value", False, b"\0", None, each) for name, each in outlines.items()]
        )

    def _declare(self, constants: Sequence[Constant]) -> lldb.SBValueList:
        function = Function("values", UNLOADED, 1, host.OWN_MODULE, variables=constants)
        self._modules.append(make_module(self._arch, [function]))
        return variables_at(self._target, self._modules[-1].ResolveFileAddress(UNLOADED))


def variables_at(target: lldb.SBTarget, function: lldb.SBAddress) -> lldb.SBValueList:
    return function.GetBlock().GetVariables(target, True, True, False)


def _constant(variable: Variable, limits: Limits, values: Values | None, outline: Outline) -> Constant:
    name, value = printable(variable.name), variable.value
    if isinstance(value, int) and not isinstance(value, bool) and -_LONG_LIMIT <= value < _LONG_LIMIT:
        return Constant(name, "long", True, value.to_bytes(WORD, "little", signed=True))
    kind = value.type.name if isinstance(value, (Object, Array)) else _TYPE_NAMES.get(type(value), "value")
    text = format_value(value, limits)
    if values and (handle := trees.handle_for(value, text, values.make)):
        data = handle.to_bytes(trees.HANDLE_BYTES, "little")
        return Constant(
            name, printable(kind), False, data, trees.union_name(handle) if outline else text, outline
        )
    # A script that takes the number finds what is false, null or zero to be 0.
    is_zero = value == Character(0) or (isinstance(value, (bool, float)) and not value)
    is_false = is_zero or meaning_of(value) in (Meaning.NULL, Meaning.FALSE)
    return Constant(name, printable(kind), False, bytes([not is_false]), text)
