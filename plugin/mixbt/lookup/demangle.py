"""C++ names, through this machine's own C++ library: its demangler is the one that GDB is built with."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

_CPP_LIBRARY = "libstdc++.so.6"
_QUALIFIERS = (" const", " volatile", " restrict", " &&", " &")


def demangle(symbol: str) -> str:
    """With its parameters. Anything else, and everything on a machine with no C++ library, stays as it is."""
    if not symbol.startswith("_Z"):
        return symbol
    name, at, version = symbol.partition("@")
    return (_demangler()(name) or name) + at + version


def bare_name(symbol: str) -> str:
    """`ns::f<int>` for `int ns::f<int>(char) const`, as GDB shows a function that has debug information."""
    name = demangle(symbol)
    text = name.partition(" [clone ")[0]
    while text.endswith(_QUALIFIERS):
        text = text.rpartition(" ")[0]
    if name == symbol or not text.endswith(")"):
        return name
    text = text[: _opening(text, len(text) - 1)]
    if not text.endswith(">"):
        return text
    # Only a template's name spells out its return type, which ends at the last space outside brackets.
    position = len(text) - 1
    operator = text.rfind("operator", 0, _opening(text, position))
    if operator >= 0 and "::" not in text[operator : _opening(text, position)]:
        position = operator
    while position > 0 and (text[position] != " " or text.startswith(_QUALIFIERS, position)):
        position = (_opening(text, position) if text[position] in ")>}]" else position) - 1
    return text[position + 1 :] if position > 0 else text


def _opening(text: str, position: int) -> int:
    closing = text[position]
    opening = "(<{["[")>}]".index(closing)]
    depth = 0
    for index in range(position, -1, -1):
        depth += (text[index] == closing) - (text[index] == opening)
        if depth == 0:
            return index
    return position


@cache
def _demangler() -> Callable[[str], str | None]:
    try:
        import ctypes

        library = ctypes.CDLL(_CPP_LIBRARY)
    except (ImportError, OSError):
        return lambda name: None
    cxa_demangle, free = library["__cxa_demangle"], library["free"]
    cxa_demangle.restype = ctypes.c_void_p

    def call(name: str) -> str | None:
        address = cxa_demangle(name.encode(), None, None, None)
        if not address:
            return None
        text = ctypes.string_at(address)
        free(ctypes.c_void_p(address))
        return text.decode(errors="replace")

    return call
