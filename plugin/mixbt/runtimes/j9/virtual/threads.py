"""The virtual threads that no carrier is running, and their frames (vm/ContinuationHelpers.cpp).

Each has a Continuation object, whose `vmRef` is a J9VMContinuation with a Java stack of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.languages.java.locks import virtual_name
from mixbt.languages.java.threads import MAX_UNMOUNTED, VIRTUAL_THREAD, VIRTUAL_THREAD_ENDED
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.threads import ManagedThread
from mixbt.model.values import NULL, Object
from mixbt.runtimes.j9.layout import constants
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.stack.entries import Entry
from mixbt.runtimes.j9.stack.frames import CALL_IN, JavaFrame
from mixbt.runtimes.j9.stack.walk import Walk, saved_state, stack_bounds
from mixbt.runtimes.j9.virtual.continuations import CONTINUATION, continuations

RECORD = "J9VMContinuation"

_NOT_STARTED = 0


class Unmounted(NamedTuple):
    thread: ManagedThread
    """Its address is that of `instance`."""
    instance: Object
    continuation: Object
    record: int
    """The J9VMContinuation. Zero if the thread has not run yet."""


def unmounted_threads(services: Services) -> Iterator[Unmounted]:
    """Those that pass every check. If any does not, TargetError follows them."""
    vm = services.vm
    # A carrier takes on a virtual thread a moment before it enters the continuation.
    carried = {vm.field(thread, "J9VMThread", "threadObject") for thread in services.threads.addresses()}
    count, errors = 0, []
    for continuation in continuations(services):
        try:
            found = _checked(services, continuation)
        except TargetError as error:
            errors.append(error)
            continue
        if found and found.instance.address not in carried:
            count += 1
            if count > MAX_UNMOUNTED:
                raise TargetError(f"only {MAX_UNMOUNTED:,} virtual threads are listed")
            yield found
    if errors:
        raise errors[0]


def frames_of(services: Services, record: int) -> list[JavaFrame]:
    """All the frames, or TargetError unless they lead to the continuation's entry at the end of its stack."""
    if not record:
        return []
    offset = services.vm.blob.offset
    entry = Entry(record, record + offset(RECORD, "i2jState"), 0, record + offset(RECORD, "jitGPRs"), 0, None)
    frames = list(Walk(services, record, [entry], RECORD).frames(saved_state(services, record, RECORD)))
    # Under the call-in frame lies the empty frame with which every Java stack starts.
    if not (
        len(frames) > 2
        and frames[-3].site.function.startswith(f"{CONTINUATION}.")
        and frames[-2].site.kind == CALL_IN
        and frames[-1].bp + WORD == stack_bounds(services, record, RECORD).stop
    ):
        raise TargetError("the frames do not lead to the entry of the thread's continuation")
    return frames


def _checked(services: Services, continuation: Object) -> Unmounted | None:
    """None if the continuation is mounted, has finished, or is not that of a thread that has been started."""
    state, record = (continuation.field(name, inherited=True) for name in ("state", "vmRef"))
    if not (isinstance(state, int) and isinstance(record, int)):
        raise TargetError(f"the fields of {CONTINUATION} are not known")
    if state & (constants.CONTINUATION_FINISHED | constants.CONTINUATION_CARRIER):
        return None
    instance = continuation.field("vthread", inherited=True)
    if instance == NULL and not (record and continuation.type.name.startswith(VIRTUAL_THREAD)):
        return None
    if not (isinstance(instance, Object) and instance.address and instance.type.name == VIRTUAL_THREAD):
        raise TargetError(f"the continuation at {continuation.address:#x} names no virtual thread")
    if instance.field("state") in (_NOT_STARTED, VIRTUAL_THREAD_ENDED):
        return None
    own = instance.field("cont")
    if not (isinstance(own, Object) and own.address == continuation.address):
        raise TargetError(f"the virtual thread at {instance.address:#x} has another continuation")
    if not state & constants.CONTINUATION_STARTED:
        record = 0
    elif not _is_record_of(services, record, instance.address):
        raise TargetError(f"the VM's record of the virtual thread at {instance.address:#x} does not fit it")
    thread = ManagedThread(None, virtual_name(instance), instance.address, is_virtual=True)
    return Unmounted(thread, instance, continuation, record)


def _is_record_of(services: Services, record: int, thread: int) -> bool:
    """A thread cannot leave its carrier within a call from C. From JDK 24 on, the record names its thread."""
    vm = services.vm
    return (
        vm.memory.readable(record)
        and vm.field(record, RECORD, "sp") in stack_bounds(services, record, RECORD)
        and not vm.field(record, RECORD, "oldEntryLocalStorage")
        and ("vthread" not in vm.blob.fields(RECORD) or vm.field(record, RECORD, "vthread") == thread)
    )
