"""The words of a frame. Those that are roots follow the GCIterate methods of ets_runtime's frames.cpp."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.formats.ark.stack_maps import value_label
from mixbt.model.arch import WORD, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.rules import Location
from mixbt.model.values import Literal, Slot
from mixbt.runtimes.ark.code.compiled import Compiled
from mixbt.runtimes.ark.heap.objects import HOLE
from mixbt.runtimes.ark.layout import frame_types as types
from mixbt.runtimes.ark.layout.frame_types import FUNCTION, IMPLICIT_ARGUMENTS, Numbering, Role
from mixbt.runtimes.ark.stack.chain import Record, arguments_below, records
from mixbt.runtimes.ark.vm import Vm
from mixbt.runtimes.common.slots import MAX_FRAME_WORDS, labelled_words

_ROOTS_ONCE_STARTED = ("acc", "env", "constant pool", "profile")
_FRAME_RECORD = 2 * WORD


class Activation:
    """One record of the chain, with what the newer frames and the code say of it."""

    __slots__ = ("code", "fp", "numbering", "sp", "type", "vm")

    def __init__(
        self, vm: Vm, numbering: Numbering, record: Record, sp: int | None, code: Compiled | None
    ) -> None:
        self.vm = vm
        self.numbering = numbering
        self.type = record.type
        self.fp = record.fp
        self.sp = sp
        """The stack pointer at its call site."""
        self.code = code

    def word(self, label: str) -> int:
        return self.vm.memory.u64(self.fp + self.type.offsets[label])

    def pointer(self, label: str) -> int:
        """A C pointer. In a 32-bit process the rest of its word may hold anything."""
        return self.vm.memory.pointer(self.fp + self.type.offsets[label])

    def caller_sp(self) -> int | None:
        """The caller's stack pointer at the call, as FrameIterator::GetPrevFrameCallSiteSp finds it."""
        kind = self.type
        if kind.returns is None:
            return None
        if kind is types.UNFOLD_ARGV:
            return self.word("call-site sp")
        if kind.role not in (Role.COMPILED, Role.STUB):
            return self.fp + kind.returns + WORD
        if self.code is not None and self.code.function.fp_delta > 0:
            return self.fp + self.code.function.fp_delta
        # On AArch64 the frame record may lie anywhere in the frame.
        return self.fp + _FRAME_RECORD if self.vm.target.arch is X86_64 else None

    def argument_vector(self) -> tuple[int, int]:
        """The address and the count of the tagged words that the caller passed."""
        kind, fp, memory = self.type, self.fp, self.vm.memory
        if kind is types.BUILTIN_WITH_ARGV:
            start, count = arguments_below(self.vm.target, fp)
        elif kind.argc is not None:
            count = memory.i32(fp + kind.argc)
            start = self.word("argv") if kind is types.LEAVE_WITH_ARGV else fp + kind.argc + WORD
        elif kind in types.WITH_STACK_ARGUMENTS and (sp := self.caller_sp()):
            count, start = memory.i32(sp + self.numbering.argc_offset), sp + self.numbering.argv_offset
            # The vector starts with the function, which proves the release's offsets.
            if memory.u64(start) != self.word(FUNCTION):
                return 0, 0
        else:
            return 0, 0
        return start, self._checked(count)

    def register_count(self) -> int:
        """The words from the frame pointer that belong to an interpreter's frame."""
        if not self.type.on_side_stack:
            return self._checked((self.word("end of arguments") - self.fp) // WORD)
        previous = self.pointer(types.PREVIOUS)
        if not previous:
            return 0
        older = next(records(self.vm.target, self.numbering, previous))
        return self._checked((older.fp + older.type.lowest - self.fp) // WORD)

    def address(self, location: Location) -> int | None:
        base = self.fp if location.base == self.vm.target.arch.fp else self.sp
        return base + location.offset if base and location.load else None

    def deopt_value(self, depth: int, key: int | str) -> int | None:
        levels = self.code.call_site.levels if self.code and self.code.call_site else []
        location = levels[depth].get(key) if depth < len(levels) else None
        if location is None or not location.load:
            return location and location.offset
        address = self.address(location)
        return None if address is None else self.vm.memory.u64(address)

    def _checked(self, count: int) -> int:
        if not 0 <= count <= MAX_FRAME_WORDS:
            raise TargetError(f"the Ark frame at {self.fp:#x} claims to hold {count} words")
        return count


def root_words(frame: Activation, register_labels: dict[int, str]) -> list[Slot]:
    """The frame's GC roots by address, and then the constants that are kept for deoptimisation."""
    labels: dict[int, list[str]] = {}
    for address, label in (*_own_roots(frame, register_labels), *_mapped_roots(frame)):
        labels.setdefault(address, []).append(label)
    slots = []
    for address, names in sorted(labels.items()):
        word = frame.vm.memory.u64(address)
        # A derived pointer leads into an object, not to one.
        value = None if names[0].startswith("derived") else frame.vm.heap.value(word)
        slots.append(Slot(address, word, ", ".join(dict.fromkeys(names)), value))
    for depth, level in enumerate(frame.code.call_site.levels if frame.code and frame.code.call_site else ()):
        for key, location in level.items():
            if not location.load:
                is_tagged = isinstance(key, int) or key in (*IMPLICIT_ARGUMENTS, *_ROOTS_ONCE_STARTED)
                value = frame.vm.heap.value(location.offset) if is_tagged else None
                slots.append(Slot("constant", location.offset, value_label(key, depth), value))
    return slots


def frame_words(frame: Activation, register_labels: dict[int, str]) -> list[Slot]:
    """Every word of the frame, labelled."""
    roots = root_words(frame, register_labels)
    known = [Slot(address, None, label) for address, label in _bookkeeping(frame)]
    # The arguments of this type of frame lie elsewhere.
    inside = known if frame.type is types.LEAVE_WITH_ARGV else known + roots
    places = [slot.place for slot in inside if isinstance(slot.place, int)]
    low = min(places)
    if frame.sp and not frame.type.on_side_stack and 0 < low - frame.sp <= MAX_FRAME_WORDS * WORD // 2:
        low = frame.sp
    kind = Slot(frame.fp + types.TYPE, None, frame.type.labels[types.TYPE], Literal(frame.type.name))
    return labelled_words(frame.vm.memory, low, max(places) + WORD, [*known, kind, *roots], "temporary")


def _bookkeeping(frame: Activation) -> Iterator[tuple[int, str]]:
    kind, fp, arch = frame.type, frame.fp, frame.vm.target.arch
    names = arch.register_names
    for register, location in frame.code.function.saved if frame.code else ():
        if kind.role in (Role.COMPILED, Role.STUB):
            yield fp + location.offset, f"saved {names[register] if 0 <= register < len(names) else register}"
    if entry := types.ENTRY_LAYOUTS.get((arch, kind)):
        yield from ((fp + offset, f"saved {name}") for name, offset in entry.saved.items())
        yield fp + entry.return_address, types.RETURN_ADDRESS
        if entry.glue is not None:
            yield fp + entry.glue, "thread"
    if kind in types.WITH_STACK_ARGUMENTS and (sp := frame.caller_sp()):
        yield sp + frame.numbering.argc_offset, "argc"
        if frame.numbering is types.NUMBERING_5:
            yield sp + WORD, "argv"
    yield from ((fp + offset, label) for offset, label in kind.labels.items())


def _own_roots(frame: Activation, register_labels: dict[int, str]) -> Iterator[tuple[int, str]]:
    kind, fp = frame.type, frame.fp
    named = [FUNCTION] if kind.role is Role.COMPILED or kind is types.BUILTIN_ENTRY else []
    if kind.role is Role.INTERPRETED:
        if kind.on_side_stack and frame.word(FUNCTION) == HOLE:
            return
        for number in range(frame.register_count()):
            yield (
                fp + number * WORD,
                register_labels.get(number, "extra argument" if register_labels else f"v{number}"),
            )
        named = [FUNCTION, "this", *(_ROOTS_ONCE_STARTED if frame.pointer("bytecode pc") else ())]
    elif kind.wide is types.INTERPRETER_BUILTIN:
        named = ["copy of the function"]
    elif kind is types.STEED:
        named.append("env")
    elif kind is types.OPTIMIZED_JS and frame.numbering.argc_offset and (sp := frame.caller_sp()):
        yield sp, "env"
    yield from ((fp + kind.offsets[label], label) for label in named if label in kind.offsets)

    start, count = frame.argument_vector()
    if kind.on_side_stack and kind.argc is not None:
        count = max(frame.register_count() - (start - fp) // WORD, 0)
    implicit = () if kind in (types.LEAVE, types.LEAVE_WITH_ARGV) else IMPLICIT_ARGUMENTS
    for index in range(count):
        yield (
            start + index * WORD,
            implicit[index] if index < len(implicit) else f"arg{index - len(implicit)}",
        )


def _mapped_roots(frame: Activation) -> Iterator[tuple[int, str]]:
    site = frame.code and frame.code.call_site
    if not site:
        return
    for location, base, _ in site.references:
        address, base_address = frame.address(location), base and frame.address(base)
        if address is not None:
            yield address, f"derived from the reference at {base_address:#x}" if base_address else "reference"
    for depth, level in enumerate(site.levels):
        for key, location in level.items():
            if (address := frame.address(location)) is not None:
                yield address, value_label(key, depth)
