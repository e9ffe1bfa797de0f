"""Proves the offsets against the process, by what does not change while it runs.

CPython's types list many of their own fields. What frames are made of is also checked at each use.
"""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.runtimes.python.vm import Vm

_TYPE_FIELDS = ("basicsize", "itemsize", "flags", "base", "dictoffset")
_CODE_FIELDS = ("argcount", "kwonlyargcount", "flags", "firstlineno", "filename", "name", "linetable")
_OLD_CODE_FIELDS = ("code", "varnames", "freevars", "cellvars")
_MAX_TID = 1 << 22
_MAX_INTERVAL = 1 << 48

Claims = Iterator[tuple[str, bool]]


def check(vm: Vm) -> None:
    """TargetError, which names the first field that is not where the table has it."""
    for claims in (_types, _code, _frames, _threads):
        for field, holds in claims(vm):
            if not holds:
                raise TargetError(f"its {field} is not where it is expected")


def is_starting(vm: Vm) -> bool:
    """Whether CPython has yet to make its types and its first thread, or has been shut down."""
    # `core_initialized` lies at one distance before the list of interpreters, until 3.13 adds a word.
    distance = {10: 24, 11: 28, 12: 28}.get(vm.minor, 36)
    return vm.memory.u32(vm.build.state + vm.offset("runtime", "interpreters") - distance) == 0


def _declared(vm: Vm, type_address: int) -> dict[str, int]:
    return {slot.name: slot.offset for slot in vm.slots(type_address)}


def _types(vm: Vm) -> Claims:
    type_type = vm.symbol("PyType_Type")
    yield "type.name", vm.memory.terminated(vm.field(type_type, "type", "name")) == b"type"
    declared = _declared(vm, type_type)
    for name in _TYPE_FIELDS:
        yield f"type.{name}", declared.get(f"__{name}__") == vm.offset("type", name)
    declared = _declared(vm, vm.memory.u64(vm.symbol("PyExc_BaseException")))
    last = declared.get("__suppress_context__", 0)
    for before, name in enumerate(("suppress_context", "cause", "context", "traceback")):
        yield f"exception.{name}", vm.offset("exception", name) == last - before * WORD
    # An instance of a subclass of `str` ends with the pointer to its characters.
    size = vm.field(vm.symbol("PyUnicode_Type"), "type", "basicsize")
    yield "str.compact_data", vm.offset("str", "compact_data") == size - WORD
    yield "str.ascii_data", vm.offset("str", "ascii_data") == size - (4 if vm.minor < 12 else 3) * WORD


def _code(vm: Vm) -> Claims:
    code_type = vm.symbol("PyCode_Type")
    declared = _declared(vm, code_type)
    for name in _CODE_FIELDS + (_OLD_CODE_FIELDS if vm.minor == 10 else ()):
        yield f"code.{name}", declared.get(f"co_{name}") == vm.offset("code", name)
    if vm.minor > 10:
        yield (
            "code.instructions",
            vm.field(code_type, "type", "basicsize") == vm.offset("code", "instructions"),
        )
        for before, name in enumerate(("variable_kinds", "variable_names"), 1):
            yield f"code.{name}", vm.offset("code", name) == declared["co_filename"] - before * WORD


def _frames(vm: Vm) -> Claims:
    frame_type = vm.symbol("PyFrame_Type")
    size = vm.field(frame_type, "type", "basicsize")
    if vm.minor == 10:
        declared = _declared(vm, frame_type)
        yield "frame.variables", vm.offset("frame", "variables") == size - WORD
        for name, neighbour, distance in (
            ("previous", "f_back", 0),
            ("code", "f_back", WORD),
            ("namespace", "f_globals", WORD),
            ("depth", "f_trace_lines", -4),
            ("lasti", "f_trace_lines", 12),
        ):
            yield f"frame.{name}", vm.offset("frame", name) - distance == declared.get(neighbour)
    elif vm.minor < 13:
        # A frame object has room for a frame after six words of its own.
        variables = vm.offset("frame", "variables")
        yield "frame.variables", variables == size - 6 * WORD
        yield "frame.owner", vm.offset("frame", "owner") == variables - (3 if vm.minor == 11 else 2)


def _threads(vm: Vm) -> Claims:
    for structure in ("runtime", "interpreter", "thread", "cframe"):
        for name, offset in vm.build.offsets.get(structure, {}).items():
            yield f"{structure}.{name}", offset % WORD == 0
    interpreters = list(vm.interpreters())
    main = vm.memory.u64(vm.build.state + vm.offset("runtime", "interpreters") + WORD)
    yield "runtime.interpreters", interpreters[-1:] == [main]
    states = list(vm.thread_states(main))
    yield "interpreter.threads", bool(states) and vm.field(states[0], "thread", "interp") == main
    # One state may be half linked in or out.
    newer = vm.field(states[0], "thread", "prev")
    yield "interpreter.threads", not newer or not vm.field(newer, "thread", "prev")
    oldest = states[-1]
    handle = vm.field(oldest, "thread", "pthread")
    yield "thread.pthread", handle > _MAX_TID and handle % WORD == 0
    if vm.has("thread", "tid"):
        yield "thread.tid", 0 < vm.field(oldest, "thread", "tid") <= _MAX_TID
    gil = vm.gil(main)
    is_gil = 0 < vm.field(gil, "gil", "interval") < _MAX_INTERVAL and vm.u32(gil, "gil", "locked") <= 1
    yield "GIL", is_gil and vm.field(gil, "gil", "last_holder") % WORD == 0
