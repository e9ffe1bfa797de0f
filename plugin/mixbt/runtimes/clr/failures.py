"""Why the runtime aborted, and where an exception was thrown (vm/eepolicy.cpp, vm/clrex.h)."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from struct import Struct

from mixbt.languages.causes import MAX_TRACE, text_of
from mixbt.model.arch import WORD, X86_64
from mixbt.model.causes import FAIL_FAST, FATAL_ERROR, OUT_OF_MEMORY, STACK_OVERFLOW, UNHANDLED, Failure
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.log import dropping
from mixbt.model.values import NULL, Array, Object
from mixbt.runtimes.clr.code.methods import method_at
from mixbt.runtimes.clr.code.places import NAME
from mixbt.runtimes.clr.vm import Vm
from mixbt.runtimes.common.fallbacks import on_error

# StackTraceArray: a header that starts with the count, and then each frame's ip, sp, MethodDesc and flags.
_HEADER_SIZE, _ELEMENT = 16, Struct("<Q8xQI4x")
_IP_IS_IN_CALL = 2
_PROTECTED_BY_FAIL_FAST = 3
_MAX_NATIVE_BYTES = 1 << 20


def thrown_from(runtime: Vm, exception: Object) -> list[ManagedFrame]:
    """The frames that the exception has passed, innermost first."""
    memory = runtime.target.memory
    array = exception.field("_stackTrace", inherited=True)
    if isinstance(array, Array) and array.length and array.type.name == "System.Object[]":
        # The other elements keep methods from being unloaded.
        array = array.element(0)
    if array == NULL:
        return []
    if not isinstance(array, Array):
        raise TargetError("the runtime's record of it cannot be read")
    data = array.address + runtime.layout.offsets["Array.!"]
    count = memory.u32(data)
    if _HEADER_SIZE + count * _ELEMENT.size > array.length:
        raise runtime.layout.offsets.mismatch("the traces of .NET exceptions")
    elements = memory.read(data + _HEADER_SIZE, min(count, MAX_TRACE) * _ELEMENT.size)
    return [_frame(runtime, *element) for element in _ELEMENT.iter_unpack(elements)]


def _frame(runtime: Vm, ip: int, method_desc: int, flags: int) -> ManagedFrame:
    """The frame, with a line only if the code at `ip` still belongs to that method."""
    method = method_at(runtime.places.types, method_desc)
    is_call = bool(flags & _IP_IS_IN_CALL)
    pc = ip + (1 if runtime.target.arch is X86_64 else 4) if is_call else ip
    with dropping(TargetError):
        place = runtime.places.at(pc, not is_call)
        found = place and place.code and place.code.method
        if place and found and (found.row, found.owner.module) == (method.row, method.owner.module):
            return ManagedFrame(place.site, pc, None)
    return ManagedFrame(Site(NAME, "unknown", method.name), pc or None, None)


def failure(runtime: Vm, thread: int, stack: Sequence[ManagedFrame | MachineFrame]) -> Failure | None:
    """Why the runtime aborted on this thread. None if it was other code that aborted."""
    native = list(takewhile(lambda frame: isinstance(frame, MachineFrame), stack))
    library = runtime.layout.module
    modules = [runtime.target.module_at(frame.pc or 0) for frame in native]
    # The innermost frames are the C library's, and the outermost may be those of a host.
    if next((module for module in modules if module is not modules[0]), None) is not library:
        return None
    threads, values = runtime.thread_list, runtime.contents.values
    current, last = (values.object_at(at) for at in (threads.exception(thread), threads.last_thrown(thread)))
    if isinstance(last, Object) and last.type.name == "System.StackOverflowException":
        return Failure(STACK_OVERFLOW)
    is_fatal = isinstance(last, Object) and last.type.name == "System.ExecutionEngineException"
    if isinstance(last, Object) and is_fatal:
        inner = last.field("_innerException", inherited=True)
        message = (
            _pinned_message(stack) if runtime.layout.major > 8 else _protected_message(runtime, thread, stack)
        )
        if message is not None:
            text = text_of(values.object_at(message - _first_char(runtime) if message % WORD else message))
            return Failure(FAIL_FAST, inner if isinstance(inner, Object) else None, text)
    if not isinstance(current, Object):
        return Failure(FATAL_ERROR, last) if is_fatal else None
    if current.type.is_a("System.OutOfMemoryException"):
        return Failure(OUT_OF_MEMORY, current)
    return Failure(FATAL_ERROR if is_fatal else UNHANDLED, current)


def _first_char(runtime: Vm) -> int:
    return runtime.layout.offsets["String.m_FirstChar"]


@on_error(0)
def _pinned_message(stack: Sequence[ManagedFrame | MachineFrame]) -> int | None:
    """The characters that FailFast has pinned, or 0. None if the innermost method is not FailFast."""
    frame = next((frame for frame in stack if isinstance(frame, ManagedFrame)), None)
    if frame is None or "FailFast" not in frame.site.function:
        return None
    return next((root.word or 0 for root in frame.roots() if "pinned" in root.label), 0)


def _protected_message(runtime: Vm, thread: int, stack: Sequence[ManagedFrame | MachineFrame]) -> int | None:
    """The string that FailFast was given on .NET 8, where it is native code. None if it was not called.

    Its frame has a GCFrame: the thread, the address of its three references, and their number.
    """
    caller = next((index for index, frame in enumerate(stack) if isinstance(frame, ManagedFrame)), 0)
    low, high = stack[max(0, caller - 3)].sp or 0, stack[caller].sp or 0
    if not 0 < high - low <= _MAX_NATIVE_BYTES:
        return None
    memory = runtime.target.memory
    words = memory.words(low, (high - low) // WORD)
    for owner, references, count in zip(words, words[1:], words[2:]):
        if owner == thread - WORD and count == _PROTECTED_BY_FAIL_FAST and low <= references < high:
            return memory.u64(references)
    return None
