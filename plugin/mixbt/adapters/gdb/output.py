"""Text on its way into and out of GDB."""

from __future__ import annotations

import os
import re

import gdb

from mixbt.adapters.common.notices import Notices

_C_LOCALE_CHARSET = "ANSI_X3.4-1968"
_MI_RECORD = re.compile(r'^~"(.*)"\n', re.MULTILINE)


def allow_utf8() -> None:
    """Under LANG=C, GDB prints UTF-8 names and paths as they are, but keeps them from Python."""
    if f"auto; currently {_C_LOCALE_CHARSET}" in capture("show host-charset"):
        capture("set host-charset UTF-8")


def path_of(file: gdb.Objfile | gdb.Progspace) -> str:
    """The file's path as Python's own file functions take it. GDB's character set may be another."""
    try:
        path = file.filename or ""
        return path if path.isascii() else os.fsdecode(path.encode(gdb.host_charset()))
    except UnicodeDecodeError as error:
        return os.fsdecode(error.object)


def for_gdb(text: str, charset: str | None = None) -> str:
    """The text, with escapes for what GDB's character set cannot hold."""
    if text.isascii():
        return text
    charset = charset or gdb.host_charset()
    return text.encode(charset, "backslashreplace").decode(charset)


def value_for_gdb(text: str) -> str:
    """The same for a pretty-printer's text, which GDB takes as a string of the target's."""
    return text if text.isascii() else for_gdb(for_gdb(text, gdb.target_charset()))


def write_line(line: str, stream: int = gdb.STDOUT) -> None:
    gdb.write(for_gdb(line) + "\n", stream)


NOTICES = Notices(lambda line: write_line(line, gdb.STDERR))


def capture(command: str) -> str:
    """What a command prints.

    While the program runs, use only commands that cannot fail: on an error GDB stops waiting for it.
    """
    text = gdb.execute(command, to_string=True) or ""
    # Under MI, GDB 18 returns most of the text as MI records.
    return _MI_RECORD.sub(_unquote, text) if '~"' in text else text


def _unquote(record: re.Match[str]) -> str:
    return os.fsdecode(os.fsencode(record[1]).decode("unicode_escape").encode("latin-1"))


def capture_paths(command: str) -> str:
    """The same for output with paths in it, which may be no text in GDB's character set."""
    try:
        return capture(command)
    except UnicodeDecodeError as error:
        return os.fsdecode(error.object)
