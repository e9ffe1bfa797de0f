"""From a function object to its method in an `.abc` image."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.lookup.index import Lookup
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.log import dropped, dropping
from mixbt.process.target import Target
from mixbt.runtimes.ark.code.scripts import JsMethod, Script, Scripts
from mixbt.runtimes.ark.heap.objects import DATA, LENGTH, Heap, is_pointer
from mixbt.runtimes.ark.layout.releases import (
    FUNCTION_CODE_ENTRY,
    FUNCTION_METHOD,
    METHOD_CONSTANT_POOL,
    METHOD_LAYOUTS,
    MethodLayout,
)
from mixbt.runtimes.common.caches import per_stop

# method.h: the call field and the literal info.
_HAS_THIS, _HAS_NEW_TARGET, _HAS_EXTRA, _HAS_FUNCTION = 1, 2, 4, 8
_REGISTERS_SHIFT, _DECLARED_SHIFT, _COUNT_MASK = 4, 32, (1 << 28) - 1
_IS_NATIVE = 1 << 60
_METHOD_ID_SHIFT, _METHOD_ID_MASK = 16, (1 << 32) - 1
_CHECKSUM = slice(8, 12)
_PANDA_FILE_SIZE = 256


class Function(NamedTuple):
    method: JsMethod
    implicit: tuple[str, ...] | None
    """Which of the function, new.target and `this` precede its arguments; None if unknown."""
    has_extra: bool = False
    """Whether surplus arguments are kept."""


class Functions:
    def __init__(self, target: Target, lookup: Lookup, heap: Heap, scripts: Scripts) -> None:
        self.layout: MethodLayout | None = None
        """Set by the first function that passes the self-check."""
        self.mismatched: set[Script] = set()
        """Images, read from a file, that are not what the VM loaded."""
        self._target = target
        self._lookup = lookup
        self._memory = target.memory
        self._heap = heap
        self._scripts = scripts
        heap.name_in_bytecode = self._name
        heap.is_native = lambda function: self.layout is not None and self.is_native(function)

    @per_stop
    def resolve(self, function: int) -> Function | None:
        """A JS function's method, if its bytecode pointer and counts of registers are those in the image."""
        return self._resolve(function) if is_pointer(function) else None

    def is_native(self, function: int) -> bool:
        layout = self._layout_of(function)
        if layout is None:
            return False
        return bool(
            self._memory.u64(self._memory.u64(function + FUNCTION_METHOD) + layout.call_field) & _IS_NATIVE
        )

    @per_stop
    def builtin_name(self, function: int) -> str:
        return self._heap.function_name(function) or self._native_name(function)

    def _name(self, function: int) -> str | None:
        found = self.resolve(function)
        return found.method.name if found else None

    def _layout_of(self, function: int) -> MethodLayout | None:
        if self._heap.recognise(function) and self._heap.release:
            return self._heap.release.method
        return self.layout if self._heap.release is None and is_pointer(function) else None

    def _native_name(self, function: int) -> str:
        with dropping(TargetError):
            if layout := self._layout_of(function):
                method = self._memory.u64(function + FUNCTION_METHOD)
                for place in (method + layout.code, function + FUNCTION_CODE_ENTRY):
                    address = self._memory.pointer(place) & self._target.arch.code_address_mask
                    symbol = self._lookup.symbol(address)
                    name = (
                        symbol and symbol.start == address and self._lookup.native_sites(address)[-1].function
                    )
                    if name:
                        return name.partition("(")[0].rpartition("::")[2]
        return "native function"

    def _resolve(self, function: int) -> Function | None:
        self._heap.recognise(function)
        for layout in (self.layout,) if self.layout else METHOD_LAYOUTS:
            with dropping(TargetError):
                if found := self._checked(self._memory.u64(function + FUNCTION_METHOD), layout):
                    self.layout = layout
                    return found
        return None

    def _checked(self, method: int, layout: MethodLayout) -> Function | None:
        word, pointer = self._memory.u64, self._memory.pointer
        call_field, pool = word(method + layout.call_field), word(method + METHOD_CONSTANT_POOL)
        if call_field & _IS_NATIVE or not is_pointer(pool):
            return None
        js_panda_file = pointer(pool + DATA + (self._memory.u32(pool + LENGTH) - 1) * WORD)
        script = self._scripts.at(pointer(pointer(js_panda_file + layout.panda_file)))
        if not self._is_what_was_loaded(script, js_panda_file):
            return None
        literal_info = word(method + layout.code + 2 * self._memory.pointer_size)
        found = script.method(literal_info >> _METHOD_ID_SHIFT & _METHOD_ID_MASK)
        if found.start != pointer(method + layout.code):
            return None
        flags = (("function", _HAS_FUNCTION), ("new.target", _HAS_NEW_TARGET), ("this", _HAS_THIS))
        implicit = tuple(name for name, flag in flags if call_field & flag)
        registers, declared = (
            call_field >> shift & _COUNT_MASK for shift in (_REGISTERS_SHIFT, _DECLARED_SHIFT)
        )
        if (registers, declared + len(implicit)) != (found.item.register_count, found.item.argument_count):
            return None
        return Function(found, implicit, bool(call_field & _HAS_EXTRA))

    def _is_what_was_loaded(self, script: Script, js_panda_file: int) -> bool:
        """Whether a local file is the one that the VM loaded, by the checksum that the VM keeps."""
        try:
            self._target.source.read(script.base, _CHECKSUM.stop)
        except UnreadableMemoryError as error:
            dropped(error)
            checksum = self._memory.read(script.base, _CHECKSUM.stop)[_CHECKSUM]
            if self._heap.release and checksum not in self._memory.read(js_panda_file, _PANDA_FILE_SIZE):
                self.mismatched.add(script)
                self._target.report(
                    f"the local copy of {script.path} is not the file that the target loaded (its checksum "
                    "differs), so JS frames lack their places; put the target's copy under the sysroot"
                )
        return script not in self.mismatched
