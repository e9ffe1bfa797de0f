"""Compressed streams: zstd, lz4, xz and gzip. Each library is imported only when its format is met."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from mixbt.model.errors import TargetError

_CHUNK_SIZE = 1 << 20
_MAX_ZSTD_WINDOW = 1 << 31
"""What `zstd --long=31` needs."""

_Reader = tuple[Any, tuple[type[Exception], ...]]
"""An open stream, and the errors by which its library reports damage."""


def _zstd(packed: IO[bytes]) -> _Reader:
    import zstandard

    decompressor = zstandard.ZstdDecompressor(max_window_size=_MAX_ZSTD_WINDOW)
    return decompressor.stream_reader(packed, read_across_frames=True), (zstandard.ZstdError,)


def _lz4(packed: IO[bytes]) -> _Reader:
    import lz4.frame

    return lz4.frame.open(packed), (RuntimeError,)


def _xz(packed: IO[bytes]) -> _Reader:
    import lzma

    return lzma.LZMAFile(packed), (lzma.LZMAError,)


def _gzip(packed: IO[bytes]) -> _Reader:
    import gzip
    import zlib

    return gzip.GzipFile(fileobj=packed), (gzip.BadGzipFile, zlib.error)


_READERS: dict[str, Callable[[IO[bytes]], _Reader]] = {"zstd": _zstd, "lz4": _lz4, "xz": _xz, "gzip": _gzip}
_MAGICS = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # pzstd starts with a skippable frame.
    b"\x04\x22\x4d\x18": "lz4",
    b"\xfd7zXZ\0": "xz",
    b"\x1f\x8b": "gzip",
}


def compression_of(start: bytes) -> str | None:
    """The format of a file that starts with these bytes, if it is one that can be unpacked."""
    return next((name for magic, name in _MAGICS.items() if start.startswith(magic)), None)


def unpacked_chunks(packed: IO[bytes], compression: str, name: str) -> Iterator[bytes]:
    """The contents, a little at a time. A stream that is cut short gives what it has."""
    try:
        reader, damage = _READERS[compression](packed)
    except ImportError:
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        raise TargetError(
            f"{name} is compressed with {compression}, and this {python} cannot load the library for that"
        ) from None
    try:
        with suppress(EOFError):
            while chunk := reader.read1(_CHUNK_SIZE):
                yield chunk
    except damage as error:
        raise TargetError(f"{name} is damaged: {error}") from None
