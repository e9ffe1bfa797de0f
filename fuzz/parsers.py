"""Every parser of mixbt.formats, as a function of bytes, with what builds its first inputs."""

import json
import random
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from mixbt.api import paths
from mixbt.arch.aarch64 import instructions as aarch64_instructions
from mixbt.arch.arm import a32, thumb
from mixbt.arch.x86_64 import instructions as x86_64_instructions
from mixbt.formats import device_log, siginfo, tables
from mixbt.formats.ark.an import AnFile
from mixbt.formats.ark.name_cache import NameCache
from mixbt.formats.ark.source_map import SourceMaps
from mixbt.formats.ark.stack_maps import CallSites, Encoding
from mixbt.formats.dotnet import il, ready_to_run, signatures, unwind_x64
from mixbt.formats.dotnet.access import reader_of
from mixbt.formats.dotnet.debug_info import skip_jit_prefix
from mixbt.formats.dwarf.call_frame_rows import rows
from mixbt.formats.dwarf.call_frames import DEBUG_FRAME, EH_FRAME, CallFrames
from mixbt.formats.dwarf.expression import evaluate_expression, expression_location
from mixbt.formats.dwarf.functions import DebugInfo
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
from mixbt.model.arch import AARCH64, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.process.sources.core.minidump import MinidumpContents
from mixbt.runtimes.python.code import lines as python_lines
from tests.support import (
    ark,
    ark_files,
    ark_samples,
    bytecode_samples,
    dotnet,
    dotnet_samples,
    j9_samples,
    minidumps,
    native,
    programs,
    sframe_samples,
    smap_samples,
    symbols,
)
from tests.support import java as java_programs
from tests.support.file_use import use_file
from tests.support.subjects import Launch

Read = Callable[[bytes], object]
MOST_ITEMS = 50
SFRAME_ADDRESS = 0x8000
CODE = range(0x1000, 0x1200, 0x30)
"""Where the functions of the small library lie."""


class Parser(NamedTuple):
    read: Read
    seeds: Callable[[], Iterable[bytes]] = lambda: [bytes(64), bytes(range(64))]


def each(*reads: Read) -> Read:
    """For small parsers that can share their inputs."""

    def read_all(data: bytes) -> None:
        for read in reads:
            with suppress(TargetError):
                read(data)

    return read_all


def library(*flags: str) -> bytes:
    small = ("-O2", "-nostartfiles", "-Wl,-z,norelro")
    return programs.compile_library("target/library.c", flags=(*small, *flags)).read_bytes()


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


def read_dwarf(data: bytes) -> object:
    """A skeleton's other half is looked for in the input itself."""
    elf = Elf(data, "input")
    info = DebugInfo(DebugFile(elf), lambda unit: split_unit(unit, elf) if split_file_name(unit) else unit)
    return [info.scopes(address) for address in CODE]


def call_frames(name: str, *flags: str) -> Parser:
    def read(data: bytes) -> object:
        entries = list(CallFrames(name, data, 0x2000).entries())[:MOST_ITEMS]
        return [rows(fde, (X86_64, AARCH64)[len(data) % 2]) for _, fde in entries]

    return Parser(read, lambda: [section(library(*flags), name)])


def read_exidx(data: bytes) -> None:
    index = ExceptionIndex(data, 0, lambda address, size: ByteReader(data, address).take(size))
    for address in range(0, len(data), 8)[:MOST_ITEMS]:
        index.bounds(address)
        index.rule_at(address)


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


def read_device_log(data: bytes) -> object:
    lines = data.decode(errors="replace").split("\n")
    natives = [list(device_log.native_frames(line)) for line in lines]
    return natives, device_log.script_frames(lines), device_log.application("\n".join(lines))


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
        read_elf, lambda: [library("-g0", "-Wa,--gsframe"), library("-gz", "-Wl,--hash-style=sysv")]
    ),
    "dwarf": Parser(
        read_dwarf, lambda: [library("-gdwarf-4"), library("-gdwarf-5"), library("-gsplit-dwarf")]
    ),
    "eh-frame": call_frames(EH_FRAME),
    "debug-frame": call_frames(DEBUG_FRAME, "-fno-asynchronous-unwind-tables"),
    "dwarf-expression": Parser(read_expression),
    "sframe": Parser(
        read_sframe,
        lambda: [sframe_samples.random_table(random.Random(n), SFRAME_ADDRESS)[0] for n in range(20)],
    ),
    "llvm-stack-maps": Parser(
        lambda data: list(LlvmStackMaps(data, "<", {})),
        lambda: [section(native.stack_map_object().read_bytes(), ".llvm_stackmaps")],
    ),
    "minidump": Parser(
        lambda data: MinidumpContents(lambda offset, size: data[offset : offset + size], "dump"),
        lambda: [minidumps.saved(Launch([native.sframe_only_program()]), "stack").path.read_bytes()],
    ),
    "instructions": Parser(
        each(x86_64_instructions.decode, aarch64_instructions.decode, a32.decode, thumb.decode)
    ),
    "arm-exidx": Parser(read_exidx),
    "ark-abc": Parser(ark_samples.read_abc, lambda: [ark.APP.data]),
    "ark-an": Parser(read_an, an_files),
    "ark-call-sites": Parser(read_call_sites, call_sites),
    "device-log": Parser(read_device_log, lambda: [symbols.SAMPLE_LOG.encode()]),
    "ark-name-cache": Parser(read_name_cache, name_caches),
    "ark-source-map": Parser(read_source_map, source_maps),
    "clr-assembly": Parser(
        dotnet_samples.read_assembly, lambda: [dotnet.plugin_environment()["PLUGIN"].read_bytes()]
    ),
    "clr-pdb": Parser(
        dotnet_samples.read_pdb, lambda: [dotnet.assembly("Threads").with_suffix(".pdb").read_bytes()]
    ),
    "clr-signatures": Parser(each(signatures.parse_method, signatures.parse_field, signatures.parse_locals)),
    "clr-il": Parser(
        each(
            il.changeable_arguments,
            il.has_throw,
            lambda data: il.reachable(data, 0, {9}),
            lambda data: il.reassigned_and_used(data, range(2, 40), 2),
            lambda data: il.constant_stored_before(data, len(data)),
        ),
        lambda: [bytes.fromhex("03 0a 06 45 01000000 01000000 7a 02 1f09 25 0a 7d 01000004")],
    ),
    "siginfo": Parser(
        lambda data: [siginfo.parse_siginfo(data, size) for size in (4, 8)],
        lambda: [bytes([11, *bytes(7), 1]).ljust(siginfo.SIZE, b"\0")],
    ),
    "clr-code-tables": Parser(read_dotnet_code),
    "hotspot-streams": Parser(read_hotspot_streams),
    "j9-blob": Parser(j9_samples.read_blob, lambda: [j9_samples.blob()]),
    "j9-tables": Parser(
        read_j9_tables,
        lambda: [j9_samples.LINES, j9_samples.STACK_MAP, j9_samples.JIT_MAPS, j9_samples.WIDE_CODE],
    ),
    "python-lines": Parser(
        each(
            lambda data: list(python_lines.ranges(data, 1)),
            lambda data: list(python_lines.ranges_3_10(data, 1)),
        )
    ),
    "java-bytecode": Parser(read_bytecode, lambda: [bytecode_samples.GUARDED]),
    "java-class-file": Parser(
        read_class_file, lambda: [(java_programs.classes() / "Basket.class").read_bytes()]
    ),
    "expressions": Parser(
        lambda data: paths.parse(data.decode(errors="replace")), lambda: [b'a.b[c[1]]["k\\n"]', b"T@0x10.x"]
    ),
    "java-names": Parser(read_java_names, lambda: [b"([[IJLjava/lang/String;)V", b"[La/\xc0\x80;"]),
    "java-source": Parser(
        lambda data: line_tables.misfit(data.decode(errors="replace"), "f", [2, 3]),
        lambda: [b'class A { /* { */ void f() throws E {\n g("}", \'{\', """\n"""); } }'],
    ),
    "java-smap": Parser(read_smap, lambda: [smap_samples.KOTLIN.encode(), smap_samples.JSP.encode()]),
}
