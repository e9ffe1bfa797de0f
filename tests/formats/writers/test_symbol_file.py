import io

from elftools.elf.elffile import ELFFile

from mixbt.formats.writers.symbol_file import Constant, Function, symbol_file
from mixbt.model.arch import AARCH64


def test_an_independent_reader_finds_the_symbols_lines_and_constants():
    rows = Constant("rows", "long", True, (480).to_bytes(8, "little"))
    functions = [
        Function("[clr] Größe.Of", 0x2000, 4, "A.cs", 300, "/src", [rows]),
        Function("stub", 0x1000, 1),
    ]

    elf = ELFFile(io.BytesIO(symbol_file(AARCH64, functions)))

    assert elf["e_machine"] == "EM_AARCH64"
    symbols = list(elf.get_section_by_name(".symtab").iter_symbols())[1:]
    assert [(symbol["st_value"], symbol["st_size"]) for symbol in symbols] == [(0x1000, 1), (0x2000, 4)]
    dwarf = elf.get_dwarf_info()
    (unit,) = dwarf.iter_CUs()
    entries = {entry.tag: entry.attributes for entry in unit.iter_DIEs()}
    assert entries["DW_TAG_subprogram"]["DW_AT_name"].value.decode() == "[clr] Größe.Of"
    assert bytes(entries["DW_TAG_formal_parameter"]["DW_AT_location"].value) == b"\x10\xe0\x03\x9f"
    states = [entry.state for entry in dwarf.line_program_for_CU(unit).get_entries() if entry.state]
    assert [(state.address, state.line) for state in states] == [(0x2000, 300), (0x2004, 300)]
