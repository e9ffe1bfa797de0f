"""What a method's bytecodes, constant pool and stack map say about the slots of its frames."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from mixbt.formats.j9 import bytecodes, slot_types
from mixbt.formats.j9.verifier_maps import MapFrame, map_frames
from mixbt.formats.java import bytecode as standard
from mixbt.formats.java.bytecode import Flow, Handler, SlotKinds
from mixbt.formats.java.names import class_name
from mixbt.languages.java.values import OBJECT
from mixbt.model.errors import TargetError
from mixbt.model.verifier_maps import TypesAt
from mixbt.runtimes.common.caches import per_object
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.j9.code.methods import Method
from mixbt.runtimes.j9.layout.constants import CONSTANT_DESCRIPTORS, CONSTANT_DYNAMIC, STATIC, Part

_METHOD_HANDLES = "java/lang/invoke/"
_SPLIT_TABLES = {
    bytecodes.INVOKESTATICSPLIT: "staticSplitMethodRefIndexes",
    bytecodes.INVOKESPECIALSPLIT: "specialSplitMethodRefIndexes",
}
_MAX_STACK_MAP_SIZE = 16 << 20


class MethodCode:
    def __init__(self, method: Method) -> None:
        self._method = method
        self._vm = method.vm

    @per_object
    @on_error(None)
    def live_locals(self, bci: int) -> dict[int, str] | None:
        """The locals that the collector updates (stackmap/localmap.c). None if they cannot be told."""
        return self._flow.live_locals(bci)

    @per_object
    def kinds(self, bci: int) -> SlotKinds:
        arguments = standard.kinds_of(each.descriptor for each in self._method.arguments)
        return self._flow.kinds(bci, arguments, self._method.local_slots, self._descriptor_at)

    def may_call(self, bci: int, callee: Method) -> bool:
        """Whether the instruction may call `callee`. False if it plainly calls another method, or none."""
        opcode = self._code[bci]
        if not standard.INVOKEVIRTUAL <= bytecodes.standard_opcode(opcode) <= standard.INVOKEDYNAMIC:
            return not any(self._code)
        if opcode != standard.INVOKEDYNAMIC:
            index = self._pool_index(bci)
            if self._member(index) == (callee.name, callee.descriptor):
                return True
            owner = self._vm.u32(self._pool_entry(index), "J9ROMMethodRef", "classRefCPIndex")
            if not self._class_at(owner).startswith(_METHOD_HANDLES):
                return False
        # Method handles call methods of any name, by way of their own package.
        caller = self._method
        return callee is not caller and any(
            each.class_name.startswith(_METHOD_HANDLES) for each in (caller, callee)
        )

    def verifier_frames(self) -> Iterator[MapFrame]:
        method, memory = self._method, self._vm.memory
        arguments = [slot_types.of_descriptor(each.descriptor) for each in method.arguments]
        if not method.modifiers & STATIC:
            unborn = method.name == "<init>" and method.class_name != "java/lang/Object"
            arguments[0] = (
                (slot_types.UNINITIALISED_THIS,) if unborn else slot_types.of_class(method.class_name)
            )
        address = method.sections.stack_map
        size = memory.u32(address) - 4 if address else 0
        if size > _MAX_STACK_MAP_SIZE:
            raise TargetError(f"the stack map of {method.function} is damaged")
        data = memory.read(address + 4, size) if address else b""
        return map_frames(data, arguments, self._class_at, self._created_at)

    def verifier_types(self) -> Iterator[TypesAt]:
        """Each entry of the method's stack map, spelled as the VM's own dumper does."""
        for bci, local, stack in self.verifier_frames():
            yield TypesAt(bci, *(slot_types.spell(chain.from_iterable(each)) for each in (local, stack)))

    @cached_property
    def _code(self) -> bytes:
        return self._vm.memory.read(self._method.original_code, self._method.code_size)

    @cached_property
    def _flow(self) -> Flow:
        vm, table = self._vm, self._method.sections.exceptions
        if Part.VALUES in vm.proof.contradictions:
            raise TargetError(vm.proof.contradictions[Part.VALUES])
        handlers = []
        if table:
            read_handler = vm.record("J9ExceptionHandler", startPC="I", endPC="I", handlerPC="I")
            first, size = table + vm.blob.size("J9ExceptionInfo"), vm.blob.size("J9ExceptionHandler")
            handlers = [Handler(*read_handler(first + index * size)) for index in range(vm.memory.u16(table))]
        return Flow(bytecodes.standard_code(self._code), handlers)

    def _descriptor_at(self, opcode: int, bci: int) -> str:
        vm, rom_class = self._vm, self._method.rom_class
        index = self._pool_index(bci)
        if opcode == standard.INVOKEDYNAMIC:
            return self._call_site(index)
        if opcode == standard.LDC2_W:
            return "D" if self._code[bci] == bytecodes.LDC2DW else "J"
        if opcode > standard.LDC2_W:
            return self._member(index)[1]
        kind = vm.memory.u8(vm.pointee(rom_class, "J9ROMClass", "cpShapeDescription") + index)
        if kind == CONSTANT_DYNAMIC:
            return vm.name_and_signature(vm.follow(self._pool_entry(index)))[1]
        return CONSTANT_DESCRIPTORS.get(kind, OBJECT)

    def _pool_index(self, bci: int) -> int:
        opcode = self._code[bci]
        # An invokeinterface2 and a nop come before each invokeinterface.
        start = bci + (3 if opcode == bytecodes.INVOKEINTERFACE2 else 1)
        index = int.from_bytes(self._code[start : start + (1 if opcode == standard.LDC else 2)], "little")
        if opcode in _SPLIT_TABLES:
            table = self._vm.pointee(self._method.rom_class, "J9ROMClass", _SPLIT_TABLES[opcode])
            return self._vm.memory.u16(table + 2 * index)
        return index

    def _pool_entry(self, index: int) -> int:
        vm, rom_class = self._vm, self._method.rom_class
        if index >= vm.u32(rom_class, "J9ROMClass", "romConstantPoolCount"):
            raise TargetError(f"{self._method.function} names constant {index}, which its class lacks")
        return rom_class + vm.blob.size("J9ROMClass") + index * vm.blob.size("J9ROMConstantPoolItem")

    def _member(self, index: int) -> tuple[str, str]:
        """The name and signature of a method or field, by its index in the constant pool."""
        vm = self._vm
        return vm.name_and_signature(
            vm.pointee(self._pool_entry(index), "J9ROMMethodRef", "nameAndSignature")
        )

    def _call_site(self, index: int) -> str:
        vm = self._vm
        sites = vm.pointee(self._method.rom_class, "J9ROMClass", "callSiteData")
        return vm.name_and_signature(vm.follow(sites + 4 * index))[1]

    def _class_at(self, index: int) -> str:
        return self._vm.utf8(self._vm.pointee(self._pool_entry(index), "J9ROMClassRef", "name"))

    def _created_at(self, bci: int) -> str:
        if bci < len(self._code) and bytecodes.standard_opcode(self._code[bci]) == standard.NEW:
            return class_name(self._class_at(self._pool_index(bci)))
        return f"bci_{bci}"
