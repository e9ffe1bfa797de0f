"""The names of the routines that share a StubRoutines blob, as hs_err gives them (StubCodeDesc).

The tables do not describe their list. Its head is the variable of the VM that leads to the record of the
call stub, whose place the tables do give.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from mixbt.model.arch import PAGE, WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.hotspot.vm import Vm

_CALL_STUB_RETURN = ("StubRoutines", "_call_stub_return_address")
_MAX_STUBS = 10_000
_MAX_PAGES_AWAY = 256


class StubNames:
    """The names of the VM's stubs. It lives as long as the process, in which their list only grows."""

    def __init__(self, vm: Vm) -> None:
        self._vm = vm

    @on_error(None)
    def at(self, pc: int) -> str | None:
        return self._name(self._vm.memory.u64(self._head), pc) if self._head else None

    @cached_property
    def _head(self) -> int | None:
        vm = self._vm
        call_stub = vm.structs.static(*_CALL_STUB_RETURN)
        for cell, word in self._variables():
            with dropping(TargetError):
                is_outside = not vm.code_low <= word < vm.code_high and not word % WORD and word >= PAGE
                # From JDK 26 on, there is more to the name.
                if is_outside and "call_stub" in (self._name(word, call_stub) or ""):
                    return cell
        return None

    def _variables(self) -> Iterator[tuple[int, int]]:
        """Each word's address and value. The linker usually puts the head next to StubRoutines' own."""
        vm = self._vm
        near = vm.structs.address(*_CALL_STUB_RETURN) // PAGE
        for distance in sorted(range(-_MAX_PAGES_AWAY, _MAX_PAGES_AWAY), key=abs):
            page = (near + distance) * PAGE
            if vm.memory.readable(page, PAGE):
                yield from zip(range(page, page + PAGE, WORD), vm.memory.words(page, PAGE // WORD))

    def _name(self, record: int, pc: int) -> str | None:
        vm = self._vm
        for _ in range(_MAX_STUBS):
            if not record:
                break
            record, _group, name, *bounds = vm.memory.words(record, 6)
            # JDK 8 has a serial number before the bounds.
            begin, end = bounds[1:] if vm.release == 8 else bounds[:2]
            if not vm.code_low <= begin < vm.code_high:
                break
            if begin <= pc < end:
                return vm.structs.text(name)
        return None
