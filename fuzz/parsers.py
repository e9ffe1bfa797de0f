"""Every parser of mixbt's own, as a function of bytes, with what builds its first inputs."""

import json
import random
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from fuzz import containers, texts
from mixbt.arch.aarch64 import instructions as aarch64_instructions
from mixbt.arch.arm import a32, thumb
from mixbt.arch.x86_64 import instructions as x86_64_instructions
from mixbt.formats import siginfo, tables
from mixbt.formats.ark import bytecode as ark_bytecode
from mixbt.formats.ark.an import AnFile
from mixbt.formats.ark.name_cache import NameCache
from mixbt.formats.ark.source_map import SourceMaps
from mixbt.formats.ark.stack_maps import CallSites, Encoding
from mixbt.formats.dotnet import il, nibble_map, ready_to_run, signatures, unwind_x64
from mixbt.formats.dotnet.access import reader_of
from mixbt.formats.dotnet.debug_info import skip_jit_prefix
from mixbt.formats.dwarf.call_frame_rows import rows
from mixbt.formats.dwarf.call_frames import DEBUG_FRAME, EH_FRAME, CallFrames
from mixbt.formats.dwarf.expression import evaluate_expression, expression_location
from mixbt.formats.dwarf.functions import DebugInfo
from mixbt.formats.dwarf.line_program import LineProgram, read_encoding
from mixbt.formats.dwarf.split import split_file_name, split_unit
from mixbt.formats.dwarf.units import DebugFile
from mixbt.formats.elf.exidx import ExceptionIndex
from mixbt.formats.elf.file import Elf
from mixbt.formats.elf.symbols import SymbolTable, symbol_at
from mixbt.formats.hotspot import streams as hotspot_streams
from mixbt.formats.hotspot.scope_values import ScopeValueReader
from mixbt.formats.j9 import bytecodes, debug_info, preverify, slot_types
from mixbt.formats.java import names as java
from mixbt.formats.java.bytecode import Flow
from mixbt.formats.java.class_file import read_class_file
from mixbt.formats.java.smap import Smap
from mixbt.formats.llvm_stack_maps import LlvmStackMaps
from mixbt.formats.reader import ByteReader
from mixbt.formats.sframe import SFrame
from mixbt.languages.java import line_tables
from mixbt.model.arch import AARCH64, ARM, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.runtimes.python.code import lines as python_lines
from tests.support import (
    ark,
    ark_files,
    ark_samples,
    bytecode_samples,
    dotnet,
    dotnet_samples,
    j9_samples,
    line_samples,
    native,
    programs,
    qemu,
    sframe_samples,
    smap_samples,
)
from tests.support import java as java_programs
from tests.support.file_use import use_file

Read = Callable[[bytes], object]
MOST_ITEMS = 50
SFRAME_ADDRESS = 0x8000
CODE = range(0x1000, 0x1200, 0x30)
"""Where the functions of the small library lie."""


class Parser(NamedTuple):
    read: Read
    seeds: Callable[[], Iterable[bytes]]
    is_json: bool = False
    """If so, half of the mutations change a member, since most changes of bytes only break the syntax."""


def noise() -> Iterable[bytes]:
    """For formats so dense that most bytes mean something."""
    chance = random.Random(1)
    return [bytes(64), *(bytes(chance.choices(range(top), k=96)) for top in (4, 16, 64, 256) * 8)]


def each(*reads: Read) -> Read:
    """For small parsers that can share their inputs."""

    def read_all(data: bytes) -> None:
        for read in reads:
            with suppress(TargetError):
                read(data)

    return read_all


def library(*flags: str, cross: str = "") -> bytes:
    small = ("-O2", "-nostartfiles", "-Wl,-z,norelro")
    return programs.compile_library(
        "target/library.c", flags=(*small, *flags), compiler=f"{cross}gcc"
    ).read_bytes()


def arm_library() -> bytes:
    return library("-funwind-tables", "-Wl,-z,max-page-size=16", cross=qemu.ARM_CROSS)


def aarch64_library(*flags: str) -> bytes:
    return library("-mbranch-protection=pac-ret", "-Wl,-z,max-page-size=16", *flags, cross=qemu.CROSS)


def section(data: bytes, name: str) -> bytes:
    return bytes(Elf(data, "seed").section_data(name) or b"")


def read_elf(data: bytes) -> None:
    elf = Elf(data, "input")
    use_file(elf)
    symbols = list(SymbolTable.all_of(elf))
    openers = (tables.open_eh_frame, tables.open_debug_frame)
    frames = [found for opener in openers if (found := opener(elf))]
    _ = [(symbol_at(symbols, address), [each.find(address) for each in frames]) for address in CODE]
    _ = tables.open_sframe(elf), tables.open_llvm_stack_maps(elf)
    if index := tables.open_exidx(elf):
        _ = [index.rule_at(address) for address in range(0, 0x400, 0x20)]


def read_symbols(data: bytes) -> None:
    """A table that is scanned must give what a sorted one gives."""
    scanned, in_order = (SymbolTable(data, b"\0$x\0" + b"abcdefg\0" * 32, "<") for _ in range(2))
    scanned._scans_left, in_order._scans_left = 40, 0
    for address in (start + step for start in list(scanned._starts)[:8] for step in (0, 300)):
        assert symbol_at([scanned], address) == symbol_at([in_order], address)


def read_line_program(data: bytes) -> object:
    reader = ByteReader(data)
    encoding = read_encoding(reader, 5)
    program = LineProgram(data, reader.position, encoding, 8, fills_gaps=bool(len(data) % 2))
    return [program.place(address) for address in (0x30010, 0x10000, 0x20040, 1 << 40)]


def line_programs() -> Iterable[bytes]:
    """Each stretch is long enough to be skimmed."""
    for chance in map(random.Random, range(4)):
        data = line_samples.HEADER
        for start in (0x10000, 0x20000, 0x30000):
            code = b"".join(line_samples.opcode(chance)[0] for _ in range(80))
            data += b"\0\x09\2" + start.to_bytes(8, "little") + code
        yield data + b"\0\1\1"


def read_dwarf(data: bytes) -> object:
    """A skeleton's other half is looked for in the input itself."""
    elf = Elf(data, "input")
    info = DebugInfo(DebugFile(elf), lambda unit: split_unit(unit, elf) if split_file_name(unit) else unit)
    return [info.scopes(address) for address in CODE]


def call_frames(name: str, *flags: str) -> Parser:
    def read(data: bytes) -> object:
        entries = list(CallFrames(name, data, 0x2000).entries())[:MOST_ITEMS]
        return [rows(fde, (X86_64, AARCH64, ARM)[len(data) % 3]) for _, fde in entries]

    def seeds() -> Iterable[bytes]:
        files = library(*flags), library("-O0", "-mstackrealign", *flags), aarch64_library("-O0", *flags)
        return [section(file, name) + bytes(padding) for file in files for padding in (4, 5, 6)]

    return Parser(read, seeds)


def read_exidx(data: bytes) -> None:
    index = ExceptionIndex(data, 0, lambda address, size: ByteReader(data, address).take(size))
    for address in range(0, len(data), 8)[:MOST_ITEMS]:
        index.bounds(address)
        index.rule_at(address)


def exception_indexes() -> Iterable[bytes]:
    """A real table, and one with an entry of each kind that is followed by the longer programs."""
    entries = "00000000 b0b0a880  08000000 14000000  10000000 14000000  18000000 01000000"
    programs = "97 01 01 81 b0 08 84 80  00000000 b0 01 b2 01 b0 84 c9 41"
    return [section(arm_library(), ".ARM.exidx"), bytes.fromhex(entries + programs)]


def machine_code() -> Iterable[bytes]:
    texts = [section(file, ".text") for file in (library(), aarch64_library(), arm_library())]
    return [text[start : start + 16] for text in texts for start in range(0, min(len(text), 80), 4)]


def python_line_tables() -> Iterable[bytes]:
    """Those of this interpreter, and one in the form of 3.10."""
    return [each.__code__.co_linetable, read_elf.__code__.co_linetable, bytes.fromhex("0401 0880 fe00 06ff")]


def read_expression(data: bytes) -> object:
    expression_location(data, 7, load=True)
    return evaluate_expression(data, [8], dict.fromkeys(range(8), 64), 16, lambda _, size: bytes(size))


def read_sframe(data: bytes) -> object:
    table = SFrame(data, SFRAME_ADDRESS)
    functions = list(table.functions)[:MOST_ITEMS]
    return [table.rule_at(each.start + at) for each in functions for at in (0, each.size - 1)]


def read_an(data: bytes) -> object:
    file = AnFile(data, "input")
    return list(file), [file.symbol(function) for function in file.functions()]


def an_files() -> Iterable[bytes]:
    module = [ark_files.Function("f", 1, 0)], ark_samples.random_sites(random.Random(5))[:3]
    return [ark_files.an(release, [module])[0] for release in ark_files.ENCODINGS]


def read_call_sites(data: bytes) -> object:
    sites = CallSites(data, list(Encoding)[len(data) % len(Encoding)], X86_64)
    return [sites.at(offset) for offset in list(sites.offsets())[:MOST_ITEMS]]


def call_sites() -> Iterable[bytes]:
    sites = ark_samples.random_sites(random.Random(5))[:3]
    tables = [ark_files.stack_maps(sites, encoding) for encoding in Encoding]
    return [table + bytes(padding) for table in tables for padding in range(len(Encoding))]


def read_source_map(data: bytes) -> object:
    found = SourceMaps(data).map_of("a.ts")
    return found and [found.original(line, column) for line in range(1, 4) for column in (None, 4)]


def read_name_cache(data: bytes) -> object:
    return NameCache(data).original("a.ets", "i", 25)


def name_caches() -> Iterable[bytes]:
    return [json.dumps({"a.ets": {"MemberMethodCache": {"Page#call:24:26": "i"}}}).encode()]


def source_maps() -> Iterable[bytes]:
    single = ark_files.source_map("a.ets", {(line, line): (9 - line, 700) for line in range(1, 4)})
    return [json.dumps(content).encode() for content in (single, {"a.ts": single})]


def read_hotspot_streams(data: bytes) -> None:
    def stream() -> hotspot_streams.Stream:
        return hotspot_streams.Stream(data, 1, len(data) % 2)

    each(
        lambda _: hotspot_streams.line_at(hotspot_streams.line_table(stream()), 9),
        lambda _: list(hotspot_streams.field_infos(stream())),
        lambda _: hotspot_streams.scopes(stream()),
        lambda _: hotspot_streams.oop_map(stream(), 6, 2, {kind: kind for kind in range(4)}),
        lambda _: ScopeValueReader(stream()).values_at(1),
    )(data)


def read_bytecode(data: bytes) -> object:
    flow = Flow(data, bytecode_samples.HANDLERS if len(data) % 2 else ())
    return flow.live_locals(3), flow.kinds(3, "LJ-", 5, bytecode_samples.descriptor_in(data))


def read_smap(data: bytes) -> object:
    smap = Smap(java.modified_utf8(data))
    return [smap.translate(Site("jvm", "jit", "f", line=line)) for line in (5, 8, 126)]


def read_java_names(data: bytes) -> None:
    reads = (java.class_name, java.type_name, java.parameter_descriptors, slot_types.of_descriptor)
    each(*reads)(java.modified_utf8(data))


read_dotnet_code = each(
    *(lambda data, read=read: read(reader_of(data)) for read in dotnet_samples.CODE_TABLES.values()),
    lambda data: skip_jit_prefix(reader_of(data), 0, 32, 4),
    lambda data: ready_to_run.ReadyToRunImage(reader_of(data), 0, 0).debug_info(1),
    lambda data: unwind_x64.epilogue_rule(data, 16, 64),
    lambda data: unwind_x64.info_size(reader_of(data), 0),
    lambda data: nibble_map.nearest_start(lambda at: ByteReader(data, at).u32(), 0, 1000),
)
read_ark_bytecode = each(
    lambda data: list(ark_bytecode.call_offsets(data)),
    lambda data: list(ark_bytecode.method_calls(data)),
    lambda data: list(ark_bytecode.stores(data)),
    lambda data: [ark_bytecode.name_index(data, offset) for offset, _ in ark_bytecode.instructions(data)],
    ark_bytecode.argument_copies,
    lambda data: ark_bytecode.environment_names(data) is None or ark_bytecode.environment_size(data),
)
read_j9_tables = each(
    j9_samples.read_stack_map,
    j9_samples.read_jit_maps,
    bytecodes.standard_code,
    lambda data: list(debug_info.line_rows(data, 6)),
    lambda data: list(debug_info.variable_rows(ByteReader(data), 2)),
    lambda data: slot_types.spell(preverify.preverify_slots(data, "<")),
)

PARSERS = {
    "elf": Parser(
        read_elf,
        lambda: [library("-g0", "-Wa,--gsframe"), library("-gz", "-Wl,--hash-style=sysv"), arm_library()],
    ),
    "elf-symbols": Parser(read_symbols, lambda: [section(library(), ".symtab")]),
    "dwarf": Parser(
        read_dwarf, lambda: [library("-gdwarf-4"), library("-gdwarf-5"), library("-gsplit-dwarf")]
    ),
    "dwarf-lines": Parser(read_line_program, line_programs),
    "eh-frame": call_frames(EH_FRAME),
    "debug-frame": call_frames(DEBUG_FRAME, "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"),
    "dwarf-expression": Parser(
        read_expression,
        lambda: map(
            bytes.fromhex, ("7708 7600 3f 1a 3b 2a 33 24 22", "7678 06", "31 28 0100 96 12 1e", "53")
        ),
    ),
    "sframe": Parser(
        read_sframe,
        lambda: [sframe_samples.random_table(random.Random(n), SFRAME_ADDRESS)[0] for n in range(20)],
    ),
    "llvm-stack-maps": Parser(
        lambda data: list(LlvmStackMaps(data, "<", {})),
        lambda: [section(native.stack_map_object().read_bytes(), ".llvm_stackmaps")],
    ),
    "tables-command": Parser(
        lambda data: containers.run_on(data, "mixbt tables {}"),
        lambda: [library("-g0", "-Wa,--gsframe"), native.stack_map_object().read_bytes()],
    ),
    "core": Parser(containers.read_dump, containers.cores),
    "minidump": Parser(containers.read_dump, containers.minidump_files),
    "compression": Parser(containers.read_compressed, containers.compressed_streams),
    "zip": Parser(containers.read_archive, containers.archives),
    "instructions": Parser(
        each(x86_64_instructions.decode, aarch64_instructions.decode, a32.decode, thumb.decode), machine_code
    ),
    "arm-exidx": Parser(read_exidx, exception_indexes),
    "ark-abc": Parser(ark_samples.read_abc, lambda: [ark.APP.data]),
    "ark-bytecode": Parser(read_ark_bytecode, noise),
    "ark-an": Parser(read_an, an_files),
    "ark-call-sites": Parser(read_call_sites, call_sites),
    "device-log": Parser(texts.read_device_log, texts.device_logs),
    "saved-report": Parser(texts.read_saved_report, texts.saved_reports, is_json=True),
    "demanglers": Parser(texts.read_symbol, lambda: texts.SYMBOLS),
    "clr-descriptor": Parser(texts.read_clr_descriptor, texts.clr_descriptors, is_json=True),
    "ark-name-cache": Parser(read_name_cache, name_caches, is_json=True),
    "ark-source-map": Parser(read_source_map, source_maps, is_json=True),
    "clr-assembly": Parser(
        dotnet_samples.read_assembly, lambda: [dotnet.plugin_environment()["PLUGIN"].read_bytes()]
    ),
    "clr-pdb": Parser(
        dotnet_samples.read_pdb, lambda: [dotnet.assembly("Threads").with_suffix(".pdb").read_bytes()]
    ),
    "clr-signatures": Parser(
        each(signatures.parse_method, signatures.parse_field, signatures.parse_locals),
        lambda: map(
            bytes.fromhex,
            ("30 01 02 01 1e00 15 12 08 02 0e 1d08", "06 14 08 02 01 03 01 00", "07 02 45 10 08 0f 01"),
        ),
    ),
    "clr-il": Parser(
        each(
            il.changeable_arguments,
            il.has_throw,
            il.has_condition,
            il.assigns_variable,
            lambda data: list(il.field_reads(data)),
            lambda data: il.may_leave_result_of_call(data, lambda _token: data),
            lambda data: il.reachable(data, 0, {9}),
            lambda data: il.Assignments(data, 2).reassigned_and_used(range(2, 40)),
            lambda data: list(il.Assignments(data, 2).needless()),
            lambda data: il.constant_stored_before(data, len(data)),
        ),
        lambda: [bytes.fromhex("03 0a 06 45 01000000 01000000 7a 02 1f09 25 0a 7d 01000004")],
    ),
    "siginfo": Parser(
        lambda data: [siginfo.parse_siginfo(data, size) for size in (4, 8)],
        lambda: [bytes([11, *bytes(7), 1]).ljust(siginfo.SIZE, b"\0")],
    ),
    "clr-code-tables": Parser(read_dotnet_code, noise),
    "hotspot-streams": Parser(read_hotspot_streams, noise),
    "j9-blob": Parser(j9_samples.read_blob, lambda: [j9_samples.blob()]),
    "j9-tables": Parser(
        read_j9_tables,
        lambda: [j9_samples.LINES, j9_samples.STACK_MAP, j9_samples.JIT_MAPS, j9_samples.WIDE_CODE],
    ),
    "python-lines": Parser(
        each(
            lambda data: list(python_lines.ranges(data, 1)),
            lambda data: list(python_lines.ranges_3_10(data, 1)),
        ),
        python_line_tables,
    ),
    "java-bytecode": Parser(read_bytecode, lambda: [bytecode_samples.GUARDED]),
    "java-class-file": Parser(
        read_class_file, lambda: [(java_programs.classes() / "Basket.class").read_bytes()]
    ),
    "expressions": Parser(texts.read_expression, lambda: texts.EXPRESSIONS),
    "target-text": Parser(texts.read_target_text, lambda: texts.TARGET_TEXTS),
    "java-names": Parser(read_java_names, lambda: [b"([[IJLjava/lang/String;)V", b"[La/\xc0\x80;"]),
    "java-source": Parser(
        lambda data: line_tables.misfit(data.decode(errors="replace"), "f", [2, 3]),
        lambda: [b'class A { /* { */ void f() throws E {\n g("}", \'{\', """\n"""); } }'],
    ),
    "java-smap": Parser(read_smap, lambda: [smap_samples.KOTLIN.encode(), smap_samples.JSP.encode()]),
}
