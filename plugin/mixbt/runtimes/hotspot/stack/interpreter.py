"""The server VM's template interpreter: its frames, and the pieces of code that it is made of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.search import bisect_right
from mixbt.model.values import Literal, Slot
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.common.slots import MAX_FRAME_WORDS, labelled_words
from mixbt.runtimes.hotspot.layout.platforms import LAST_SP, LINKAGE, METHOD, SENDER_SP
from mixbt.runtimes.hotspot.stack.java_frames import MONITOR, InterpretedFrame
from mixbt.runtimes.hotspot.vm import Vm

_MAX_CODELETS = 2000
# The defaults of MaxInlineSize and MaxInlineLevel. A larger method is inlined only once it is hot itself.
_ALWAYS_INLINED_SIZE, _MAX_INLINE_LEVEL = 35, 15


class TemplateFrame(InterpretedFrame):
    __slots__ = ("interpreter",)
    sp: int
    fp: int
    interpreter: Interpreter

    @on_error(True)
    def may_have_been_compiled(self) -> bool:
        """A small method need not be hot to have been inlined. Its caller is then interpreted too."""
        frame, vm, interpreter = self, self.vm, self.interpreter
        for _ in range(_MAX_INLINE_LEVEL + 1):
            if frame.method.has_been_hot:
                return True
            fp, pc = vm.memory.words(frame.fp, 2)
            is_small = frame.method.code_size <= _ALWAYS_INLINED_SIZE
            if not (is_small and interpreter.low <= pc & vm.arch.code_address_mask < interpreter.high):
                break
            frame = interpreter.frame(pc, frame.fp, fp)
        return False

    def slots(self) -> Sequence[Slot]:
        vm, fp = self.vm, self.fp
        monitors, end = self.monitors()
        labels = {
            at: Slot(at, None, f"operand {index}")
            for index, at in enumerate(
                range(monitors - WORD, max(self.sp, monitors - WORD * self.method.max_stack) - 1, -WORD)
            )
        }
        for index, monitor in enumerate(range(end - MONITOR, monitors - 1, -MONITOR)):
            labels[monitor] = Slot(monitor, None, f"monitor {index} lock")
        named = {fp + vm.platform.offset(word): word for word in vm.platform.interpreter_words}
        named |= {fp: "saved fp", fp + WORD: "return address"}
        meanings = {
            "method": self.method_value(),
            "bcp": None if self.bci is None else Literal(f"bci {self.bci}"),
        }
        labels |= {at: Slot(at, None, name, meanings.get(name)) for at, name in named.items()}
        if self.method.is_native:
            labels |= {at: Slot(at, None, "native result") for at in (fp + 2 * WORD, fp + 3 * WORD)}
        labels |= {root.place: root for root in self.roots() if isinstance(root.place, int)}
        labels |= self.local_labels()
        return labelled_words(
            vm.memory, self.sp, max(self.locals_base + WORD, fp + LINKAGE), labels.values(), "callee's"
        )

    def monitors(self) -> tuple[int, int]:
        end = self.fp + self.vm.platform.offset("monitor_top")
        top = self.vm.memory.i64(end)
        # Kept as an offset in the heap, and from JDK 22 on always.
        return self.checked_monitors(self.fp + WORD * top if top < 0 else top, end)

    def fixed_roots(self) -> Iterator[tuple[int, str]]:
        platform = self.vm.platform
        if "mirror" in platform.interpreter_words:
            yield self.fp + platform.offset("mirror"), "mirror"
        if self.method.is_native:
            yield self.fp + platform.native_oop_temp, "oop_temp"


class Codelet(NamedTuple):
    start: int
    end: int
    address: int


class Interpreter:
    """The interpreter that the VM generates as it starts. It lives as long as the process."""

    def __init__(self, vm: Vm, queue: int) -> None:
        self._vm = vm
        self._queue = queue
        self.low = vm.structs.read(queue, "StubQueue", "_stub_buffer")
        self.high = self.low + vm.structs.read(queue, "StubQueue", "_buffer_limit")
        offset = vm.platform.offset
        vm.structs.require(
            {
                "frame::interpreter_frame_sender_sp_offset": SENDER_SP // WORD,
                "frame::interpreter_frame_last_sp_offset": LAST_SP // WORD,
                "frame::entry_frame_call_wrapper_offset": vm.platform.call_wrapper // WORD,
                "BasicObjectLock": MONITOR,
            }
        )
        self.fixed_size = -offset("monitor_top")
        self._lowest = offset("bcp")
        self._words = Struct(f"<2Q{METHOD - self._lowest - 2 * WORD}xQ")

    def frame(self, pc: int, sp: int, fp: int, live_bytecode_pointer: int | None = None) -> TemplateFrame:
        """The interpreted frame at `fp`.

        The running method keeps its bytecode pointer in a register, and saves it only for calls.
        """
        vm = self._vm
        try:
            saved, locals_base, address = vm.memory.unpack(self._words, fp + self._lowest)
            method = vm.metadata.method(address)
        except TargetError as error:
            raise error.within(f"the interpreted frame at {fp:#x} leads to no method") from None
        bci = None
        if not method.is_native:
            bci = method.saved_bci(saved)
            if bci is None:
                raise TargetError(f"the interpreted frame at {fp:#x} holds no place in its method's bytecode")
            if live_bytecode_pointer and (live := method.bci_of(live_bytecode_pointer)) is not None:
                bci = live
        # From JDK 21 on it is a number of words from fp, which is never as large as an address on a stack.
        if locals_base < MAX_FRAME_WORDS:
            locals_base = fp + WORD * locals_base
        if not 0 < locals_base - fp < WORD * MAX_FRAME_WORDS:
            raise TargetError(f"the interpreted frame at {fp:#x} does not point to its local variables")
        frame = TemplateFrame(vm, method, bci, locals_base, pc, sp, fp)
        frame.interpreter = self
        return frame

    def codelet_at(self, pc: int) -> Codelet:
        index = bisect_right(self._codelets, pc, key=lambda codelet: codelet.start) - 1
        if index < 0 or pc > self._codelets[index].end:
            raise TargetError(f"{pc:#x} is in no part of the interpreter")
        return self._codelets[index]

    def description(self, codelet: Codelet) -> str:
        structs = self._vm.structs
        return structs.text(structs.read(codelet.address, "InterpreterCodelet", "_description"))

    def opcode_names(self) -> dict[int, str]:
        return {
            self._opcode(each): self.description(each) for each in self._codelets if self.is_bytecode(each)
        }

    def is_bytecode(self, codelet: Codelet) -> bool:
        return self._opcode(codelet) <= 0xFF

    def _opcode(self, codelet: Codelet) -> int:
        return self._vm.structs.read(codelet.address, "InterpreterCodelet", "_bytecode") & 0xFFFFFFFF

    @cached_property
    def _codelets(self) -> list[Codelet]:
        structs = self._vm.structs
        address = self.low + structs.read(self._queue, "StubQueue", "_queue_begin")
        end = self.low + structs.read(self._queue, "StubQueue", "_queue_end")
        alignment = structs.option("CodeEntryAlignment") or 1
        codelets: list[Codelet] = []
        while address < end and len(codelets) < _MAX_CODELETS:
            size = structs.read(address, "InterpreterCodelet", "_size")
            if size <= 0:
                break
            start = address + structs.size("InterpreterCodelet")
            codelets.append(Codelet(start + -start % alignment, address + size, address))
            address += size
        return codelets
