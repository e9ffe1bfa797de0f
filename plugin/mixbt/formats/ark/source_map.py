"""Source maps (ECMA-426), alone or gathered by file name in an application's `sourceMaps.map`."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any, NamedTuple

from mixbt.formats.stored_file import StoredFile
from mixbt.model.errors import TargetError

MAX_SIZE = 512 << 20

_BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_DIGITS = {letter: value for value, letter in enumerate(_BASE64)}
_CONTINUES = 32
_DIGIT_BITS = 5
_MAX_NUMBER_BITS = 35
_UNMAPPED = -1
_TOKENS_OF_A_CALL = 3
_FEW_CALLS = 3
_MISSES_ALLOWED = 0.2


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

    @property
    def only_source(self) -> str | None:
        return self._sources[0] if len(self._sources) == 1 else None

    def original(self, line: int, column: int | None) -> Position | None:
        """The place in the source, from the line's last segment at or before the column, or else its first.

        None if it has none.
        """
        segments = self._segments_of(line)
        if not segments:
            return None
        index = bisect_right(segments, (line - 1, column or 0))
        _, _, source, source_line, source_column = segments[max(index - 1, 0)]
        file = self._sources[source] if 0 <= source < len(self._sources) else None
        if file is None or source_line < 0 or source_column < 0:
            return None
        return Position(file, source_line + 1, source_column + 1)

    def source_lines(self, line: int) -> list[int]:
        """The lines of the source that a generated line was made from."""
        return sorted({segment[3] + 1 for segment in self._segments_of(line) if segment[2] != _UNMAPPED})

    def spans_lines(self, line: int) -> bool:
        """Whether the generated line was made from more than one line of the source."""
        return len({segment[2:4] for segment in self._segments_of(line)}) > 1

    def fits(self, calls: Iterable[tuple[int, int]]) -> bool | None:
        """Whether the generated code had calls at these lines and columns. None if the map cannot tell.

        Nothing else ties a map to a build. Where a line has a segment for each token, a call starts at one.
        """
        hits = misses = 0
        for line, column in calls:
            segments = self._segments_of(line)
            # What comes before the first segment is a call that ArkUI has put around the source's code.
            if len(segments) >= _TOKENS_OF_A_CALL and column > segments[0][1]:
                is_hit = any(segment[1] == column - 1 for segment in segments)
                hits, misses = hits + is_hit, misses + (not is_hit)
        if misses >= _FEW_CALLS and misses > (hits + misses) * _MISSES_ALLOWED:
            return False
        return True if hits >= _FEW_CALLS else None

    def _segments_of(self, line: int) -> list[tuple[int, int, int, int, int]]:
        segments = self._segments
        return segments[bisect_right(segments, (line - 1,)) : bisect_right(segments, (line,))]


class SourceMaps:
    """The maps of one file. Each is decoded when it is first needed."""

    def __init__(self, data: bytes) -> None:
        self._fields = json_object(data)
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


def json_object(data: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise TargetError(f"it is not JSON ({error})") from None
    if not isinstance(fields, dict):
        raise TargetError("it is not a JSON object")
    return fields


def read_source_maps(file: StoredFile) -> SourceMaps | None:
    """The source maps in a file. None if an archive lacks that member."""
    data = file.read(MAX_SIZE)
    return None if data is None else SourceMaps(data)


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
