"""Says what a file is, when it was given as a core and is none."""

from __future__ import annotations

from mixbt.formats.compression import compression_of

START_SIZE = 512
"""So much of a file tells its kind."""

_KINDS = (
    (0, b"ProblemType:", "an Apport report; `apport-unpack` extracts its core as CoreDump"),
    (0, b"PK\3\4", "a zip archive; take the core out of it"),
    (257, b"ustar", "a tar archive; take the core out of it"),
    (0, b"BZh", "compressed with bzip2; pipe it through `bzcat` to `mixbt core -`"),
    (0, b"\x02\x21\x4c\x18", "in lz4's legacy format; pipe it through `lz4cat` to `mixbt core -`"),
)


def describe_other_file(name: str, start: bytes) -> str:
    if not start:
        return f"{name} is empty"
    if compression := compression_of(start):
        return f"{name} holds data that is compressed with {compression}, in place of a core"
    for offset, magic, description in _KINDS:
        if start.startswith(magic, offset):
            return f"{name} is {description}"
    return f"{name} is not a core file"
