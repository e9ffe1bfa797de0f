"""Text on its way into and out of GDB."""

from __future__ import annotations

import os

import gdb

_C_LOCALE_CHARSET = "ANSI_X3.4-1968"


def allow_utf8() -> None:
    """Under LANG=C, GDB prints UTF-8 names and paths as they are, but keeps them from Python."""
    if f"auto; currently {_C_LOCALE_CHARSET}" in capture("show host-charset"):
        gdb.execute("set host-charset UTF-8")


def path_of(file: gdb.Objfile | gdb.Progspace) -> str:
    """Also one that is no text in GDB's character set."""
    try:
        return file.filename or ""
    except UnicodeDecodeError as error:
        return os.fsdecode(error.object)


def for_gdb(text: str, charset: str | None = None) -> str:
    """GDB refuses what its character set cannot hold."""
    if text.isascii():
        return text
    charset = charset or gdb.host_charset()
    return text.encode(charset, "backslashreplace").decode(charset)


def value_for_gdb(text: str) -> str:
    """GDB takes a pretty-printer's text as a string of the target's."""
    return text if text.isascii() else for_gdb(for_gdb(text, gdb.target_charset()))


def write_line(line: str, stream: int = gdb.STDOUT) -> None:
    gdb.write(for_gdb(line) + "\n", stream)


def capture(command: str) -> str:
    """While the program runs, use only commands that cannot fail: on an error GDB stops waiting for it."""
    return gdb.execute(command, to_string=True) or ""


def capture_paths(command: str) -> str:
    """For output with paths in it, which may be no text in GDB's character set."""
    try:
        return capture(command)
    except UnicodeDecodeError as error:
        return os.fsdecode(error.object)
