"""Source maps (ECMA-426), alone or gathered by file name in an application's `sourceMaps.map`."""

from __future__ import annotations

import json
from bisect import bisect_right
from typing import Any, NamedTuple

from mixbt.formats.elf.file import open_regular
from mixbt.model.errors import TargetError

MAX_SIZE = 512 << 20

_BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_DIGITS = {letter: value for value, letter in enumerate(_BASE64)}
_CONTINUES = 32
_DIGIT_BITS = 5
_MAX_NUMBER_BITS = 35
_UNMAPPED = -1


class Position(NamedTuple):
    """Lines and columns count from 1."""

    file: str
    line: int
    column: int


class SourceMap:
    def __init__(self, fields: Any) -> None:
        if not isinstance(fields, dict) or not isinstance(fields.get("mappings"), str):
            raise TargetError('a source map has no "mappings"')
        sources, root = fields.get("sources"), fields.get("sourceRoot")
        if not isinstance(sources, list):
            raise TargetError('a source map has no "sources"')
        prefix = root.removesuffix("/") + "/" if root and isinstance(root, str) else ""
        self._sources = [prefix + source if isinstance(source, str) else None for source in sources]
        self._segments = _segments(fields["mappings"])

    def original(self, line: int, column: int | None) -> Position | None:
        """From the last segment at or before the position; with no column, from the line's first."""
        segments = self._segments
        if not segments or line - 1 > segments[-1][0]:
            return None
        index = bisect_right(segments, (line - 1, column or 0))
        if column is not None or index == len(segments) or segments[index][0] != line - 1:
            index -= 1
        if index < 0:
            return None
        _, _, source, source_line, source_column = segments[index]
        file = self._sources[source] if 0 <= source < len(self._sources) else None
        if file is None or source_line < 0 or source_column < 0:
            return None
        return Position(file, source_line + 1, source_column + 1)


class SourceMaps:
    """The maps of one file. Each is decoded when it is first needed."""

    def __init__(self, data: bytes) -> None:
        try:
            self._fields = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise TargetError(f"it is not JSON ({error})") from None
        if not isinstance(self._fields, dict):
            raise TargetError("it is not a JSON object")
        self._maps: dict[str, SourceMap | None] = {}

    def map_of(self, generated_file: str) -> SourceMap | None:
        if generated_file not in self._maps:
            self._maps[generated_file] = None  # A damaged map is decoded only once.
            fields = self._fields if self._describes(generated_file) else self._fields.get(generated_file)
            if fields is not None:
                self._maps[generated_file] = SourceMap(fields)
        return self._maps[generated_file]

    def _describes(self, generated_file: str) -> bool:
        """Whether this is a single map, and is not marked as another file's."""
        file = str(self._fields.get("file") or generated_file)
        return "version" in self._fields and file.rpartition("/")[2] == generated_file.rpartition("/")[2]


def read_source_maps(path: str, member: str | None = None) -> SourceMaps | None:
    """From a file, or from a member of a `.hap` or `.hsp`, which is a zip file. None if it lacks that."""
    with open_regular(path) as file:
        if member is None:
            data = file.read(MAX_SIZE + 1)
        else:
            from zipfile import ZipFile

            try:
                with ZipFile(file) as package, package.open(member) as maps:
                    data = maps.read(MAX_SIZE + 1)
            except KeyError:
                return None
            except Exception as error:  # zipfile and its codecs raise errors of many kinds on damaged input.
                raise TargetError(f"the package is damaged ({error})") from None
    if len(data) > MAX_SIZE:
        raise TargetError(f"it is larger than {MAX_SIZE >> 20} MiB")
    return SourceMaps(data)


def _segments(mappings: str) -> list[tuple[int, int, int, int, int]]:
    """Generated line and column, then source, line and column, all from 0."""
    segments = []
    source = source_line = source_column = 0
    for line, group in enumerate(mappings.split(";")):
        column = 0
        for text in filter(None, group.split(",")):
            steps = _numbers(text)
            column += steps[0]
            if len(steps) == 1:
                segments.append((line, column, _UNMAPPED, 0, 0))
                continue
            source += steps[1]
            source_line += steps[2]
            source_column += steps[3]
            segments.append((line, column, source, source_line, source_column))
    segments.sort()
    return segments


def _numbers(text: str) -> list[int]:
    numbers = []
    value = shift = 0
    for letter in text:
        digit = _DIGITS.get(letter)
        if digit is None or shift >= _MAX_NUMBER_BITS:
            break
        value |= (digit & ~_CONTINUES) << shift
        shift += _DIGIT_BITS
        if not digit & _CONTINUES:
            numbers.append(-(value >> 1) if value & 1 else value >> 1)
            value = shift = 0
    else:
        if not shift and len(numbers) in (1, 4, 5):
            return numbers
    raise TargetError(f"the source map segment {text[:20]!r} is malformed")
