"""The .NET decoders on the class library's own files, against other readers, and on damaged input."""

import functools
import os
import random
from struct import pack

import dnfile
import pytest

from mixbt.formats.dotnet import il, ready_to_run, signatures, unwind_x64
from mixbt.formats.dotnet.access import read_u32, reader_of
from mixbt.formats.dotnet.debug_info import DebugInfo
from mixbt.formats.dotnet.descriptor import read_descriptor
from mixbt.formats.dotnet.gc_info import GcInfo
from mixbt.formats.dotnet.metadata import METHOD_DEBUG_INFORMATION, METHOD_DEF, TYPE_DEF
from mixbt.formats.dotnet.pe import PeImage
from mixbt.formats.dotnet.portable_pdb import PortablePdb
from mixbt.formats.reader import ByteReader
from mixbt.model.arch import X86_64
from mixbt.model.errors import TargetError
from mixbt.model.rules import CFA, Location, stored_at
from mixbt.runtimes.clr.layout.releases import RELEASES
from tests.support import dotnet, tools
from tests.support.dotnet_samples import CODE_TABLES, open_assembly, read_assembly, read_pdb, succeeds

DAMAGED_RUNS = int(os.environ.get("MIXBT_DAMAGED_RUNS", "150"))
MANAGED_NATIVE_HEADER = 64
RBX, RBP, RSP = 3, 6, 7


@pytest.mark.needs_runtime
def test_names_and_parameters_agree_with_dnfile():
    path = tools.dotnet_runtime(dotnet.NEWEST) / "System.Collections.dll"
    tables = dnfile.dnPE(path).net.mdtables
    _, metadata = open_assembly(path.read_bytes())
    outer = {row.NestedClass.row_index: row.EnclosingClass.row_index for row in tables.NestedClass}

    def type_name(number):
        row = tables.TypeDef[number - 1]
        prefix = type_name(outer[number]) if number in outer else str(row.TypeNamespace)
        return f"{prefix}.{row.TypeName}" if prefix else str(row.TypeName)

    types, methods = (range(1, metadata.counts[table] + 1) for table in (TYPE_DEF, METHOD_DEF))
    assert [metadata.type_name(TYPE_DEF, row) for row in types] == [type_name(row) for row in types]
    assert [(metadata.method_name(row), metadata.parameter_names(row)) for row in methods] == [
        (str(method.Name), {item.row.Sequence: str(item.row.Name) for item in method.ParamList})
        for method in tables.MethodDef
    ]


@pytest.mark.needs_runtime
def test_every_signature_of_the_core_library_has_as_many_parameters_as_names():
    _, metadata = open_assembly(
        (tools.dotnet_runtime(dotnet.NEWEST) / "System.Private.CoreLib.dll").read_bytes()
    )
    rows = range(1, metadata.counts[METHOD_DEF] + 1, 7)

    counts = [(len(signatures.parse_method(metadata.method_signature(row)).parameters), row) for row in rows]

    names = {row: max(metadata.parameter_names(row), default=0) for row in rows}
    assert all(names[row] in (0, count) for count, row in counts)
    assert sum(count > 0 and names[row] == count for count, row in counts) > 3000


@pytest.mark.parametrize(
    ("data", "unsigned", "signed"),
    [
        ("03", 3, -63),
        ("06", 6, 3),
        ("7b", 0x7B, -3),
        ("8080", 0x80, 64),
        ("c0004000", 0x4000, 8192),
        ("c0000001", 1, -(2**28)),
    ],
)
def test_compressed_integers_of_the_standard(data, unsigned, signed):
    assert signatures.read_unsigned(ByteReader(bytes.fromhex(data))) == unsigned
    assert signatures.read_signed(ByteReader(bytes.fromhex(data))) == signed


@functools.cache
def precompiled_methods(version):
    """The reader of an image by address, and each method's size, unwind info, GC info and debug info."""
    data = (tools.dotnet_runtime(version) / "System.Collections.dll").read_bytes()
    image = PeImage(reader_of(data), 0, mapped=False)
    read_file = reader_of(data)

    def read(rva, size):
        return read_file(image.position(rva), size)

    cli_header = dnfile.dnPE(data=data, fast_load=True).OPTIONAL_HEADER.DATA_DIRECTORY[14].VirtualAddress
    code = ready_to_run.ReadyToRunImage(read, 0, read_u32(read, cli_header + MANAGED_NATIVE_HEADER))
    table = code.section(ready_to_run.RUNTIME_FUNCTIONS)
    functions = list(unwind_x64.RUNTIME_FUNCTION.iter_unpack(read(table.start, len(table) // 12 * 12)))
    return read, [(function, code.debug_info(index)) for index, function in enumerate(functions)]


@pytest.mark.parametrize("version", dotnet.VERSIONS)
@pytest.mark.needs_runtime
def test_the_tables_of_precompiled_methods_agree_with_each_other(version):
    read, functions = precompiled_methods(version)
    ends = {end for (_, end, _), _ in functions}
    methods = [(function, position) for function, position in functions if position is not None]
    assert len(methods) > 300

    for (start, end, unwind_info), position in methods:
        gc_info = GcInfo(
            read,
            unwind_info + unwind_x64.info_size(read, unwind_info),
            RELEASES[version].gc_info_version,
            X86_64,
        )
        debug_info = DebugInfo(read, position, packed_bounds=version >= 10)
        body = unwind_x64.prologue_rule(read, unwind_info, end - start)

        assert start + gc_info.code_size in ends
        assert all(native <= gc_info.code_size for native, _ in debug_info.bounds())
        assert all(home.end <= gc_info.code_size for home in debug_info.homes())
        # Taking the frame down by its last instructions must find what undoing the prologue does.
        code = read(start, end - start)
        if code.endswith(b"\x5d\xc3"):
            rules = [
                unwind_x64.epilogue_rule(code[-size:], len(code) - size, len(code)) for size in range(1, 20)
            ]
            assert dict(body.saved) in [dict(rule.saved) for rule in rules if rule]


@pytest.mark.parametrize(
    ("code", "cfa", "saved"),
    [
        ("c3", Location(RSP, 8), ()),
        ("4883c428 5b 415f c3", Location(RSP, 64), ((RBX, -24), (15, -16))),
        ("488d65f8 5b 5d c3", Location(RBP, 16), ((RBX, -24), (RBP, -16))),
        ("5d 48ffe0", Location(RSP, 16), ((RBP, -16),)),
        ("ff2500000000", Location(RSP, 8), ()),
        ("e900100000", Location(RSP, 8), ()),
    ],
    ids=["ret", "add and pops", "lea", "tail call by register", "by cell", "direct"],
)
def test_epilogues(code, cfa, saved):
    rule = unwind_x64.epilogue_rule(bytes.fromhex(code), 50, 100)

    assert (rule.cfa, rule.saved) == (cfa, tuple((number, stored_at(CFA, at)) for number, at in saved))


@pytest.mark.parametrize("code", ["ffe0", "41ffe0", "eb05", "e9f0ffffff", "4883c428 90 c3", "5b", ""])
def test_jumps_within_a_function_are_no_epilogues(code):
    assert unwind_x64.epilogue_rule(bytes.fromhex(code), 50, 100) is None


def pdb_with_points(blob):
    """The least PDB: one method, which spans documents; or with no blob, no table of methods."""
    rows = pack("<I2H", 1, 0, 1) if blob else b""
    tables = pack("<8x2Q", bool(blob) << METHOD_DEBUG_INFORMATION, 0) + rows
    heap = bytes([0, len(blob)]) + blob
    root = pack("<4s8xI2xH2I4s2I8s", b"BSJB", 0, 2, 48, len(tables), b"#~", 80, len(heap), b"#Blob")
    return PortablePdb(root + tables.ljust(32, b"\0") + heap)


def test_sequence_points_across_documents_and_from_line_0():
    # In document 1 at line 0; a hidden one; then in document 2, seven lines on and a column back.
    pdb = pdb_with_points(bytes.fromhex("00 01  00 00 05 00 03  02 00 00  00 02  04 00 05 0e 7f"))

    assert list(pdb.points(1)) == [(0, 1, 0, 3), (6, 2, 7, 2)]
    assert pdb_with_points(b"").point_at(1, 0) is None


def damaged(data, seed):
    chance = random.Random(seed)
    spoilt = bytearray(data)
    for _ in range(chance.choice((1, 8, len(data) // 20))):
        spoilt[chance.randrange(len(data))] = chance.choice((0, 0xFF, chance.randrange(256)))
    return bytes(spoilt[: chance.randrange(len(data))] if seed % 10 == 0 else spoilt)


@pytest.mark.parametrize(("suffix", "read"), [(".dll", read_assembly), (".pdb", read_pdb)])
@pytest.mark.needs_runtime
def test_damaged_files_give_no_error_but_our_own(suffix, read):
    data = dotnet.assembly("Values").with_suffix(suffix).read_bytes()
    read(data)

    outcomes = {succeeds(read, damaged(data, seed)) for seed in range(DAMAGED_RUNS)}

    assert outcomes == {True, False}


@pytest.mark.needs_runtime
def test_il_operands_have_the_sizes_that_the_class_librarys_code_needs():
    """With a wrong size, decoding would lose step, and would not end on a method's last instruction."""
    library = tools.dotnet_runtime(dotnet.NEWEST) / "System.Private.CoreLib.dll"
    image, metadata = open_assembly(library.read_bytes())
    # ret, jmp, br.s, br, throw, endfinally, leave, leave.s, rethrow
    endings = {0x2A, 0x27, 0x2B, 0x38, 0x7A, 0xDC, 0xDD, 0xDE, 0xFE1A}

    bodies = filter(None, map(metadata.method_body, range(1, metadata.counts[METHOD_DEF], 5)))
    last = {list(il.instructions(image.il_code(body)))[-1].opcode for body in bodies}

    assert {0x2A, 0x7A} <= last <= endings


@pytest.mark.parametrize("table", CODE_TABLES)
def test_random_tables_give_no_error_but_our_own(table):
    def sparse_bytes(seed):
        chance = random.Random(seed)
        density = chance.random()
        return bytes(
            chance.randrange(256) if chance.random() < density else chance.randrange(2) for _ in range(256)
        )

    outcomes = {
        succeeds(CODE_TABLES[table], reader_of(sparse_bytes(seed))) for seed in range(3 * DAMAGED_RUNS)
    }

    assert outcomes == {True, False}


def test_il_flow_follows_branches_and_switches_up_to_a_barrier():
    # 0: switch (to 11); 9: br.s (to 13); 11: nop; 12: ret; 13: nop; 14: br.s (to 11)
    code = bytes.fromhex("45 01000000 02000000 2b02 00 2a 00 2bfb")

    assert il.reachable(code, 0, {12, 13}) == {0, 9, 11}
    assert il.reachable(code, 13, {12, 14}) == {13, 14, 11}, "a jump is no barrier"


def test_il_flow_leads_through_a_finally_block():
    # 0: nop; 1: leave.s (to 5); 3: nop; 4: endfinally; 5: nop; 6: ret
    code = bytes.fromhex("00 de02 00 dc 00 2a")

    assert il.reachable(code, 0, {6}) == {0, 1, 3, 4, 5}
    assert il.reachable(code, 3, {4, 6}) == {3, 4, 5}


def test_an_assignment_is_needless_if_only_a_needless_one_uses_it():
    # With two arguments. 0: arg0 = arg0 + 1; 5: arg0 = arg0 + 1; 10: arg1 = 1; 13: return arg1
    code = bytes.fromhex("02 17 58 1000  02 17 58 1000  17 1001  03 2a")

    assert list(il.Assignments(code, 2).needless()) == [(3, 0), (8, 0)]


@pytest.mark.parametrize("offset", [float("inf"), float("nan"), None, [], "x"])
def test_a_descriptor_whose_offset_is_no_number_is_refused(offset):
    with pytest.raises(TargetError, match="descriptor is damaged"):
        read_descriptor({"types": {"Thread": {"Id": offset}}, "globals": {}}, ())
