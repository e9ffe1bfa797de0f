"""Whether a text can be the source that a method was compiled from."""

from __future__ import annotations

from codecs import BOM_UTF8
from itertools import chain

from mixbt.languages.java.sources import declared_package, package_of
from mixbt.model.frames import Site

MAX_SOURCE_SIZE = 64 << 20


def contradiction(site: Site, text: bytes) -> str | None:
    """What shows that the text is not the site's source, if anything does."""
    if len(text) > MAX_SOURCE_SIZE:
        return f"it is larger than {MAX_SOURCE_SIZE >> 20} MiB"
    record = site.source_record
    if record and record.algorithm:
        if _has_checksum(text, record.algorithm, record.checksum):
            return None
        return "its checksum is not that of the file that was compiled"
    text = plain_lines(text)
    package = package_of(site)
    if package is not None and (declared := declared_package(text)) != package:
        return f"it is in {_package_name(declared)}, and the class is in {_package_name(package)}"
    if site.line is not None and site.line > text.count(b"\n") + 1:
        return f"it has no line {site.line}"
    if record and record.line_table and (site.source_path or "").endswith(".java"):
        from mixbt.languages.java.line_tables import misfit

        lines = sorted({line for _, line in record.line_table if line})
        return (
            misfit(text.decode(errors="replace"), site.function.rpartition(".")[2], lines) if lines else None
        )
    return None


def plain_lines(text: bytes) -> bytes:
    """The text with Unix line ends and no byte order mark."""
    return text.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _has_checksum(text: bytes, algorithm: str, checksum: bytes) -> bool:
    """Version control and editors change line ends, the last one too, and byte order marks. No line moves."""
    import hashlib

    unix = plain_lines(text)
    trimmed = unix.rstrip(b"\n")
    spellings = (
        mark + body.replace(b"\n", line_end)
        for body in (unix, trimmed, trimmed + b"\n")
        for line_end in (b"\n", b"\r\n")
        for mark in (b"", BOM_UTF8)
    )
    digests = (
        hashlib.new(algorithm, each, usedforsecurity=False).digest() for each in chain([text], spellings)
    )
    return checksum in digests


def _package_name(package: str) -> str:
    return f"package {package}" if package else "the unnamed package"
