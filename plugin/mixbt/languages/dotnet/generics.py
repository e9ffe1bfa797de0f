"""The names of .NET's generic classes: ``Cache`1[System.Int32]`` to the runtime, and `Cache<int>` in C#."""

from __future__ import annotations

import re
from collections.abc import Sequence

_ARITY = re.compile(r"`(\d{1,3})")
_TOKEN = re.compile(r"[\w.]+|\S")
_NULLABLE = re.compile(r"([\w.]+)\?")
_ANGLES = str.maketrans("<>", "[]")
_KEYWORDS = {
    "bool": "Boolean",
    "byte": "Byte",
    "sbyte": "SByte",
    "char": "Char",
    "short": "Int16",
    "ushort": "UInt16",
    "int": "Int32",
    "uint": "UInt32",
    "long": "Int64",
    "ulong": "UInt64",
    "nint": "IntPtr",
    "nuint": "UIntPtr",
    "float": "Single",
    "double": "Double",
    "decimal": "Decimal",
    "string": "String",
    "object": "Object",
}


def split(name: str) -> tuple[str, list[str]]:
    """The text before the first bracket, and the arguments between that and its partner."""
    definition, _, rest = name.partition("[")
    arguments, depth = [""], 0
    for character in rest:
        depth += (character == "[") - (character == "]")
        if depth < 0:
            return definition, arguments
        if character == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += character
    return definition, []


def joined(definition: str, arguments: Sequence[str]) -> str:
    """The name of a class with as many of the arguments as it takes. Those of outer classes come first."""
    taken = arguments[: sum(map(int, _ARITY.findall(definition)))]
    return f"{definition}[{','.join(taken)}]" if taken else definition


def runtime_name(parts: Sequence[str]) -> str:
    """The runtime's name for what a user wrote, given its parts between dots. The arguments stay short."""
    if len(parts) == 1 and parts[0] in _KEYWORDS:
        return f"System.{_KEYWORDS[parts[0]]}"
    names, arguments = [], []
    for part in parts:
        name, own = split(_NULLABLE.sub(r"Nullable<\1>", part).translate(_ANGLES))
        names.append(f"{name}`{len(own)}" if own and "`" not in name else name)
        arguments += own
    return joined(".".join(names), arguments)


def without_arity(definition: str) -> str:
    return _ARITY.sub("", definition)


def fits(wanted: str, actual: str) -> bool:
    """Whether a user's spelling can mean a class. It may use C#'s keywords, and leave out namespaces."""
    short, full = (_TOKEN.findall(without_arity(name)) for name in (wanted, actual))
    return len(short) == len(full) and all(
        whole == f"System.{_KEYWORDS[word]}" if word in _KEYWORDS else f".{whole}".endswith(f".{word}")
        for word, whole in zip(short, full)
    )
