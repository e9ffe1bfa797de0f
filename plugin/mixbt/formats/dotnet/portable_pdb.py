"""Source lines and the names of locals (dotnet/runtime, docs/design/specs/PortablePdb-Metadata.md)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from mmap import mmap
from struct import Struct
from typing import NamedTuple

from mixbt.formats.dotnet.access import reader_of
from mixbt.formats.dotnet.metadata import (
    CUSTOM_DEBUG_INFORMATION,
    DOCUMENT,
    LOCAL_SCOPE,
    LOCAL_VARIABLE,
    METHOD_DEBUG_INFORMATION,
    Metadata,
)
from mixbt.formats.dotnet.pe import inflate
from mixbt.formats.dotnet.signatures import read_signed, read_unsigned
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError
from mixbt.model.frames import SourceRecord

_DEBUGGER_HIDDEN = 1
_MAX_PATH = 32768
_PARENT_TAG_BITS = 5  # HasCustomDebugInformation, in which a MethodDef has the tag 0
_HOISTED_LOCAL_SCOPES = bytes.fromhex("1ea6a96d c7f8 7448 be62 68bc5630df71")
_ASYNC_STEPPING = bytes.fromhex("c52afd54 25e9 1a40 9c2a f94f171072f8")
_DOCUMENT_TAG = 22
_EMBEDDED_SOURCE = bytes.fromhex("1b578a0e 2669 6e46 b4ad 8ab04611f5fe")
_CHECKSUM_ALGORITHMS = {
    bytes.fromhex("ec1618ff 5eaa 104d 87f7 6f4963833460"): "sha1",
    bytes.fromhex("0fd02988 b811 1342 878b 770e8597ac16"): "sha256",
}
_SCOPE = Struct("<II")


class SequencePoint(NamedTuple):
    il_offset: int
    document: int
    line: int
    column: int


class PortablePdb:
    def __init__(self, data: bytes | mmap) -> None:
        self._metadata = Metadata(reader_of(data))
        self.identifier = self._metadata.pdb_identifier
        self._documents: dict[int, str] = {}
        self._sources: dict[int, SourceRecord] = {}

    def point_at(self, method: int, il_offset: int) -> SequencePoint | None:
        found = None
        for point in self.points(method):
            if point.il_offset > il_offset:
                break
            found = point
        return found

    def points(self, method: int) -> Iterator[SequencePoint]:
        """A method's sequence points by rising offset, less the hidden ones."""
        if not self._metadata.counts[METHOD_DEBUG_INFORMATION]:
            return
        document, blob = self._metadata.row(METHOD_DEBUG_INFORMATION, method)
        if not blob:
            return
        reader = ByteReader(self._metadata.blob(blob))
        read_unsigned(reader)  # the signature of the locals
        document = document or read_unsigned(reader)
        offset: int | None = None
        line = column = 0
        read_change = read_unsigned
        while not reader.at_end:
            advance = read_unsigned(reader)
            if offset is not None and advance == 0:
                document = read_unsigned(reader)
                continue
            offset = (offset or 0) + advance
            lines = read_unsigned(reader)
            columns = read_signed(reader) if lines else read_unsigned(reader)
            if lines or columns:
                line += read_change(reader)
                column += read_change(reader)
                read_change = read_signed
                yield SequencePoint(offset, document, line, column)

    def document(self, number: int) -> str:
        if number not in self._documents:
            reader = ByteReader(self._metadata.blob(self._metadata.row(DOCUMENT, number)[0]))
            separator = reader.take(1).strip(b"\0")
            parts = []
            size = 0
            while not reader.at_end:
                parts.append(self._metadata.blob(read_unsigned(reader)))
                size += len(parts[-1]) + 1
                if size > _MAX_PATH:
                    raise TargetError("the name of a source file is too long")
            self._documents[number] = separator.join(parts).decode(errors="replace")
        return self._documents[number]

    def source(self, document: int) -> SourceRecord:
        """A document's checksum, and a way to its text if that is embedded."""
        if document not in self._sources:
            metadata = self._metadata
            _, algorithm, checksum, _ = metadata.row(DOCUMENT, document)
            self._sources[document] = SourceRecord(
                _CHECKSUM_ALGORITHMS.get(metadata.guid(algorithm)) if algorithm and checksum else None,
                metadata.blob(checksum),
                partial(self._embedded_source, document),
            )
        return self._sources[document]

    def local_names(self, method: int, il_offset: int) -> dict[int, str]:
        """The variables that are in scope, by slot."""
        metadata = self._metadata
        names = {}
        for scope in metadata.rows_with(LOCAL_SCOPE, 0, method):
            *_, start, length = metadata.row(LOCAL_SCOPE, scope)
            if start <= il_offset < start + length:
                for variable in metadata.members(LOCAL_SCOPE, scope, 2, LOCAL_VARIABLE):
                    attributes, slot, name = metadata.row(LOCAL_VARIABLE, variable)
                    if not attributes & _DEBUGGER_HIDDEN:
                        names[slot] = metadata.string(name)
        return names

    def hoisted_in_scope(self, method: int, il_offset: int) -> set[int]:
        """The variables of a state machine that are in scope, by the numbers that end their fields' names."""
        blob = self._custom_information(method << _PARENT_TAG_BITS, _HOISTED_LOCAL_SCOPES) or b""
        scopes = enumerate(_SCOPE.iter_unpack(blob[: len(blob) - len(blob) % _SCOPE.size]), 1)
        return {number for number, (start, length) in scopes if start <= il_offset < start + length}

    def await_offsets(self, method: int) -> list[int]:
        """The IL offsets at which a state machine yields, one for each await that can be reached."""
        blob = self._custom_information(method << _PARENT_TAG_BITS, _ASYNC_STEPPING) or b""
        reader = ByteReader(blob[4:])
        offsets = []
        while not reader.at_end:
            offsets.append(reader.unpack(_SCOPE)[0])
            read_unsigned(reader)  # the method in which it resumes
        return offsets

    def _embedded_source(self, document: int) -> bytes | None:
        """The source text that the PDB holds for a document.

        Its first four bytes are 0, or the size of a text that is deflated.
        """
        blob = self._custom_information(document << _PARENT_TAG_BITS | _DOCUMENT_TAG, _EMBEDDED_SOURCE)
        if blob is None:
            return None
        return inflate(blob[4:], "the embedded source") if any(blob[:4]) else blob[4:]

    def _custom_information(self, parent: int, wanted: bytes) -> bytes | None:
        metadata = self._metadata
        for row in metadata.rows_with(CUSTOM_DEBUG_INFORMATION, 0, parent):
            _, kind, value = metadata.row(CUSTOM_DEBUG_INFORMATION, row)
            if metadata.guid(kind) == wanted:
                return metadata.blob(value)
        return None
