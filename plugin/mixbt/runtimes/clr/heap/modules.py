"""Finds the loaded modules in the AppDomain's list of assemblies (vm/appdomain.hpp, inc/arraylist.h).

The list moves with each release, so it is found by its shape, and by the class library at its head.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.clr.layout.roots import string_type
from mixbt.runtimes.common.lists import follow

_GLOBALS = 100
_DOMAIN_WORDS = 640
_ASSEMBLY_WORDS = 16
_FIRST_BLOCK_SIZE = 5
_MAX_ASSEMBLIES = 100_000
_U32 = 0xFFFFFFFF


class Modules:
    def __init__(self, memory: Memory, layout: Layout) -> None:
        self._memory = memory
        self._layout = layout

    @cached_property
    def core_library(self) -> int:
        string = string_type(self._memory, self._layout.dac_table)
        if string is None:
            raise TargetError("the runtime's own types are not in memory")
        return self._layout.offsets.field(string, "MethodTable", "Module")

    def __iter__(self) -> Iterator[int]:
        """Each Module, the class library first."""
        address, path = self._list
        for entry in islice(self._entries(address), min(self._memory.u32(address), _MAX_ASSEMBLIES)):
            module = entry
            for offset in path:
                module = module and self._memory.u64(module + offset)
            if module:
                yield module

    def _entries(self, address: int) -> Iterator[int]:
        memory = self._memory
        for block in follow(address + WORD, memory.u64, "the list of assemblies"):
            size = min(memory.u32(block + WORD), _MAX_ASSEMBLIES)
            yield from (memory.u64(block + WORD * (2 + index)) for index in range(size))

    @cached_property
    def _list(self) -> tuple[int, tuple[int, ...]]:
        """The address of the list, and the offsets that lead from an entry to its Module."""
        memory = self._memory
        for pointer in memory.words(self._layout.dac_table, _GLOBALS):
            with dropping(TargetError):
                domain = memory.u64(pointer)
                words = memory.words(domain, _DOMAIN_WORDS)
                for index, (count, size, first) in enumerate(zip(words, words[2:], words[3:])):
                    fits = size & _U32 == _FIRST_BLOCK_SIZE and 0 < count & _U32 < _MAX_ASSEMBLIES
                    if fits and (path := self._path_to_core_library(first)):
                        return domain + WORD * index, path
        raise TargetError("the runtime's list of assemblies cannot be found")

    def _path_to_core_library(self, entry: int) -> tuple[int, ...]:
        """A DomainAssembly begins with an Assembly that has its Module, or else has the Module itself.

        In .NET 10 it is one word long, and `malloc` may have put the Assembly right behind it.
        """
        with dropping(TargetError):
            for path, holder in (((0,), self._memory.u64(entry)), ((), entry)):
                words = self._memory.words(holder, _ASSEMBLY_WORDS)
                if self.core_library in words:
                    return (*path, WORD * words.index(self.core_library))
        return ()
