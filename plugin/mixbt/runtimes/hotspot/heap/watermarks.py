"""How far generational ZGC has repaired each thread's stack (gc/z/zStackWatermark.hpp).

The tables describe none of this, so each part is recognised by what it holds.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.process.memory import Memory
from mixbt.runtimes.hotspot.layout.structs import VmStructs
from mixbt.runtimes.hotspot.layout.threads import JavaThread

# The first words of a StackWatermark. Somewhere after them are the stretches of earlier colours.
_STATE, _WATERMARK, _THREAD, _ITERATOR, _LOCK_OWNER = 1, 2, 4, 5, 6
_MAX_WORDS = 48
_OLD_STRETCHES = 3
_MAX_THREAD_SIZE = 1 << 16


class Stretch(NamedTuple):
    """Frames whose references date from one time."""

    colour: int
    end: int
    """The stack pointer of the oldest of them, or 0 for all the rest of the stack."""


class Watermarks:
    """Finds each thread's watermark. It lives as long as the process."""

    def __init__(self, memory: Memory, structs: VmStructs) -> None:
        self._memory, self._structs = memory, structs
        self._offset: int | None = None

    def stretches(self, thread: JavaThread, is_colour: Callable[[int], bool]) -> list[Stretch]:
        """The stretches of a thread's stack, innermost first.

        Frames beyond the last are of unknown age, as all are during a repair.
        """
        watermark = self._find(thread, is_colour)
        if watermark is None:
            return []
        words = self._memory.words(watermark, _LOCK_OWNER + 1)
        colour, is_done = divmod(words[_STATE] & 0xFFFFFFFF, 2)
        if words[_LOCK_OWNER]:
            return []
        if is_done:
            return [Stretch(colour, 0)]
        owner, last_repaired, its_callee = self._memory.words(words[_ITERATOR], 3)
        if (owner, its_callee) != (thread.address, words[_WATERMARK]) or not its_callee:
            return []
        return [Stretch(colour, last_repaired), *self._older(watermark, thread, is_colour)]

    def _older(self, watermark: int, thread: JavaThread, is_colour: Callable[[int], bool]) -> list[Stretch]:
        """An array, whose first stretch reaches the end of the stack, and then the index of its last."""
        words = self._memory.words(watermark, _MAX_WORDS)
        for start in range(_LOCK_OWNER + 1, _MAX_WORDS - 2 * _OLD_STRETCHES):
            newest = words[start + 2 * _OLD_STRETCHES] & 0xFFFFFFFF
            if is_colour(words[start]) and not words[start + 1] and newest < _OLD_STRETCHES:
                found = [Stretch(*words[at : at + 2]) for at in range(start + 2 * newest, start - 1, -2)]
                on_stack = range(thread.stack_low, thread.stack_high)
                return (
                    found if all(is_colour(colour) and end in on_stack for colour, end in found[:-1]) else []
                )
        return []

    def _find(self, thread: JavaThread, is_colour: Callable[[int], bool]) -> int | None:
        """The address of a thread's watermark.

        It is what the thread points to that points back, and that has a colour.
        """
        size = min(self._structs.size("JavaThread"), _MAX_THREAD_SIZE)
        for offset in range(0, size, WORD) if self._offset is None else (self._offset,):
            with dropping(TargetError):
                address = self._memory.u64(thread.address + offset)
                words = self._memory.words(address, _THREAD + 1)
                if words[_THREAD] == thread.address and is_colour((words[_STATE] & 0xFFFFFFFF) >> 1):
                    self._offset = offset
                    return address
        return None
