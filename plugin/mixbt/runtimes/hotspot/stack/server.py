"""The server VM: what its generated code stands for, apart from any one walk."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from mixbt.lookup.evaluate import unwind
from mixbt.model.frames import STUB, MachineFrame, Site
from mixbt.model.rules import UnwindRule
from mixbt.model.runtime import Code
from mixbt.model.stack_maps import StackMap
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.hotspot.code.code_cache import Blob, CompiledMethod, Safepoint
from mixbt.runtimes.hotspot.layout.platforms import LINKAGE, NAME, entry_rule, interpreted_rule, sized_rule
from mixbt.runtimes.hotspot.stack.compiled_frames import CompiledPlace
from mixbt.runtimes.hotspot.stack.interpreter import Interpreter
from mixbt.runtimes.hotspot.vm import Vm

if TYPE_CHECKING:
    from mixbt.runtimes.hotspot.code.stub_names import StubNames
    from mixbt.runtimes.hotspot.stack.mid_code import MidCode

_COMPILERS = {1: "C1", 2: "C1", 3: "C1", 4: "C2"}

_KEPT_PLACES = 10_000


class CallSite(NamedTuple):
    """A return address in a compiled method, at which its frame is known to be whole."""

    place: CompiledPlace
    rule: UnwindRule


def stub_site(name: str) -> Site:
    return Site(NAME, STUB, name)


class Server:
    """The generated code of the server VM, and its rules. It lives as long as the process."""

    def __init__(self, vm: Vm) -> None:
        self.vm = vm
        self.interpreted_rule = interpreted_rule(vm.arch)
        self.call_sites: dict[int, CallSite] = vm.target.stop_cache()
        self.continuation_entry_offset: int | None = None
        self._interpreter: Interpreter | None = None
        self._call_stub_return = 0
        self._certain_places: dict[tuple[int, int, int, bool], tuple[list[int], list[Site]]] = {}

    @cached_property
    def mid_code(self) -> MidCode:
        from mixbt.runtimes.hotspot.stack.mid_code import MidCode

        return MidCode(self.vm)

    @cached_property
    def entry_rule(self) -> UnwindRule:
        """The rule for the frame in which C++ calls Java. It is known once `is_entry` has been true."""
        return entry_rule(self.vm.arch, self.mid_code.restored_registers(self._call_stub_return))

    @cached_property
    def _stub_names(self) -> StubNames:
        from mixbt.runtimes.hotspot.code.stub_names import StubNames

        return StubNames(self.vm)

    def is_continuation_stubs(self, blob: Blob) -> bool:
        # JDK 19 and 20 numbered their blobs of stubs.
        name = "StubRoutines (3)" if self.vm.release in (19, 20) else "StubRoutines (continuation"
        return blob.name.startswith(name)

    def site_in_stub(self, blob: Blob, pc: int) -> Site:
        routine = self._stub_names.at(pc) if blob.name.startswith("StubRoutines") else None
        if routine is None:
            return stub_site(blob.name)
        return stub_site("call_stub" if "call_stub" in routine else f"StubRoutines::{routine}")

    def place_between_safepoints(self, code: CompiledMethod, frame: MachineFrame) -> CompiledPlace:
        from mixbt.runtimes.hotspot.code.between_safepoints import CertainPlace, certain_place

        if code.is_wrapper:
            return CompiledPlace(self.vm, code, frame.pc, None, exact=False)
        # Samples find a hot loop at the same few instructions, and no two compilations have the same id.
        key = code.address, code.compile_id, frame.pc, frame.interrupted
        if known := self._certain_places.get(key):
            certain = CertainPlace([self.vm.metadata.method(address) for address in known[0]], list(known[1]))
        else:
            certain = certain_place(self.vm, code, frame)
            if len(self._certain_places) >= _KEPT_PLACES:
                self._certain_places.clear()
            self._certain_places[key] = [method.address for method in certain.methods], list(certain.sites)
        return CompiledPlace(self.vm, code, frame.pc, certain, exact=False)

    def interpreter_at(self, pc: int) -> Interpreter | None:
        interpreter = self._interpreter
        if interpreter is None:
            queue = self.vm.structs.static("AbstractInterpreter", "_code")
            if not queue:
                return None
            interpreter = Interpreter(self.vm, queue)
            # It is still being generated unless some thread has run in it.
            if not interpreter.low <= pc < interpreter.high:
                return None
            self._interpreter = interpreter
            self.vm.opcode_names = interpreter.opcode_names
        return interpreter if interpreter.low <= pc < interpreter.high else None

    def is_entry(self, pc: int) -> bool:
        if not self._call_stub_return:
            self._call_stub_return = self.vm.structs.static("StubRoutines", "_call_stub_return_address")
        return pc == self._call_stub_return

    def call_site(self, code: CompiledMethod, pc: int, sp: int, fp: int | None = None) -> CallSite | None:
        """The place and rule of the call that returns to `pc`.

        For a frame that has been deoptimised, it is the call that it was in when that happened.
        """
        saved_at = code.original_pc_offset(pc)
        if saved_at is not None:
            pc = self.vm.memory.u64(sp + saved_at)
        site = self.call_sites.get(pc)
        if site is None:
            safepoint = self._safepoint(code, pc)
            # A wrapper has no scopes, but it has a frame pointer, which shows whether it has pushed more.
            is_whole_wrapper = code.is_wrapper and (
                fp == sp + code.frame_size - LINKAGE or self._has_oop_map(code, pc)
            )
            if safepoint is None and not is_whole_wrapper:
                return None
            place = CompiledPlace(self.vm, code, pc, safepoint, exact=True)
            site = self.call_sites[pc] = CallSite(place, sized_rule(self.vm.arch, code.frame_size))
        return site

    @on_error(False)
    def leads_to_caller(self, rule: UnwindRule, frame: MachineFrame, *, may_be_native: bool) -> bool:
        """Whether a rule that was worked out, not recorded, gives a frame that is making a call."""
        vm = self.vm
        caller = unwind(rule, frame, vm.memory, vm.arch)
        if caller is None:
            return False
        if not vm.code_low <= caller.pc < vm.code_high:
            return may_be_native and self.mid_code.runner.follows_call(caller.pc)
        if interpreter := self.interpreter_at(caller.pc):
            fp = caller.registers.get(vm.arch.fp, 0)
            return fp > frame.sp and (may_be_native or bool(interpreter.frame(caller.pc, caller.sp, fp)))
        blob = vm.code.blob_at(caller.pc)
        if isinstance(blob, CompiledMethod) and self.call_site(blob, caller.pc, caller.sp):
            return True
        return blob is not None and (
            self.is_continuation_stubs(blob) or self.mid_code.runner.follows_call(caller.pc)
        )

    def code_at(self, address: int) -> Code | None:
        vm = self.vm
        if interpreter := self.interpreter_at(address):
            site = stub_site(f"interpreter: {interpreter.description(interpreter.codelet_at(address))}")
            return Code("interpreter", [site], interpreter.codelet_at(address).start, self.interpreted_rule)
        blob = vm.code.blob_at(address)
        if blob is None:
            return None
        if not isinstance(blob, CompiledMethod):
            rule = self.entry_rule if self.is_entry(address) else None
            return Code("stub", [self.site_in_stub(blob, address)], blob.code_start, rule)
        kind = (
            "native method wrapper" if blob.is_wrapper else f"JIT code ({_COMPILERS.get(blob.tier, 'JVMCI')})"
        )
        safepoint = self._safepoint(blob, address)
        sites = CompiledPlace(vm, blob, address, safepoint, exact=False).sites
        return Code(kind, sites, blob.code_start, safepoint and sized_rule(vm.arch, blob.frame_size))

    def stack_map_at(self, address: int) -> StackMap | None:
        vm = self.vm
        blob = vm.code.blob_at(address) if vm.code_low <= address < vm.code_high else None
        return None if blob is None else vm.oop_maps.stack_map(blob, address)

    def _safepoint(self, code: CompiledMethod, pc: int) -> Safepoint | None:
        """The record of this pc, if it is a safepoint's. Only those have variables, which is quick to see."""
        record = code.safepoint(pc)
        if record is None or any(scope.locals_offset for scope in record.scopes):
            return record
        return record if self.vm.oop_maps.is_safepoint(code, pc) else None

    def _has_oop_map(self, code: CompiledMethod, pc: int) -> bool:
        return code.frame_size > 0 and self.vm.oop_maps.at(code, pc) is not None
