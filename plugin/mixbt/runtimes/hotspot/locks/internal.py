"""The VM's own synchronisation: its named locks, and its requests that threads stop at a safepoint."""

from __future__ import annotations

from mixbt.model.arch import PAGE, WORD, WORD_MASK
from mixbt.model.errors import TargetError
from mixbt.runtimes.hotspot.vm import Vm

_MAX_LOCKS = 1024
# A Mutex starts with its owner, or with that and a table of virtual functions. Its pthread mutex follows.
_MUTEX_HEAD = 3 * WORD
# runtime/safepointMechanism.cpp
_ARMED_WORD, _DISARMED_WORD, _ARMED_BIT_OF_JDK11 = 1, ~1 & WORD_MASK, 8
_FIRST_WITH_POLLING_WORD = 16


def lock_name(vm: Vm, address: int) -> str | None:
    """The name of the VM's lock that is built on a pthread mutex. JDK 25 is the first to list its locks."""
    structs = vm.structs
    if not structs.has("Mutex", "_mutex_array"):
        return None
    count = structs.static("Mutex", "_num_mutex")
    if not 0 <= count <= _MAX_LOCKS:
        raise TargetError("the VM's list of its own locks is damaged")
    for mutex in vm.memory.words(structs.static("Mutex", "_mutex_array"), count):
        if 0 <= address - mutex < _MUTEX_HEAD:
            return structs.text(structs.read(mutex, "Mutex", "_name"))
    return None


def late_threads(vm: Vm) -> list[int]:
    """The JavaThreads that still run Java code, though the VM has asked them to stop."""
    running = (thread.address for thread in vm.threads if vm.threads.is_in_java(thread.address))
    return [thread for thread in running if _is_asked_to_stop(vm, thread)]


def _is_asked_to_stop(vm: Vm, thread: int) -> bool:
    """The tables do not say where a thread has the words that it polls, but their values give them away."""
    structs = vm.structs
    if vm.release == 8:
        return _is_protected(vm, structs.static("os", "_polling_page")) is True
    words = vm.memory.words(thread, structs.size("JavaThread") // WORD)
    if vm.release < _FIRST_WITH_POLLING_WORD:
        return structs.static("os", "_polling_page") | _ARMED_BIT_OF_JDK11 in words
    pairs = [
        (word, page)
        for word, page in zip(words, words[1:])
        if word in (_ARMED_WORD, _DISARMED_WORD) and page >> 32 and not page % PAGE
    ]
    return len(pairs) == 1 and pairs[0][0] == _ARMED_WORD and _is_protected(vm, pairs[0][1]) is not False


def _is_protected(vm: Vm, page: int) -> bool | None:
    """Whether reading a page faults. None if the target does not say."""
    mapping = vm.target.mapping_at(page)
    return None if mapping is None or mapping.permissions is None else "r" not in mapping.permissions
