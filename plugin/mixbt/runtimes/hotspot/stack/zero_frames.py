"""The frames on Zero's side stack, which extend downwards from their address (cpu/zero/*_zero.hpp).

None of this is in the VM's tables. Words are labelled as the VM's own identify_word methods label them.
"""

from collections.abc import Iterator, Sequence
from struct import Struct
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.values import Literal, Slot, Value
from mixbt.runtimes.common.slots import labelled_words, word_addresses
from mixbt.runtimes.hotspot.code.code_cache import CompiledMethod
from mixbt.runtimes.hotspot.layout.platforms import NAME
from mixbt.runtimes.hotspot.stack.java_frames import (
    MONITOR,
    InterpretedFrame,
    reference_value,
)
from mixbt.runtimes.hotspot.vm import Vm

ENTRY, INTERPRETER, SHARK, FAKE_STUB = "ENTRY_FRAME", "INTERPRETER_FRAME", "SHARK_FRAME", "FAKE_STUB_FRAME"
FRAME_TYPE, CALL_WRAPPER = -1 * WORD, -2 * WORD
LAST_RELEASE_WITH_SHARK = 9

_SELF_LINK = -2 * WORD
_SHARK_HEADER = {-2 * WORD: "pc", -3 * WORD: "unextended_sp", -4 * WORD: "method", -5 * WORD: "oop_tmp"}
_SHARK_PC, _SHARK_UNEXTENDED_SP, _SHARK_METHOD, _SHARK_OOP_TMP = _SHARK_HEADER
# BytecodeInterpreter, whose middle differs between releases.
_STATE_HEAD = ("_thread", "_bcp", "_locals", "_constants", "_method")
_STATE_TAIL = (
    *("_stack", "_msg", "_result", "_result)", "_result)", "_prev_link", "_oop_temp"),
    *("_stack_base", "_stack_limit", "_monitor_base", "_self_link"),
)
_STATE_MIDDLES = {1: ("_mirror",), 2: ("_mirror", "_mdx")}
_STATE_SIZES = {WORD * (len(_STATE_HEAD) + count + len(_STATE_TAIL)) for count in _STATE_MIDDLES}
_STATE_START = Struct(f"<{len(_STATE_HEAD)}Q")
_BCP, _METHOD = (WORD * _STATE_HEAD.index(name) for name in ("_bcp", "_method"))
# Method::extra_stack_entries
_EXTRA_STACK = 1
# The signature handler follows the Method and its native function. It is an ffi_cif, whose second int counts.
_SIGNATURE_HANDLER, _ARGUMENT_COUNT = WORD, 4
_MAX_JNI_ARGUMENTS = 257

_SITES = {
    ENTRY: Site(NAME, "entry", "entry", internal=True),
    FAKE_STUB: Site(NAME, "fake stub", "fake stub", internal=True),
}


class Record(NamedTuple):
    """A frame that has been found but not yet read."""

    kind: str
    sp: int
    fp: int
    is_top: bool


def frame_kinds(release: int) -> dict[int, str]:
    kinds = (
        (ENTRY, INTERPRETER, SHARK, FAKE_STUB)
        if release <= LAST_RELEASE_WITH_SHARK
        else (ENTRY, INTERPRETER, FAKE_STUB)
    )
    return dict(enumerate(kinds, 1))


def read_frames(vm: Vm, record: Record, is_running: bool) -> Sequence[ManagedFrame]:
    """The frames that a record stands for.

    With `is_running` the thread is interpreting, so its top frame's bytecode pointer is in a register.
    """
    if record.kind == INTERPRETER:
        return [ZeroInterpretedFrame(vm, record, is_running)]
    return _shark_frames(vm, record) if record.kind == SHARK else [_BookkeepingFrame(vm, record)]


def _all_words(vm: Vm, record: Record, labels: dict[int, str], values: dict[int, Value]) -> list[Slot]:
    fp = record.fp
    labels = {**labels, fp: "next_frame", fp + FRAME_TYPE: "frame_type"}
    values = {**values, fp + FRAME_TYPE: Literal(record.kind)}
    known = (
        Slot(at, None, labels.get(at) or f"word[{(fp - at) // WORD}]", values.get(at))
        for at in word_addresses(record.sp, fp + WORD)
    )
    return labelled_words(vm.memory, record.sp, fp + WORD, known, "")


def _variable_part(record: Record, monitor_base: int, stack_base: int) -> dict[int, str]:
    """The labels of a frame's monitors and operands.

    A caller's last operands are its callee's locals, and the VM labels them so.
    """
    if not record.sp <= monitor_base <= record.fp or not record.sp <= stack_base <= monitor_base:
        raise TargetError(f"the frame at {record.fp:#x} places its monitors or operands outside itself")
    name = "stack_word" if record.is_top else "local"
    labels = {
        at: f"{name}[{index}]" for index, at in enumerate(range(stack_base - WORD, record.sp - 1, -WORD))
    }
    for index, monitor in enumerate(range(monitor_base - MONITOR, stack_base - 1, -MONITOR)):
        labels |= {monitor: f"monitor[{index}]->_lock", monitor + WORD: f"monitor[{index}]->_obj"}
    return labels


class _BookkeepingFrame(ManagedFrame):
    __slots__ = ("_record", "_vm")

    def __init__(self, vm: Vm, record: Record) -> None:
        super().__init__(_SITES[record.kind], None, record.sp, record.fp)
        self._vm, self._record = vm, record

    def slots(self) -> Sequence[Slot]:
        record, labels = self._record, {}
        if record.kind == ENTRY:
            wrapper = record.fp + CALL_WRAPPER
            labels = _variable_part(record._replace(is_top=False), wrapper, wrapper) | {
                wrapper: "call_wrapper"
            }
        return _all_words(self._vm, record, labels, {})


class ZeroInterpretedFrame(InterpretedFrame):
    __slots__ = ("_record", "_state")

    def __init__(self, vm: Vm, record: Record, is_running: bool) -> None:
        memory, fp = vm.memory, record.fp
        self._record = record
        self._state = state = memory.u64(fp + _SELF_LINK)
        if fp + FRAME_TYPE - state not in _STATE_SIZES:
            raise TargetError(f"the Zero frame at {fp:#x} does not point to its interpreter state")
        _, bcp, locals_base, _, address = memory.unpack(_STATE_START, state)
        method = vm.metadata.method(address)
        bci = None if (is_running and record.is_top) or method.is_native else method.saved_bci(bcp)
        super().__init__(vm, method, bci, locals_base, None, record.sp, fp)
        self.calls_java = not record.is_top
        if bci is None and not method.is_native:
            self.forget_place("Zero keeps a running method's place in a register, so its line is left out")

    def slots(self) -> Sequence[Slot]:
        fields = self._fields()
        labels = {at: f"{'(' * name.endswith(')')}istate->{name}" for at, name in fields.items()}
        stack_base, monitor_base = self.monitors()
        if self.method.is_native:
            labels |= self._jni_labels(stack_base)
        # The VM leaves a native method's monitor, and the words under it, unnamed.
        if not self.method.is_native or monitor_base > stack_base:
            variable = _variable_part(self._record, monitor_base, stack_base)
            labels |= {
                at: name for at, name in variable.items() if at >= stack_base or not self.method.is_native
            }
        values: dict[int, Value] = {
            root.place: root.value for root in self.roots() if isinstance(root.place, int)
        }
        values[self._state + _METHOD] = self.method_value()
        if self.bci is not None:
            values[self._state + _BCP] = Literal(f"bci {self.bci}")
        return _all_words(self.vm, self._record, labels, values)

    def monitors(self) -> tuple[int, int]:
        low, high = (self.vm.memory.u64(self._field(name)) for name in ("_stack_base", "_monitor_base"))
        return self.checked_monitors(low, high)

    def fixed_roots(self) -> Iterator[tuple[int, str]]:
        wanted = ("_mirror", "_oop_temp") if self.method.is_native else ("_mirror",)
        return ((at, name.lstrip("_")) for at, name in self._fields().items() if name in wanted)

    def _fields(self) -> dict[int, str]:
        count = (self._record.fp + FRAME_TYPE - self._state) // WORD - len(_STATE_HEAD) - len(_STATE_TAIL)
        middle = ("_mdx",) if self.vm.release == 8 else _STATE_MIDDLES[count]
        return {
            self._state + WORD * index: name
            for index, name in enumerate((*_STATE_HEAD, *middle, *_STATE_TAIL))
        }

    def _field(self, name: str) -> int:
        return self._record.fp + FRAME_TYPE - WORD * (len(_STATE_TAIL) - _STATE_TAIL.index(name))

    def _jni_labels(self, stack_base: int) -> dict[int, str]:
        """The pointers that libffi is given, and under them the handles that some of those point to."""
        memory = self.vm.memory
        handler = memory.u64(self.method.address + self.vm.structs.size("Method") + _SIGNATURE_HANDLER)
        count = memory.u32(handler + _ARGUMENT_COUNT) if handler else 0
        first = stack_base - WORD * count
        if count > _MAX_JNI_ARGUMENTS or first < self._record.sp:
            return {}
        pointers = memory.words(first, count)
        labels = {
            at: f"unboxed parameter[{index}]"
            for index, at in enumerate(pointers)
            if self._record.sp <= at < first
        }
        roles = {0: " (JNIEnv)", 1: " (mirror)" if self.method.is_static else " (this)"}
        return labels | {
            first + WORD * index: f"parameter[{index}]{roles.get(index, '')}" for index in range(count)
        }


class SharkFrame(ManagedFrame):
    """A frame of Shark, Zero's JIT in JDK 8 and 9.

    Shark cached the values of its locals in registers and in slots of its own choosing.
    """

    __slots__ = ("_record", "_vm")

    def __init__(self, vm: Vm, record: Record, site: Site) -> None:
        super().__init__(site, vm.memory.u64(record.fp + _SHARK_PC), record.sp, record.fp)
        self._vm, self._record = vm, record

    def slots(self) -> Sequence[Slot]:
        vm, record = self._vm, self._record
        fp = record.fp
        method = vm.metadata.method(vm.memory.u64(fp + _SHARK_METHOD))
        # The wrapper of a native method has no operands (shark/sharkStack.cpp).
        operands = 0 if method.is_native else method.max_stack + _EXTRA_STACK
        stack_base = vm.memory.u64(fp + _SHARK_UNEXTENDED_SP) + WORD * operands
        labels = _variable_part(record, fp + _SHARK_OOP_TMP, stack_base)
        labels |= {fp + offset: name for offset, name in _SHARK_HEADER.items()}
        values: dict[int, Value] = {fp + _SHARK_METHOD: Literal(method.name)}
        if self.site.offset:
            values[fp + _SHARK_PC] = Literal(self.site.offset.replace("_", " "))
        for at, label in labels.items():
            if label.endswith(("->_obj", "oop_tmp")):
                values[at] = reference_value(vm, vm.memory.u64(at), fp)
        return _all_words(vm, record, labels, values)


def _shark_frames(vm: Vm, record: Record) -> list[ManagedFrame]:
    """A Shark frame and those inlined into it.

    Its pc is no code address, only the key of a scope in the method's nmethod.
    """
    method = vm.metadata.method(vm.memory.u64(record.fp + _SHARK_METHOD))
    pc = vm.memory.u64(record.fp + _SHARK_PC)
    code = vm.code.blob_at(pc) if vm.code_low <= pc < vm.code_high else None
    safepoint = code.safepoint(pc) if isinstance(code, CompiledMethod) and code.method is method else None
    *inlined, own = safepoint.sites() if safepoint else [method.site("shark", None)]
    frames = [ManagedFrame(site, pc, record.sp, record.fp) for site in inlined]
    return [*frames, SharkFrame(vm, record, own._replace(kind="shark"))]
