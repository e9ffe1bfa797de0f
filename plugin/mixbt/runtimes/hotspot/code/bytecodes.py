"""The types in a method's slots, from bytecode that the VM has rewritten (interpreter/rewriter.cpp)."""

from mixbt.formats.java import bytecode as java
from mixbt.formats.java.bytecode import Flow, Handler, SlotKinds, fixed_length, kinds_of, switch_offsets
from mixbt.formats.java.names import parameter_descriptors
from mixbt.formats.reader import ByteReader
from mixbt.languages.java.values import OBJECT, Declared, argument_slots, unnamed_locals
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.process.target import Target
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.hotspot.code.metadata import Metadata, Method

# interpreter/bytecodes.hpp: what each of the VM's own opcodes stands for. Those that fuse two instructions
# leave the second in place.
_FIRST_PRIVATE = 203
_STANDARD = (
    *[java.GETFIELD] * 8,
    *[java.PUTFIELD] * 9,
    *[java.ALOAD_0] * 4,
    *[java.ILOAD] * 3,
    *(java.INVOKEVIRTUAL, java.LOOKUPSWITCH, java.LOOKUPSWITCH, java.LDC, java.LDC_W, java.RETURN),
    *(java.INVOKEVIRTUAL, java.GETFIELD, java.PUTFIELD, java.ALOAD_0, java.ILOAD),
)
# The first of each run of those, by its place among them.
_LANDMARKS = {
    0: "fast_agetfield",
    8: "fast_aputfield",
    17: "fast_aload_0",
    21: "fast_iload",
    24: "fast_invokevfinal",
    27: "fast_aldc",
    30: "invokehandle",
}
_TO_STANDARD = bytes((*range(_FIRST_PRIVATE), *_STANDARD, *range(_FIRST_PRIVATE + len(_STANDARD), 256)))
# Constant pool tags (JVM specification, 4.4).
_CONSTANT_TYPES = {3: "I", 4: "F", 5: "J", 6: "D"}
_DYNAMIC_CONSTANT = 17


class SlotTypes:
    """What a method's locals and operands hold at each instruction, worked out from its bytecode."""

    def __init__(self, target: Target, metadata: Metadata, opcode_names: dict[int, str]) -> None:
        if any(opcode_names.get(_FIRST_PRIVATE + index, name) != name for index, name in _LANDMARKS.items()):
            raise TargetError("this HotSpot build numbers its own bytecodes in an unknown way")
        self._memory, self._metadata, self._structs = target.memory, metadata, metadata.structs
        self._target = target

    @per_stop
    def live_locals(self, method: Method, bci: int) -> dict[int, str]:
        return flow_of(method).live_locals(bci)

    @per_stop
    def at(self, method: Method, bci: int) -> SlotKinds:
        arguments = kinds_of(argument.descriptor for argument in method.arguments)
        return flow_of(method).kinds(
            bci, arguments, method.max_locals, lambda opcode, at: self._descriptor(method, opcode, at)
        )

    def unnamed_locals(self, method: Method, bci: int) -> list[Declared]:
        return unnamed_locals(self.at(method, bci).local, argument_slots(method.arguments))

    def outgoing_slots(self, method: Method, bci: int) -> int:
        """How many stack slots the instruction hands to a callee."""
        opcode = _TO_STANDARD[ByteReader(method.bytecode, bci).u8()]
        if not java.INVOKEVIRTUAL <= opcode <= java.INVOKEDYNAMIC:
            return 0
        has_receiver = opcode not in (java.INVOKESTATIC, java.INVOKEDYNAMIC)
        return has_receiver + len(kinds_of(parameter_descriptors(self._descriptor(method, opcode, bci))))

    def _descriptor(self, method: Method, opcode: int, at: int) -> str:
        code, pool = method.bytecode, method.pool
        if opcode in (java.LDC, java.LDC_W, java.LDC2_W):
            if code[at] != opcode:
                return OBJECT
            index = int.from_bytes(code[at + 1 : at + fixed_length(opcode)], "big")
            tags = self._structs.read(pool, "ConstantPool", "_tags") + self._structs.offset(
                "Array<u1>", "_data"
            )
            tag = self._memory.u8(tags + index)
            if tag != _DYNAMIC_CONSTANT:
                return _CONSTANT_TYPES.get(tag, OBJECT)
        else:
            index = self._pool_index(pool, opcode, ByteReader(code, at + 1))
        # References and NameAndType entries are both two halves, of which the upper one leads on.
        name_and_type = self._metadata.pool_entry(pool, index) >> 16 & 0xFFFF
        return self._metadata.pool_symbol(pool, self._metadata.pool_entry(pool, name_and_type) >> 16 & 0xFFFF)

    def _pool_index(self, pool: int, opcode: int, operand: ByteReader) -> int:
        structs = self._structs
        cache = structs.read(pool, "ConstantPool", "_cache")
        if opcode == java.INVOKEDYNAMIC:
            kind, encoded = "Indy", operand.i32()
            index = max(encoded, ~encoded)
        else:
            kind, index = "Field" if opcode <= java.PUTFIELD else "Method", operand.u16()
        entries, entry = f"_resolved_{kind.lower()}_entries", f"Resolved{kind}Entry"
        if structs.has("ConstantPoolCache", entries):
            first = structs.read(cache, "ConstantPoolCache", entries) + WORD
            return structs.read(first + index * structs.size(entry), entry, "_cpool_index")
        address = cache + structs.size("ConstantPoolCache") + index * structs.size("ConstantPoolCacheEntry")
        return structs.read(address, "ConstantPoolCacheEntry", "_indices") & 0xFFFF


def flow_of(method: Method) -> Flow:
    return Flow(_standard(method.bytecode), [Handler(*row[:3]) for row in method.handlers()])


def _standard(rewritten: bytes) -> bytes:
    code = bytearray(rewritten)
    reader = ByteReader(code)
    while not reader.at_end:
        at = reader.position
        code[at] = opcode = _TO_STANDARD[reader.u8()]
        if opcode == java.WIDE:
            reader.skip(4 if reader.u8() == java.IINC else 2)
        elif opcode in (java.TABLESWITCH, java.LOOKUPSWITCH):
            reader.byte_order = ">"
            switch_offsets(reader, opcode)
        elif opcode > java.JSR_W:
            raise TargetError("the method's bytecode holds a Java debugger's breakpoint, or is damaged")
        else:
            reader.skip(fixed_length(opcode) - 1)
    return bytes(code)
