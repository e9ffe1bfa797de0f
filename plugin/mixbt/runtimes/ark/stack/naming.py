"""Turns the records of a chain into named frames."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.formats.ark.abc import display_name
from mixbt.formats.ark.bytecode import instructions
from mixbt.formats.ark.stack_maps import BYTECODE_OFFSET, FUNCTION, INLINED_METHOD
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import STUB, MachineFrame, Site
from mixbt.model.log import dropping
from mixbt.runtimes.ark.code.functions import Function
from mixbt.runtimes.ark.code.scripts import RUNTIME, JsMethod
from mixbt.runtimes.ark.heap.objects import is_pointer
from mixbt.runtimes.ark.layout import frame_types as types
from mixbt.runtimes.ark.layout.frame_types import IMPLICIT_ARGUMENTS, Numbering, Role
from mixbt.runtimes.ark.stack.chain import Record, arguments_below, records
from mixbt.runtimes.ark.stack.frames import ArkFrame, CompiledFrame, InterpretedFrame
from mixbt.runtimes.ark.stack.words import Activation
from mixbt.runtimes.ark.vm import Vm
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.common.slots import MAX_FRAME_WORDS, word_at

INLINED = "inlined"
INTERPRETED = "interpreted"
UNKNOWN = "unknown"
"""The VM's own name for a function that it cannot tell."""

_BUILTIN_STUB = "BuiltinStub_"

_RUNNING = "no line: the frame is running, and the interpreter stores its position only at calls"
_NO_CALL_SITE = "the line and any inlined functions are left out: no stack map describes this instruction"
_OLD_INLINING = (
    "no lines: before 6.0, Ark does not record where inlined calls were made; "
    "compile with --compiler-opt-inlining=false"
)
_NO_BASELINE_PLACE = "no line: the baseline code's position is not on record"
_NOT_IN_METHOD = "no line: the frame's stored position is not in its function"
_NO_BYTECODE = "no line or arguments: the compiled frame's function does not lead to its bytecode"
_UNTYPED_BUILTIN = (
    "a builtin may be left out: an Ark frame holds a native function, but has no builtin's type"
)
_MAX_SHARERS_NAMED = 8


class Start(NamedTuple):
    """Where a walk enters a chain."""

    numbering: Numbering
    fp: int
    machine: MachineFrame | None = None
    """The frame of generated code that `fp` belongs to, if it is known."""


def stub_site(name: str) -> Site:
    """The site of a stub.

    Some builtins are compiled into stubs, and leave no frame that holds their function.
    """
    if name.startswith(_BUILTIN_STUB):
        return Site(RUNTIME, "builtin", name.removeprefix(_BUILTIN_STUB))
    return Site(RUNTIME, STUB, name)


def symbol_site(symbol: str) -> Site:
    """The site that an AOT function's symbol names.

    It has the form `<name>@<file>@<method id>@<abc>`, and the name may hold an `@` too.
    """
    name, *place = symbol.rsplit("@", 3)
    return Site(RUNTIME, "aot", display_name(name), place[0] if place else None)


def named_frames(vm: Vm, start: Start) -> Iterator[ArkFrame]:
    """The frames of a chain, innermost first, with the internal ones.

    A record gives its inlined frames, then its own.
    """
    numbering, fp, machine = start
    sp = machine.sp if machine else None
    baseline_pc = 0
    newer = None
    for record in records(vm.target, numbering, fp, machine.pc if machine else 0):
        kind = record.type
        activation = Activation(vm, numbering, record, sp, None)
        if newer is types.BASELINE_BUILTIN:
            baseline_pc = record.pc
        if kind.role is Role.COMPILED:
            yield from _compiled(activation, record.pc, bool(machine and machine.interrupted))
        else:
            if record.pc:
                activation.code = vm.code.at(record.pc, interrupted=bool(machine and machine.interrupted))
            if kind.role is Role.INTERPRETED:
                is_running = newer is None and (kind.on_side_stack or bool(machine and machine.interrupted))
                yield _interpreted(activation, baseline_pc, record.pc, machine, is_running=is_running)
                baseline_pc = 0
            else:
                yield _other(activation, record)
        sp = activation.caller_sp()
        newer, machine = kind, None


def _internal(activation: Activation, pc: int | None, name: str | None = None) -> ArkFrame:
    return ArkFrame(Site(RUNTIME, activation.type.name, name or "", internal=True), pc, activation)


def _builtin(activation: Activation, pc: int | None, function: int) -> ArkFrame:
    return ArkFrame(Site(RUNTIME, "builtin", activation.vm.functions.builtin_name(function)), pc, activation)


def _other(activation: Activation, record: Record) -> ArkFrame:
    pc, symbol = record.pc or None, activation.code and activation.code.symbol
    if record.type.role is Role.STUB and symbol:
        return ArkFrame(stub_site(symbol), pc, activation)
    if record.type.role is not Role.BUILTIN:
        if _has_builtin_shape(activation):
            activation.vm.target.report(_UNTYPED_BUILTIN)
        return _internal(activation, pc, symbol)
    function = 0
    with dropping(TargetError):
        in_vector = record.type.function is None
        function = (
            activation.vm.memory.u64(activation.argument_vector()[0])
            if in_vector
            else activation.word(FUNCTION)
        )
    return _builtin(activation, pc, function)


def _has_builtin_shape(activation: Activation) -> bool:
    """Whether a frame of the VM's own holds a native function and its arguments just as a builtin's does."""
    vm, fp, kind = activation.vm, activation.fp, activation.type
    if kind.on_side_stack or kind.role is Role.ENTRY or kind is types.STACK_OVERFLOW:
        return False
    vectors = [arguments_below(vm.target, fp)] if vm.memory.readable(fp + types.ARGV_COUNT) else []
    offsets = types.BUILTIN.offsets
    if is_pointer(word_at(vm.memory, fp + offsets["thread"]) or 0):
        vectors.append((fp + offsets[FUNCTION], word_at(vm.memory, fp + offsets["argc"]) or 0))
    for start, count in vectors:
        function = word_at(vm.memory, start) if len(IMPLICIT_ARGUMENTS) <= count <= MAX_FRAME_WORDS else None
        with dropping(TargetError):
            if function and vm.heap.recognise(function) and vm.functions.is_native(function):
                return True
    return False


def _interpreted(
    activation: Activation,
    baseline_pc: int,
    machine_pc: int,
    machine: MachineFrame | None,
    *,
    is_running: bool,
) -> ArkFrame:
    vm = activation.vm
    word, pc = activation.word(FUNCTION), activation.pointer("bytecode pc")
    function = vm.functions.resolve(word)
    if function is None:
        if pc == 0 and not is_pointer(word):
            return _internal(activation, None)
        function = _by_bytecode(activation, word, pc)
    if function is None:
        if vm.functions.is_native(word) or (pc == 0 and activation.type.on_side_stack):
            return _builtin(activation, None, word)
        return _unresolved(activation, INTERPRETED, word, pc)
    method, kind = function.method, INTERPRETED
    offset: int | None = pc - method.start
    uncertain = None
    if baseline_pc or pc == types.IN_BASELINE_CODE:
        kind, pc = "baseline", baseline_pc or machine_pc
        offset = vm.code.baseline_offset(word, method, pc)
        uncertain = _NO_BASELINE_PLACE if offset is None else None
    elif machine is not None and (live := _live_pc(vm, method, machine)):
        pc, offset = live, live - method.start
    elif is_running:
        offset, uncertain = None, _RUNNING
    elif not 0 <= pc - method.start < method.size:
        offset, uncertain = None, _NOT_IN_METHOD
    return InterpretedFrame(_site(method, kind, offset, uncertain), pc or None, activation, function, offset)


def _site(method: JsMethod, kind: str, offset: int | None, uncertain: str | None) -> Site:
    site = method.site(kind, offset)
    return site if uncertain is None else site._replace(uncertain=uncertain)


@on_error(None)
def _live_pc(vm: Vm, method: JsMethod, machine: MachineFrame) -> int | None:
    """The bytecode address in the interpreter's register, if it is an instruction of the method.

    The frame's own copy is stored only at calls, and handlers also borrow the register for other uses.
    """
    arch = vm.target.arch
    pc = machine.registers.get(arch.register(types.BYTECODE_PC_REGISTERS[arch]), 0)
    if 0 <= pc - method.start < method.size:
        return next((pc for offset, _ in instructions(method.bytecode) if offset == pc - method.start), None)
    return None


@on_error(None)
def _by_bytecode(activation: Activation, word: int, pc: int) -> Function | None:
    """The route that needs no heap layout."""
    vm = activation.vm
    methods = vm.scripts.methods_containing(pc)
    if len(methods) != 1:
        return None
    method = methods[0]
    if not method.name or method.script in vm.functions.mismatched:
        return None
    # Older compilers leave out the implicit arguments that a function does not use.
    has_all = vm.memory.u64(activation.fp + method.item.register_count * WORD) == word
    if vm.functions.layout is None:
        vm.target.report("Ark's functions fit no known layout, so some names and arguments are left out")
    return Function(method, IMPLICIT_ARGUMENTS if has_all else None)


def _unresolved(activation: Activation, kind: str, word: int, pc: int) -> ArkFrame:
    vm = activation.vm
    name = vm.heap.function_name(word)
    if kind == INTERPRETED:
        vm.scripts.report_missing(pc)
    if name is None and not vm.scripts.in_bytecode_file(pc) and kind != INLINED:
        vm.target.report(
            "some JS frames have no name: their functions fit no known Ark release, "
            "and no .abc image holds their code; the frames may be damaged"
        )
    symbol = activation.code.symbol if activation.code and kind == "aot" else None
    name = name or (symbol_site(symbol).function if symbol else UNKNOWN)
    uncertain = None
    if kind != INLINED:
        uncertain = _sharers(vm, pc) if kind == INTERPRETED else _NO_BYTECODE
    return ArkFrame(Site(RUNTIME, kind, name, uncertain=uncertain), pc or None, activation)


def _sharers(vm: Vm, pc: int) -> str | None:
    """A note that names the methods of which any may be running this bytecode."""
    with dropping(TargetError):
        methods = vm.scripts.methods_containing(pc)
        if len(methods) > 1:
            names = ", ".join(method.name for method in methods[:_MAX_SHARERS_NAMED])
            more = ", ..." if len(methods) > _MAX_SHARERS_NAMED else ""
            return f"no place: {len(methods)} methods share this bytecode ({names}{more})"
    return None


def _compiled(activation: Activation, pc: int, interrupted: bool) -> Iterator[ArkFrame]:
    vm = activation.vm
    word = activation.word(FUNCTION)
    function = vm.functions.resolve(word)
    code = activation.code = vm.code.of_function(
        word, function and function.method, pc, interrupted=interrupted
    )
    if code and code.kind == "aot" and function and function.method.item.offset != code.function.method_id:
        # In a prologue the slot still holds what an earlier frame left there.
        word, function = 0, None
    if code and code.kind != STUB:
        kind = code.kind
    else:
        kind = "compiled" if activation.type in (types.OPTIMIZED_JS, types.OPTIMIZED_FAST_CALL) else "jit"
    levels = code.call_site.levels if code and code.call_site else [{}]
    for depth in range(len(levels) - 1, 0, -1):
        yield _inlinee(activation, pc, depth, function)
    if function is None:
        yield _unresolved(activation, kind, word, pc)
        return
    yield _compiled_frame(activation, pc, kind, function, 0)


def _inlinee(activation: Activation, pc: int, depth: int, outer: Function | None) -> ArkFrame:
    with dropping(TargetError):
        function = activation.vm.functions.resolve(activation.deopt_value(depth, FUNCTION) or 0)
        if function is None and outer and (method_id := activation.deopt_value(depth, INLINED_METHOD)):
            function = Function(outer.method.script.method(method_id), None)
        if function is not None:
            return _compiled_frame(activation, pc, INLINED, function, depth)
    return _unresolved(activation, INLINED, 0, pc)


def _compiled_frame(activation: Activation, pc: int, kind: str, function: Function, depth: int) -> ArkFrame:
    offset = activation.deopt_value(depth, BYTECODE_OFFSET)
    call_site = activation.code and activation.code.call_site
    uncertain = None
    if call_site and not call_site.has_own_offset:
        # One note, under the outer function, serves its inlinees too.
        offset, uncertain = None, None if depth else _OLD_INLINING
    elif offset is None or offset >= function.method.size:
        offset, uncertain = None, _NO_CALL_SITE
    site = _site(function.method, kind, offset, uncertain)
    frame = CompiledFrame(site, pc or None, activation, function, offset)
    frame.depth = depth
    return frame
