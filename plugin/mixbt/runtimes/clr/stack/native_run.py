"""What the sizes of the runtime's own frames tell of its work. Its library has no symbols to go by."""

from __future__ import annotations

from mixbt.model.frames import MachineFrame

# The dispatch of an exception keeps CONTEXTs on the stack. Helpers that push no Frame need far less.
_CONTEXT_SIZE = 1024
# On .NET 8: DispatchManagedException, UnwindManagedExceptionPass2 and ProcessCLRException.
_DISPATCH_FRAMES = 3


class NativeRun:
    """The native frames that a walk has passed since a managed frame or a signal."""

    __slots__ = ("_first", "_large_in_a_row", "_last", "may_be_dispatch")

    def __init__(self, sp: int) -> None:
        self._first = self._last = sp
        self._large_in_a_row = 0
        self.may_be_dispatch = False
        """Whether it has the shape of .NET 8's dispatch of an exception, which is all native code."""

    def add(self, frame: MachineFrame) -> None:
        self._large_in_a_row = self._large_in_a_row + 1 if frame.sp - self._last >= _CONTEXT_SIZE else 0
        self.may_be_dispatch |= self._large_in_a_row >= _DISPATCH_FRAMES
        self._last = frame.sp

    def has_room_for_context(self, caller: MachineFrame) -> bool:
        return abs(caller.sp - self._first) >= _CONTEXT_SIZE
