"""The parsers of files that hold others: cores, minidumps, compressed streams and archives."""

import gzip
import io
import lzma
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import lz4.frame
import zstandard

from mixbt.formats.compression import compression_of, unpacked_chunks
from mixbt.formats.elf.file import PT_NOTE, Elf
from mixbt.formats.source_archive import SourceArchive
from mixbt.formats.stored_file import StoredFile
from mixbt.model.errors import TargetError
from mixbt.process.packages import packed_copies
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.symbol_index import list_files
from tests.support import minidumps, symbols
from tests.support.damage_commands import Context
from tests.support.damage_cores import CORES

MOST_ITEMS = 50
CONTENT = b"class A {}\n" * 20


@contextmanager
def _as_file(data: bytes, suffix: str = "") -> Iterator[str]:
    with tempfile.NamedTemporaryFile(suffix=suffix) as file:
        file.write(data)
        file.flush()
        yield file.name


def run_on(data: bytes, line: str) -> None:
    """Runs a command on a file, whose path takes the place of `{}` in the line."""
    context = Context(None, None)
    with _as_file(data) as path:
        context.run(line.replace("{}", path))
    if context.refusals:
        raise TargetError(context.refusals[0])


def read_dump(data: bytes) -> None:
    with _as_file(data) as path:
        source = CoreSource(path)
    for tid in source.thread_ids()[:MOST_ITEMS]:
        _ = source.thread(tid), source.signal_info(tid)
    for mapping in source.mappings()[:MOST_ITEMS]:
        with suppress(TargetError):
            source.read(mapping.start, 16)


def cores() -> Iterable[bytes]:
    """Their headers and their first notes, for three processors."""
    others = ("ark 3.2.0-asm-values-aarch64", "ark 5.0.3-cpp-values-arm")
    for path in (symbols.core(), *(CORES[name].make().path for name in others)):
        core = Elf.open(str(path))
        notes = core.segment(PT_NOTE)
        yield bytes(core.data[: min(notes.offset + notes.file_size, 32 << 10)])


def minidump_files() -> Iterable[bytes]:
    """With the list of mappings and without."""
    dump = CORES["native minidump"].make()
    return [dump.path.read_bytes(), minidumps.with_maps(dump, b"").path.read_bytes()]


def read_compressed(data: bytes) -> object:
    chunks = unpacked_chunks(io.BytesIO(data), compression_of(data) or "gzip", "input")
    return sum(map(len, chunks))


def compressed_streams() -> Iterable[bytes]:
    return [library.compress(CONTENT) for library in (gzip, lzma, lz4.frame, zstandard)]


def read_archive(data: bytes) -> object:
    with _as_file(data, ".zip") as path:
        with suppress(TargetError):
            list(list_files(path, lambda _: None))
        with suppress(TargetError):
            list(packed_copies(("",), f"{path}!/libs/liba.so", ()))
        with suppress(TargetError):
            StoredFile(path, ("entry.hap", "a/A.java")).read(1 << 20)
        return SourceArchive(path).read_all("a/A.java", 1 << 20)


def _zipped(members: dict[str, bytes], method: int) -> bytes:
    whole = io.BytesIO()
    with zipfile.ZipFile(whole, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return whole.getvalue()


def archives() -> Iterable[bytes]:
    members = {"a/A.java": CONTENT, "libs/liba.so": b"\x7fELF"}
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    return [_zipped(members | {"entry.hap": _zipped(members, method)}, method) for method in methods]
