"""The one index from a run-time address to its unwind rule, symbol, source line or stack map."""

from __future__ import annotations

from collections.abc import Sequence

from mixbt.arch.trampolines import trampoline_rule
from mixbt.formats.dwarf.call_frames import Fde
from mixbt.formats.elf.file import Elf
from mixbt.formats.elf.symbols import Symbol
from mixbt.lookup.debug_files import DebugFiles
from mixbt.lookup.module_index import GO, ModuleIndex
from mixbt.model.arch import ARM
from mixbt.model.frames import NATIVE, SIGNAL, Site
from mixbt.model.rules import UnwindRule
from mixbt.model.stack_maps import StackMap, StackMapSource
from mixbt.process.target import Target

__all__ = ["Lookup", "Symbol"]

_NEW_FEATURES = (b"\x92\x2e", b"\x2c")  # DW_OP_bregx VG; DW_CFA_AARCH64_negate_ra_state_with_pc


class Lookup:
    """Answers by address are kept until `modules_changed`; what is known of a file, for the process."""

    def __init__(self, target: Target, debug_directories: Sequence[str]) -> None:
        self._target = target
        self._debug_files = DebugFiles(target, debug_directories)
        self._stack_map_sources: list[StackMapSource] = []
        self._indexes: dict[Elf, ModuleIndex] = {}
        self._entries: dict[int, Fde | UnwindRule | None] = {}
        self._rules: dict[int, UnwindRule] = {}
        self.proven_rules: dict[tuple[int, int], UnwindRule] = {}
        """For code with no tables: by address, and by the distance from the frame's sp to its fp."""
        self._symbols: dict[int, Symbol | None] = {}
        self._sites: dict[int, Sequence[Site]] = {}

    def modules_changed(self) -> None:
        for cache in (self._entries, self._rules, self.proven_rules, self._symbols, self._sites):
            cache.clear()

    def files_changed(self) -> None:
        """Forgets what is known of every file, since debug files have arrived."""
        self._indexes.clear()
        self.modules_changed()

    def unwind_rule(self, lookup_pc: int) -> UnwindRule | None:
        """The unwind rule from the first table that covers the address.

        TargetError if the function's entry is damaged.
        """
        rule = self._rules.get(lookup_pc)
        if rule is not None:
            return rule
        entry = self._entry(lookup_pc)
        if isinstance(entry, Fde):
            index, bias = self._index_at(lookup_pc)
            rule = index.dwarf_rule(entry, lookup_pc - bias) if index else None
            if rule is not None and entry.source == GO:
                from mixbt.lookup.go_frames import go_rule

                symbol, code = self.symbol(lookup_pc), range(entry.start + bias, entry.end + bias)
                rule = go_rule(self._target, rule, symbol.name if symbol else "", code, lookup_pc)
        else:
            rule = entry
        if rule is not None and self._target.arch is ARM:
            from mixbt.arch.arm.modes import keeping_mode

            rule = keeping_mode(rule)
        if rule is not None:
            self._rules[lookup_pc] = rule
        return rule

    def unwind_source(self, lookup_pc: int) -> str | None:
        """The `source` of the rule, found without running a DWARF program."""
        entry = self._entry(lookup_pc)
        return None if entry is None else entry.source

    def is_signal_frame(self, lookup_pc: int) -> bool:
        entry = self._entry(lookup_pc)
        return entry is not None and (entry.cie if isinstance(entry, Fde) else entry).signal_frame

    def may_need_new_features(self, lookup_pc: int) -> bool:
        """False if the entry is sure to use neither the vector length nor `pac-ret+pc`, which many debuggers
        and cores lack."""
        entry = self._entry(lookup_pc)
        return isinstance(entry, Fde) and any(mark in entry.program for mark in _NEW_FEATURES)

    def function_bounds(self, lookup_pc: int) -> range | None:
        """The code that the same unwind entry covers. It needs no symbols."""
        index, bias = self._index_at(lookup_pc)
        bounds = index.function_bounds(lookup_pc - bias) if index else None
        return bounds and range(bounds.start + bias, bounds.stop + bias)

    def symbol(self, address: int) -> Symbol | None:
        """The symbol at an address, with its name as the file has it, mangled."""
        if address not in self._symbols:
            index, bias = self._index_at(address)
            symbol = index.symbol(address - bias) if index else None
            self._symbols[address] = symbol and symbol._replace(start=symbol.start + bias)
        return self._symbols[address]

    def native_sites(self, lookup_pc: int) -> Sequence[Site]:
        """The functions inlined at the address, innermost first, and then the function itself."""
        sites = self._sites.get(lookup_pc)
        if sites is None:
            sites = self._sites[lookup_pc] = self._find_sites(lookup_pc)
        return sites

    def add_stack_maps(self, source: StackMapSource) -> None:
        self._stack_map_sources.append(source)

    def stack_map(self, address: int) -> StackMap | None:
        for source in self._stack_map_sources:
            found = source.stack_map_at(address)
            if found is not None:
                return found
        index, bias = self._index_at(address)
        found = index.stack_map(address - bias) if index else None
        return found and found._replace(address=address)

    def _find_sites(self, lookup_pc: int) -> Sequence[Site]:
        # A handler returns to the very start of its trampoline, so the byte before has another name.
        is_signal_frame = self.is_signal_frame(lookup_pc)
        lookup_pc += is_signal_frame
        module = self._target.module_at(lookup_pc)
        path = module.path if module else None
        index, bias = self._index_at(lookup_pc)
        sites = index.sites(lookup_pc - bias) if index else [Site(NATIVE, NATIVE, "")]
        if is_signal_frame:
            sites[-1] = sites[-1]._replace(kind=SIGNAL)
        base = module.bias if module else None
        return [site._replace(module=path, module_base=base, address=lookup_pc) for site in sites]

    def _entry(self, lookup_pc: int) -> Fde | UnwindRule | None:
        if lookup_pc in self._entries:
            return self._entries[lookup_pc]
        target = self._target
        index, bias = self._index_at(lookup_pc)
        entry = index.unwind_entry(lookup_pc - bias) if index else None
        # Where AArch64's trampoline has CFI at all, it restores only x29 and x30.
        # ARM's tables do not mark a signal frame as one.
        partial = isinstance(entry, Fde) and entry.cie.signal_frame and target.arch.has_link_register
        if entry is None or partial or target.arch is ARM:
            entry = trampoline_rule(target.memory.read, target.arch, lookup_pc) or entry
        if index is not None:
            self._entries[lookup_pc] = entry
        return entry

    def _index_at(self, address: int) -> tuple[ModuleIndex | None, int]:
        module = self._target.module_at(address)
        if module is None or module.elf is None:
            return None, 0
        if module.elf not in self._indexes:
            self._indexes[module.elf] = ModuleIndex(self._target, module.elf, module.path, self._debug_files)
        return self._indexes[module.elf], module.bias
