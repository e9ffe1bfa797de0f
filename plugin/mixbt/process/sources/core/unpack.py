"""Makes a core that is compressed, or that comes down a pipe, into a file that can be read at any offset."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

from mixbt.formats.compression import compression_of, unpacked_chunks
from mixbt.model.arch import PAGE
from mixbt.model.errors import TargetError
from mixbt.process.sources.core.other_files import START_SIZE, describe_other_file
from mixbt.process.sources.core.source import MAGICS

RESERVE = 64 << 20
"""So many bytes of the disk are left free, for whatever else runs on the machine."""
_CHUNK_SIZE = 1 << 20
_ZEROS = bytes(_CHUNK_SIZE)
_LARGE_FILES = "/var/tmp"


def private_copy(stream: IO[bytes], name: str, advance: Callable[[int], object]) -> IO[bytes]:
    """A sparse temporary file with no name, so that it goes with us however we end.

    `advance` is told of each number of bytes that is taken from the stream.
    """
    chunks = _contents(stream, name, advance)
    start = b""
    while len(start) < START_SIZE and (chunk := next(chunks, b"")):
        start += chunk
    if not start.startswith(MAGICS):
        raise TargetError(describe_other_file(name, start))
    # /tmp is often held in memory.
    folder = os.environ.get("TMPDIR") or (_LARGE_FILES if os.access(_LARGE_FILES, os.W_OK) else None)
    try:
        folder = folder or tempfile.gettempdir()
        copy = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (the caller closes it)
        _write_sparsely(copy, chain([start], chunks), folder)
    except OSError as error:
        raise TargetError(
            f"cannot unpack {name} in {folder or 'a temporary folder'}: {error.strerror}; "
            "set TMPDIR to a folder that can hold it"
        ) from None
    return copy


def _contents(stream: IO[bytes], name: str, advance: Callable[[int], object]) -> Iterator[bytes]:
    try:
        start = stream.read(START_SIZE)
        whole = io.BufferedReader(_Rewound(start, stream, advance))
        if compression := compression_of(start):
            yield from unpacked_chunks(whole, compression, name)
        else:
            yield from iter(partial(whole.read, _CHUNK_SIZE), b"")
    except OSError as error:
        raise TargetError(f"cannot read {name}: {error.strerror}") from None


def _write_sparsely(copy: IO[bytes], chunks: Iterable[bytes], folder: str) -> None:
    """Pages of zeros become holes. How much room the rest needs shows only as it comes."""
    size = room = 0
    for chunk in chunks:
        for start, data in _filled_parts(chunk):
            if room < len(data):
                room = min(shutil.disk_usage(folder).free - RESERVE, RESERVE // 2)
            if room < len(data):
                raise OSError(0, f"there is no room for more than its first {size + start:,} bytes")
            room -= len(data)
            copy.seek(size + start)
            copy.write(data)
        size += len(chunk)
    copy.truncate(size)


def _filled_parts(chunk: bytes) -> Iterator[tuple[int, bytes]]:
    """Each run of pages that are not all zeros, with its offset."""
    if _ZEROS.startswith(chunk):
        return
    run = 0
    for page in range(0, len(chunk), PAGE):
        if _ZEROS.startswith(chunk[page : page + PAGE]):
            if run < page:
                yield run, chunk[run:page]
            run = page + PAGE
    if run < len(chunk):
        yield run, chunk[run:]


class _Rewound(io.RawIOBase):
    """A stream with the bytes that were already taken from it put back, since a pipe cannot seek."""

    def __init__(self, taken: bytes, rest: IO[bytes], advance: Callable[[int], object]) -> None:
        self._taken = io.BytesIO(taken)
        self._rest = rest
        self._advance = advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._taken.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        self._advance(len(data))
        return len(data)
