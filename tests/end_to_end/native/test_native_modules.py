"""Code that is not where its file was loaded, or whose file is gone; and data, which is never a frame."""

import re
import struct

import pytest

from mixbt.formats.elf.file import Elf
from tests.support import cores, dotnet, frontends, native, programs
from tests.support.subjects import Launch


def stack_of(how, layout):
    program = programs.compile_program("native/moved_code.c", flags=[f"-Wl,-z,{layout}"])
    return frontends.CLI.stacks(cores.kernel_core(Launch([program, how]))).stopped


@pytest.mark.parametrize("layout", ["separate-code", "noseparate-code"])
@pytest.mark.parametrize("how", ["anonymous", "twice"])
def test_moved_code_keeps_its_names_and_lines(how, layout):
    stack = stack_of(how, layout)

    assert (stack.functions[:3], stack.notes) == (["crash", "inner", "main"], [])
    assert {frame.brief[1] for frame in stack.frames[:3]} == {"moved_code.c"}


def test_a_call_into_data_has_a_note_and_its_callers():
    stack = stack_of("data", "separate-code")

    assert (stack.functions[0], stack.functions[-1]) == ("main", "_start")
    assert re.fullmatch("the program counter 0x[0-9a-f]+ is in the data of moved_code", *stack.notes)


def test_a_library_that_is_deleted_after_the_debugger_has_loaded_it(debugger):
    (library,) = native.copied(programs.compile_library("native/fibers.c", flags=["-O1", "-fno-inline"]))

    stack = debugger.stacks(
        dotnet.calling_back(library, "delete", env={"FIBER_KIND": "none", "FIBER_STACK": "low"})
    ).stopped

    shown = [frame.function for frame in stack.frames if frame.kind != "stub"]
    assert (shown[:5], stack.notes) == (["crash", "Foreign.Back", "on_fiber", "enter", "Foreign.Work"], [])


def with_moved_segment_table(library):
    """As patchelf may leave a library: with the table in a segment whose address is not its offset."""
    data = bytearray(library.read_bytes())
    header = Elf(bytes(data), "library").header
    table = data[header.segments_offset :][: header.segment_count * header.segment_size]
    offset = data.index(b"room for the segments") + 2 * 4096
    data[offset : offset + len(table)] = table
    struct.pack_into("<Q", data, 32, offset)
    library.write_bytes(data)
    return library


def test_a_library_whose_table_of_segments_was_moved():
    built = programs.compile_library("native/fibers.c", "native/room.c", flags=["-O1", "-fno-inline"])
    library = with_moved_segment_table(*native.copied(built))
    launch = dotnet.calling_back(library, env={"FIBER_KIND": "none", "FIBER_STACK": "low"})

    stack = frontends.CLI.stacks(cores.kernel_core(launch)).stopped

    shown = [frame.function for frame in stack.frames if frame.kind != "stub"]
    assert (shown[:5], stack.notes) == (["crash", "Foreign.Back", "on_fiber", "enter", "Foreign.Work"], [])
