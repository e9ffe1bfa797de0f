"""C++ and Rust symbols as their sources spell them."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache

from mixbt.lookup.cpp_demangler import MAX_NAME_SIZE, demangle_cpp, has_library

_QUALIFIERS = (" const", " volatile", " restrict", " &&", " &")
_RUST = r"_R[A-Z]|_ZN.*17h[0-9a-f]{16}E(?:[.@]|$)"
"""The v0 scheme, and the legacy one: a C++ name whose last part is a hash."""
_RUST_FAILURES = ("{size limit reached}", "{recursion limit reached}", "{invalid syntax}")


def demangle(symbol: str) -> str:
    """A symbol's readable name, with a C++ function's parameters. What cannot be demangled stays as it is."""
    if not symbol.startswith(("_Z", "_R")) or len(symbol) > MAX_NAME_SIZE:
        return symbol
    name, at, version = symbol.partition("@")
    readable = _demangle_rust(name) if re.match(_RUST, name) else demangle_cpp(name)
    return (readable or name) + at + version


def why_mangled(name: str) -> str | None:
    """One line on why `demangle` left a name mangled, if a library that would read it cannot be loaded."""
    if re.match(_RUST, name) and _rust_demangler() is None:
        return "Rust names stay mangled: this Python cannot load the pyderust library"
    if name.startswith("_Z") and not has_library():
        return "C++ names stay mangled: this machine has no C++ library to read them with"
    return None


def _demangle_rust(name: str) -> str | None:
    call = _rust_demangler()
    try:
        text = call(name) if call else ""
    except ValueError:
        return None
    return None if len(text) > MAX_NAME_SIZE or any(mark in text for mark in _RUST_FAILURES) else text


@cache
def _rust_demangler() -> Callable[[str], str] | None:
    """The Rust project's own, which limits its depth and its output."""
    try:
        import pyderust
    except ImportError:
        return None
    return pyderust.demangle


def bare_name(symbol: str) -> str:
    """A function's name without its parameters.

    That is `ns::f<int>` for `int ns::f<int>(char) const`, as GDB shows a function that has debug information.
    """
    name = demangle(symbol)
    if re.match(_RUST, symbol):
        return name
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
