"""Reads .NET's formats whole, for tests and fuzzing."""

import contextlib

from mixbt.formats.dotnet import il, ready_to_run, signatures, unwind_arm64, unwind_x64
from mixbt.formats.dotnet.access import reader_of
from mixbt.formats.dotnet.debug_info import DebugInfo
from mixbt.formats.dotnet.gc_info import GcInfo
from mixbt.formats.dotnet.metadata import METHOD_DEF, TYPE_DEF, Metadata
from mixbt.formats.dotnet.pe import PeImage
from mixbt.formats.dotnet.portable_pdb import PortablePdb
from mixbt.model.arch import AARCH64, X86_64
from mixbt.model.errors import TargetError


def open_assembly(data):
    image = PeImage(reader_of(data), 0, mapped=False)
    return image, Metadata(reader_of(data), image.metadata_position())


def succeeds(action, *arguments):
    with contextlib.suppress(TargetError):
        action(*arguments)
        return True
    return False


def read_assembly(data):
    image, metadata = open_assembly(data)
    succeeds(image.embedded_pdb)
    succeeds(list, image.pdb_references())
    for row in range(1, min(metadata.counts[TYPE_DEF], 30)):
        succeeds(metadata.type_name, TYPE_DEF, row)
        succeeds(list, (signatures.parse_field(blob) for _, _, blob in metadata.instance_fields(row)))
        succeeds(list, metadata.constants(row))
    for row in range(1, min(metadata.counts[METHOD_DEF], 30)):
        succeeds(metadata.parameter_names, row)
        signatures.parse_method(metadata.method_signature(row))
        if body := metadata.method_body(row):
            il.changeable_arguments(image.il_code(body))
        if body and (token := image.locals_token(body)):
            signatures.parse_locals(metadata.locals_signature(token))


def read_pdb(data):
    pdb = PortablePdb(data)
    for row in range(1, 30):
        for point in pdb.points(row):
            pdb.document(point.document)
            pdb.source(point.document).read_embedded()
        pdb.local_names(row, 20)
        pdb.hoisted_in_scope(row, 20)
        pdb.await_offsets(row)


def read_debug_info(read, packed):
    info = DebugInfo(read, 0, packed)
    return info.il_offset(1000), list(info.homes()), info.variables_fixed_in_frame(5)


def read_gc_info(read, version, arch):
    info = GcInfo(read, 0, version, arch)
    return [info.live_slots(offset, is_return) for offset in range(0, 64, 7) for is_return in (False, True)]


CODE_TABLES = {
    "bounds in nibbles": lambda read: read_debug_info(read, False),
    "packed bounds": lambda read: read_debug_info(read, True),
    "GC info 2": lambda read: read_gc_info(read, 2, X86_64),
    "GC info 4": lambda read: read_gc_info(read, 4, AARCH64),
    "x64 prologue": lambda read: unwind_x64.prologue_rule(read, 0, 9),
    "ARM64": lambda read: unwind_arm64.UnwindInfo(read, 0).rule(8),
    "sparse array": lambda read: ready_to_run.sparse_element(read, 0, 5),
}
