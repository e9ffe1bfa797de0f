"""What differs between releases in the heap. Each table is proven against the target before it is used.

From ets_runtime's method.h, js_pandafile.h, js_hclass.h, js_function.h, ecma_string.h, property_attributes.h
and mem/machine_code.h, at the heads of the release branches.
"""

from __future__ import annotations

from typing import NamedTuple

from mixbt.formats.ark.stack_maps import Encoding
from mixbt.runtimes.ark.layout.frame_types import (
    NUMBERING_3_2_0,
    NUMBERING_3_2_1,
    NUMBERING_4,
    NUMBERING_5,
    Numbering,
)

FUNCTION_METHOD = 32
"""Of a function or a proxy."""
FUNCTION_CODE_ENTRY = 40
"""From 5.0. From 5.1 it holds a native function's address too."""
METHOD_CONSTANT_POOL = 8


class MethodLayout(NamedTuple):
    call_field: int
    code: int
    """The bytecode, or the native function. One more pointer follows, and then the literal info."""
    panda_file: int
    """From a JSPandaFile to its panda_file::File, which starts with the address of the .abc image."""


METHOD_3_2 = MethodLayout(24, 32, 136)
METHOD_3_2_CODE_ENTRY = 40
_METHOD_4_0 = MethodLayout(24, 32, 0)
_METHOD_4_1 = MethodLayout(40, 48, 0)
_METHOD_5 = MethodLayout(16, 24, 0)
METHOD_LAYOUTS = (_METHOD_5, _METHOD_4_1, _METHOD_4_0, METHOD_3_2)


class MachineCodeLayout(NamedTuple):
    """The heap object that describes a JIT-compiled function."""

    code_size: int
    code: int
    map_size: int
    entry_point: int
    payload: int
    entries_size: int | None = None
    """5.0: function entries start the payload, which is aligned to 16."""
    fp_delta: int = 0
    """From 5.1: followed by the size, the count of saved registers, and those."""


_CODE_5_0 = MachineCodeLayout(24, 28, 36, 40, 48, entries_size=20)
_CODE_5_1 = MachineCodeLayout(20, 24, 32, 36, 320, fp_delta=44)
_CODE_6 = MachineCodeLayout(28, 32, 40, 56, 344, fp_delta=64)


class Types(NamedTuple):
    """The numbers that one release gives to the types of objects (JSType)."""

    functions: range
    array: int
    hidden_class: int
    bigint: int
    symbol: int
    method: int
    dictionary: int
    property_box: int
    tagged_arrays: tuple[int, ...]
    flat_string: int
    tree_string: int | None = None
    sliced_string: int | None = None
    outside_string: int | None = None
    """A constant or external string, whose characters are not in the heap."""

    @property
    def proxy(self) -> int:
        """The last of the types that are JS objects."""
        return self.hidden_class - 1


class Release(NamedTuple):
    name: str
    numberings: tuple[Numbering, ...]
    method: MethodLayout
    class_bits: int
    """In a hidden class: the type, as a byte; four bytes on, the counts of properties."""
    class_prototype: int
    """In a hidden class; the table of property names follows."""
    types: Types
    environment: int
    """In a function: the environment that it was made in."""
    outside_characters: int = 0
    slice_shift: int = 0
    stack_maps: Encoding = Encoding.PAIRED
    jit_code: int | None = None
    """In a function; its baseline code follows."""
    machine_code: tuple[MachineCodeLayout, ...] = ()
    parent_environment: int = 0
    """An index into an environment. Its variables start two slots on."""
    has_untagged_fields: bool = True
    """Whether compiled code keeps numbers in objects untagged. In 3.2 the same bits are only a hint."""
    exception_to_frame: int = 24
    """In a JSThread: how far the pending exception lies before the current frame (js_thread.h)."""


_TYPES_3_2 = Types(range(3, 21), 78, 112, 114, 130, 141, 118, 136, (115, 120), 113)
_TYPES_4_0 = Types(range(3, 21), 78, 112, 116, 132, 143, 120, 138, (117, 122), 113, 115, None, 114)
_TYPES_4_1 = Types(range(4, 25), 83, 117, 122, 141, 154, 127, 147, (123, 131), 118, 121, 120, 119)
_TYPES_5 = Types(range(4, 26), 94, 143, 148, 168, 181, 154, 174, (149, 158), 144, 147, 146, 145)
_TYPES_6_0 = Types(range(9, 31), 99, 149, 150, 171, 185, 157, 178, (151, 161), 1, 3, 2)
_TYPES_6_1 = Types(range(11, 34), 102, 152, 153, 176, 190, 162, 183, (154, 166), 1, 3, 2, 4)
_TYPES_7 = Types(range(11, 34), 102, 152, 153, 177, 191, 162, 184, (154, 167), 1, 3, 2, 4)

_RELEASE_6_0 = Release(
    "6.0", (NUMBERING_5,), _METHOD_5, 8, 16, _TYPES_6_0, 64, 24, 2, Encoding.FLAGGED, 72, (_CODE_6,), 1
)
RELEASES = (
    _RELEASE_6_0._replace(name="7.0", types=_TYPES_7, jit_code=88),
    _RELEASE_6_0._replace(name="6.1", types=_TYPES_6_1, jit_code=88, exception_to_frame=8),
    _RELEASE_6_0._replace(exception_to_frame=8),
    Release(
        "5.0 or 5.1",
        (NUMBERING_5,),
        _METHOD_5,
        72,
        8,
        _TYPES_5,
        64,
        32,
        jit_code=72,
        machine_code=(_CODE_5_0, _CODE_5_1),
    ),
    Release("4.1", (NUMBERING_4,), _METHOD_4_1, 80, 8, _TYPES_4_1, 56, 32),
    Release("4.0", (NUMBERING_4,), _METHOD_4_0, 72, 8, _TYPES_4_0, 48, 20),
    Release(
        "3.2",
        (NUMBERING_3_2_0, NUMBERING_3_2_1),
        METHOD_3_2,
        56,
        8,
        _TYPES_3_2,
        48,
        stack_maps=Encoding.FIXED,
        has_untagged_fields=False,
    ),
)


class ThreadLayout(NamedTuple):
    """Where a JSThread keeps its fields.

    They move with every new stub or build option, so these offsets are only tried first.
    """

    current_frame: int
    """The leave frame follows."""
    thread_id: int
    """The EcmaVM follows, in the next pointer."""


THREAD_LAYOUTS = (
    ThreadLayout(6992, 24400),  # 7.0
    ThreadLayout(6968, 23928),  # 6.1
    ThreadLayout(6904, 23648),  # 6.0
    ThreadLayout(3976, 18264),  # 5.1.0
    ThreadLayout(3952, 17216),  # 5.0.3
    ThreadLayout(3952, 17168),  # 5.0.0
    ThreadLayout(3760, 11632),  # 4.1
    ThreadLayout(3600, 8408),  # 4.0
    ThreadLayout(2736, 10408),  # 3.2
)
THREAD_LAYOUTS_32 = (ThreadLayout(1992, 9216),)  # 5.0.3
