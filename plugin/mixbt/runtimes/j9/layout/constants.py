"""The VM's numbers that the readers are written for, each under its name in the DDR blob.

They have been the same in every release, and are compared with the target's as it is attached. So are the
versions that the VM raises when it changes an encoding. Whatever rests on a number that differs is withheld.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from mixbt.formats.j9.ddr import Blob
from mixbt.formats.j9.jit_maps import BYTECODE_INDEX_BITS, CALL_INDEX_BITS

_Table = Callable[[Blob, str], dict[str, int]]


class Part(Enum):
    FRAMES = "Java frames"
    LINES = "Java lines and variable names"
    VALUES = "Java objects"
    LOCKS = "Java locks"
    VIRTUAL_THREADS = "unmounted virtual threads"


class Assumption(NamedTuple):
    part: Part
    structure: str
    name: str
    value: int
    table: _Table = Blob.constants


ASSUMPTIONS: list[Assumption] = []


class _Group(NamedTuple):
    """The constants, offsets or bit widths of one of the blob's structures."""

    part: Part
    structure: str
    prefix: str = ""
    table: _Table = Blob.constants

    def __call__(self, name: str, value: int) -> int:
        ASSUMPTIONS.append(Assumption(self.part, self.structure, self.prefix + name, value, self.table))
        return value


# The way to the blob, which oti/j9nonbuilder.h keeps fixed for dump readers.
_ras = _Group(Part.FRAMES, "J9RAS", table=Blob.fields)
RAS_DDR_DATA = _ras("ddrData", 24)
RAS_MAIN_THREAD_OFFSET = _ras("mainThreadOffset", 32)

# A small pc is the type of a frame.
_frame = _Group(Part.FRAMES, "J9SFStackFrame", "J9SF_")
END_OF_STACK = _frame("FRAME_TYPE_END_OF_STACK", 0)
SPECIAL_TYPE = _frame("FRAME_TYPE_GENERIC_SPECIAL", 1)
METHOD_TYPE = _frame("FRAME_TYPE_METHOD", 2)
INTERNAL_NATIVE_TYPE = _frame("FRAME_TYPE_NATIVE_METHOD", 3)
JIT_RESOLVE_TYPE = _frame("FRAME_TYPE_JIT_RESOLVE", 5)
JIT_JNI_TYPE = _frame("FRAME_TYPE_JIT_JNI_CALLOUT", 6)
JNI_TYPE = _frame("FRAME_TYPE_JNI_NATIVE_METHOD", 7)
METHOD_HANDLE_TYPE = _frame("FRAME_TYPE_METHODTYPE", 8)
MAX_FRAME_TYPE = _frame("MAX_SPECIAL_FRAME_TYPE", 16)
INVISIBLE = _frame("A0_INVISIBLE_TAG", 2)
A0_TAGS = INVISIBLE | _frame("A0_REPORT_FRAME_POP_TAG", 1)

_flag = _Group(Part.FRAMES, "J9StackWalkConstants", "J9_STACK_FLAGS_")
JIT_RESOLVE = _flag("JIT_RESOLVE_FRAME", 0x80000)
JIT_CALL_IN = _flag("JIT_CALL_IN_FRAME", 0x10000000)
JIT_JNI_CALL_OUT = _flag("JIT_JNI_CALL_OUT_FRAME", 0x20000000)
JIT_NATIVE_TRANSITION = _flag("JIT_NATIVE_TRANSITION", 0x40000000)
JIT_TRANSITIONS = JIT_RESOLVE | JIT_CALL_IN | JIT_JNI_CALL_OUT | JIT_NATIVE_TRANSITION
JNI_REFS_REDIRECTED = _flag("JNI_REFS_REDIRECTED", 0x10000)
HAS_JNI_POOL = _flag("CALL_OUT_FRAME_ALLOCATED", 0x20000)
RESOLVE_TYPE_MASK = _flag("JIT_FRAME_SUB_TYPE_MASK", 0x1F00000)
STATIC_RESOLVE = _flag("JIT_STATIC_METHOD_RESOLVE", 0x100000)
SPECIAL_RESOLVE = _flag("JIT_SPECIAL_METHOD_RESOLVE", 0x200000)
DATA_RESOLVE = _flag("JIT_DATA_RESOLVE", 0x300000)
LOOKUP_RESOLVE = _flag("JIT_LOOKUP_RESOLVE", 0x400000)
VIRTUAL_RESOLVE = _flag("JIT_VIRTUAL_METHOD_RESOLVE", 0x500000)
INTERFACE_RESOLVE = _flag("JIT_INTERFACE_METHOD_RESOLVE", 0x600000)
STACK_OVERFLOW_RESOLVE = _flag("JIT_STACK_OVERFLOW_RESOLVE_FRAME", 0x700000)
RECOMPILATION_RESOLVE = _flag("JIT_RECOMPILATION_RESOLVE", 0x900000)
FAILED_METHOD_LOCK_RESOLVE = _flag("JIT_FAILED_METHOD_MONITOR_ENTER_RESOLVE", 0x1000000)
EXCEPTION_CATCH_RESOLVE = _flag("JIT_EXCEPTION_CATCH_RESOLVE", 0x1100000)
RETURN_TABLE_SIZE = _Group(Part.FRAMES, "J9StackWalkConstants")("J9SW_JIT_RETURN_TABLE_SIZE", 9)

_const = _Group(Part.FRAMES, "J9Consts", "J9_")
VM_ACCESS = _const("PUBLIC_FLAGS_VM_ACCESS", 0x20)
CONSTANT_POOL_TAGS = _const("STARTPC_STATUS", 0xF)
# Why the bytecode loop was entered. It stays in the thread's `returnValue` until that is next used.
CALLED_BY_COMPILED_CODE = (
    _const("BCLOOP_J2I_TRANSITION", 0xB),
    _const("BCLOOP_J2I_INVOKE_EXACT", 0xC),
    _const("BCLOOP_J2I_VIRTUAL", 0xD),
)
RETURNED_TO_BY_COMPILED_CODE = (
    _const("BCLOOP_RETURN_FROM_JIT", 0x11),
    _const("BCLOOP_RETURN_FROM_JIT_CTOR", 0x12),
)

_metadata = _Group(Part.FRAMES, "J9JITExceptionTable", "JIT_METADATA_")
WIDE_MAP_OFFSETS = _metadata("GC_MAP_32_BIT_OFFSETS", 0x2)
IS_STUB = _metadata("IS_STUB", 0x4)

# The bits of a place in the JIT's maps, as formats/j9/jit_maps.py splits them.
_bits = _Group(Part.FRAMES, "TR_ByteCodeInfo", table=Blob.bit_widths)
_bits("_doNotProfile", 1)
_bits("_isSameReceiver", 1)
_bits("_callerIndex", CALL_INDEX_BITS)
_bits("_byteCodeIndex", BYTECODE_INDEX_BITS)

# The order of the registers in the JIT's maps on x86-64. On AArch64 it is that of their numbers.
X86_64_REGISTERS = ("rax", "rbx", "rcx", "rdx", "rdi", "rsi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16)))
for _index, _name in enumerate(X86_64_REGISTERS):
    _Group(Part.VALUES, "J9JITGPRSpillArea", "jitGPRs.named.", table=Blob.fields)(_name, 8 * _index)

_modifier = _Group(Part.FRAMES, "J9JavaAccessFlags", "J9Acc")
STATIC = _modifier("Static", 0x8)
SYNCHRONIZED = _modifier("Synchronized", 0x20)
NATIVE = _modifier("Native", 0x100)
EMPTY_METHOD = _modifier("EmptyMethod", 0x4000)
OBJECT_CONSTRUCTOR = _modifier("MethodObjectConstructor", 0x400000)

_section = _Group(Part.LINES, "J9JavaAccessFlags", "J9AccMethodHas")
HAS_EXTENDED_MODIFIERS = _section("ExtendedModifiers", 0x4000000)
HAS_GENERIC_SIGNATURE = _section("GenericSignature", 0x2000000)
HAS_EXCEPTION_INFO = _section("ExceptionInfo", 0x20000)
HAS_ANNOTATIONS = (
    _section("MethodAnnotations", 0x20000000),
    _section("ParameterAnnotations", 0x40000000),
    _section("DefaultAnnotation", 0x80000000),
)
HAS_DEBUG_INFO = _section("DebugInfo", 0x40000)
HAS_STACK_MAP = _section("StackMap", 0x10000000)
HAS_PARAMETERS = _section("MethodParameters", 0x800000)
_extended = _Group(Part.LINES, "J9CfrClassFile", "CFR_METHOD_EXT_HAS_")
EXTENDED_HAS_ANNOTATIONS = (
    _extended("METHOD_TYPE_ANNOTATIONS", 0x1),
    _extended("CODE_TYPE_ANNOTATIONS", 0x2),
)

_optional = _Group(Part.LINES, "J9NonbuilderConstants", "J9_ROMCLASS_OPTINFO_")
HAS_SOURCE_FILE = _optional("SOURCE_FILE_NAME", 0x1)
HAS_SOURCE_MAP = _optional("SOURCE_DEBUG_EXTENSION", 0x4)

_pool = _Group(Part.VALUES, "J9ConstantPool", "J9CPTYPE_")
CONSTANT_DESCRIPTORS = {
    _pool("INT", 3): "I",
    _pool("FLOAT", 4): "F",
    _pool("LONG", 5): "J",
    _pool("DOUBLE", 6): "D",
}
CONSTANT_DYNAMIC = _pool("CONSTANT_DYNAMIC", 17)

_class = _Group(Part.VALUES, "J9JavaAccessFlags", "J9AccClass")
RAM_ARRAY = _class("RAMArray", 0x10000)
DEPTH_MASK = _class("DepthMask", 0xFFFF)
REPLACED_OR_DYING = _class("HotSwappedOut", 0x4000000) | _class("Dying", 0x8000000)
RAM_CLASS_SEGMENT = _Group(Part.VALUES, "J9MemorySegment")("MEMORY_TYPE_RAM_CLASS", 0x10000)
INITIALISED = _Group(Part.VALUES, "J9ClassInitFlags")("J9ClassInitSucceeded", 1)

_field = _Group(Part.VALUES, "J9FieldFlags", "J9Field")
FIELD_HAS_CONSTANT = _field("FlagConstant", 0x400000)
FIELD_DOUBLE_SIZE = _field("SizeDouble", 0x40000)
FIELD_HAS_GENERIC_SIGNATURE = _field("FlagHasGenericSignature", 0x40000000)
FIELD_HAS_ANNOTATIONS = (
    _field("FlagHasFieldAnnotations", 0x20000000),
    _field("FlagHasTypeAnnotations", 0x800000),
)

_header = _Group(Part.VALUES, "J9Consts", "J9_")
CLASS_ALIGNMENT = _header("REQUIRED_CLASS_ALIGNMENT", 0x100)
HEAP_HOLE = _header("GC_OBJ_HEAP_HOLE", 0x1)
FORWARDED = _Group(Part.VALUES, "MM_ForwardedHeader")("OMR_FORWARDED_TAG", 0x4)

_public = _Group(Part.LOCKS, "J9Consts", "J9_PUBLIC_FLAGS_")
HALT_FOR_EXCLUSIVE = _public("HALT_THREAD_EXCLUSIVE", 0x1)
VM_ACCESS = _public("VM_ACCESS", 0x20)
THREAD_WAITING = _public("THREAD_WAITING", 0x100)
THREAD_BLOCKED = _public("THREAD_BLOCKED", 0x200)
THREAD_SLEEPING = _public("THREAD_SLEEPING", 0x400)
THREAD_PARKED = _public("THREAD_PARKED", 0x20000)
THREAD_TIMED = _public("THREAD_TIMED", 0x80000)
EXCLUSIVE_PENDING = _Group(Part.LOCKS, "J9Consts")("J9_XACCESS_PENDING", 1)

_os_thread = _Group(Part.LOCKS, "J9AbstractThread", "J9THREAD_FLAG_")
OS_BLOCKED = _os_thread("BLOCKED", 0x1)
OS_WAITING = _os_thread("WAITING", 0x2)
OS_SLEEPING = _os_thread("SLEEPING", 0x40)
OS_PARKED = _os_thread("PARKED", 0x40000)

_lock = _Group(Part.LOCKS, "J9Object", "OBJECT_HEADER_LOCK_")
LOCK_INFLATED = _lock("INFLATED", 0x1)
LOCK_RESERVED = _lock("RESERVED", 0x4)
LOCK_LEARNING = _lock("LEARNING", 0x8)
LOCK_DEPTH = _lock("RECURSION_MASK", 0xF0)
LOCK_LEARNING_DEPTH = _lock("LEARNING_RECURSION_MASK", 0xC0)
LOCK_BITS = _lock("BITS_MASK", 0xFF)

_continuation = _Group(Part.VIRTUAL_THREADS, "J9Consts", "J9_GC_CONTINUATION_STATE_")
CONTINUATION_STARTED = _continuation("STARTED", 0x1)
CONTINUATION_FINISHED = _continuation("FINISHED", 0x2)
CONTINUATION_CARRIER = _continuation("CARRIERID_MASK", 0xFFFFFF00) | 0xFFFFFFFF << 32

for _part, _name, _version in (
    (Part.FRAMES, "VM_MAJOR_VERSION", 2),
    (Part.FRAMES, "FOUR_BYTE_OFFSETS_VERSION", 1),
    (Part.LINES, "ALG_ROM_HELP_VERSION", 1),
    (Part.LINES, "VM_LINE_NUMBER_TABLE_VERSION", 1),
    (Part.LINES, "VM_LOCAL_VARIABLE_TABLE_VERSION", 1),
    (Part.VALUES, "ALG_VM_BYTECODE_VERSION", 1),
    (Part.VALUES, "ALG_GC_ARRAYLET_OBJECT_MODEL_VERSION", 2),
    (Part.VALUES, "ALG_VM_JAVA_LANG_STRING_VERSION", 1),
    (Part.VALUES, "J9_OBJECT_FIELD_OFFSET_ITERATOR_VERSION", 1),
):
    _Group(_part, "DDRAlgorithmVersions")(_name, _version)


class Proof(NamedTuple):
    contradictions: dict[Part, str]
    """For each part that must be withheld, the first number that differs."""
    unstated: int
    """How many of the numbers the blob does not give."""


def prove(blob: Blob) -> Proof:
    contradictions: dict[Part, str] = {}
    unstated = 0
    for part, structure, name, value, table in ASSUMPTIONS:
        actual = table(blob, structure).get(name)
        if actual is None:
            unstated += 1
        # Some generators extend the sign of a 32-bit constant.
        elif actual & 0xFFFFFFFF != value:
            contradictions.setdefault(
                part, f"this build's {name} is {actual:#x}, and mixbt knows only {value:#x}"
            )
    return Proof(contradictions, unstated)
