"""From a ROM method's bytecodes back to standard ones, index for index.

The class loader (runtime/bcutil/ClassFileOracle.cpp) puts operands in the machine's byte order and brings in
opcodes of its own (runtime/oti/bcnames.h). Constant-pool operands are left as they are.
"""

from mixbt.formats.java import bytecode as standard
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

NEWDUP = 216
INVOKEINTERFACE2 = 231
INVOKESTATICSPLIT = 234
INVOKESPECIALSPLIT = 235
LDC2DW = 249

_IINCW, _ILOADW, _ISTOREW = 213, 217, 222
_WIDE_FORMS = {
    _IINCW: standard.IINC,
    **{_ILOADW + kind: standard.ILOAD + kind for kind in range(5)},
    **{_ISTOREW + kind: standard.ISTORE + kind for kind in range(5)},
}
# aload0getfield and newdup only announce the instruction that follows them, which is still there.
_RENAMED = {
    215: standard.ALOAD_0,
    NEWDUP: standard.NEW,
    232: standard.INVOKEVIRTUAL,  # invokehandle
    233: standard.INVOKEVIRTUAL,  # invokehandlegeneric
    INVOKEINTERFACE2: standard.INVOKEINTERFACE,
    INVOKESTATICSPLIT: standard.INVOKESTATIC,
    INVOKESPECIALSPLIT: standard.INVOKESPECIAL,
    LDC2DW: standard.LDC2_W,
    # The VM's own forms of return, from returnFromConstructor to returnZ.
    **dict.fromkeys((228, 229, 236, 237, 238, 239), standard.RETURN),
}


def standard_opcode(opcode: int) -> int:
    return _RENAMED.get(opcode, opcode)


def standard_code(rom_code: bytes) -> bytes:
    code = bytearray(rom_code)
    at = 0
    while at < len(code):
        opcode = code[at] = standard_opcode(code[at])
        if opcode in _WIDE_FORMS:
            end = at + (6 if opcode == _IINCW else 4)
            index = ByteReader(rom_code, at + 1).take(3)[1::-1]
            code[at : at + 4] = bytes((standard.WIDE, _WIDE_FORMS[opcode])) + index
        elif opcode in (standard.TABLESWITCH, standard.LOOKUPSWITCH):
            reader = ByteReader(rom_code, at + 1)
            standard.switch_offsets(reader, opcode)
            end = reader.position
            for word in range(at + 4 & ~3, end, 4):
                code[word : word + 4] = rom_code[word : word + 4][::-1]
        elif opcode == standard.WIDE:
            raise TargetError("a ROM method holds an opcode that OpenJ9 never keeps")
        else:
            end = at + standard.fixed_length(opcode)
            if opcode in standard.SHORT_BRANCHES or opcode == standard.GOTO_W:
                code[at + 1 : end] = rom_code[at + 1 : end][::-1]
        at = end
    return bytes(code)
