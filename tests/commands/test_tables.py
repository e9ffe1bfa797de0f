"""`mixbt tables`, in the shell and in the debuggers."""

import pytest

from mixbt.formats.elf.file import Elf
from tests.support import native, processes, programs, tools
from tests.support.cli_frontend import MIXBT

OPAQUE_INNER = """\
function 0x0 <opaque_inner>, 29 bytes
  0x0  cfa=rsp+8 ra=[cfa-8]
  0x1  cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16]
  0x9  cfa=rsp+96 ra=[cfa-8] rbp=[cfa-16]
"""


@pytest.fixture(scope="module")
def sframe_object():
    return programs.compile_program("native/opaque_frames.S", flags=("-c", *native.sframe_flags(3)))


def tables(*arguments):
    return processes.run([*MIXBT, "tables", *arguments], check=False)


def test_the_whole_table(sframe_object):
    status, output = tables(sframe_object)

    assert status == 0
    assert output.startswith(f".sframe: version 3, x86-64, functions: 2\n{OPAQUE_INNER}function ")


def test_one_address(sframe_object):
    heading = OPAQUE_INNER.splitlines()[0]

    assert tables(sframe_object, "0x8") == (0, f"{heading}\n  0x8  cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16]\n")
    assert tables(sframe_object, "4096") == (0, ".sframe: no function covers 0x1000\n")


def test_stack_maps():
    status, output = tables(native.stack_map_object())

    assert status == 0
    assert "    #1: rdi\n    #2: rbp-8\n    #3: -5\n    #4: 0x12a05f200\n" in output
    assert ", derived from [rsp" in output


def test_a_debugger_prints_the_same_with_no_process(debugger, sframe_object):
    assert debugger.run(None, f"mixbt tables {sframe_object}") == tables(sframe_object).output


def test_each_kind_of_bad_file_gets_one_line(tmp_path, sframe_object):
    content = bytearray(sframe_object.read_bytes())
    content[Elf.open(str(sframe_object)).section(".sframe").offset + 10] = 0xFF
    (tmp_path / "damaged").write_bytes(content)
    (tmp_path / "text").write_text("not a program")
    complaints = {
        tmp_path / "absent": "No such file",
        tmp_path / "text": "not an ELF file",
        tmp_path / "damaged": "the .sframe table of",
        tools.program("gdb"): "has none of these tables",
    }

    for path, complaint in complaints.items():
        status, output = tables(path)
        assert (status, output.count("\n")) == (1, 1)
        assert complaint in output


def test_a_bad_address_is_wrong_usage(sframe_object):
    assert tables(sframe_object, "main").status == 2
