"""Names, descriptors and strings as class files hold them (JVM specification, 4.2 to 4.4)."""

import re

from mixbt.model.errors import TargetError

PRIMITIVES = {
    "B": "byte",
    "C": "char",
    "D": "double",
    "F": "float",
    "I": "int",
    "J": "long",
    "S": "short",
    "V": "void",
    "Z": "boolean",
}
_FIELD_DESCRIPTOR = r"\[{0,255}(?:[BCDFIJSZ]|L[^;]+;)"
_HIDDEN_ADDRESS = re.compile(r"/(?:0x)?[0-9][0-9a-fA-F]{15}\Z")


def modified_utf8(data: bytes) -> str:
    """Zero takes two bytes, and a supplementary character is a pair of surrogates encoded apart."""
    if data.isascii():
        return data.decode()
    try:
        halves = data.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        raise TargetError("a name is not valid modified UTF-8") from None
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def class_name(internal: str) -> str:
    """OpenJ9 ends a hidden class's name with a slash and an address, and its traces keep that slash."""
    name, address = _split_hidden(internal)
    return name.replace("/", ".") + address


def _split_hidden(internal: str) -> tuple[str, str]:
    address = _HIDDEN_ADDRESS.search(internal)
    return (internal[: address.start()], address[0]) if address else (internal, "")


def type_name(descriptor: str) -> str:
    """The name of a type as Java spells it. `[Ljava/lang/String;` is `java.lang.String[]`."""
    element = descriptor.lstrip("[")
    name = PRIMITIVES.get(element) or class_name(element.removeprefix("L").removesuffix(";"))
    return name + "[]" * (len(descriptor) - len(element))


def parameter_descriptors(method_descriptor: str) -> list[str]:
    match = re.match(rf"\(((?:{_FIELD_DESCRIPTOR})*)\)", method_descriptor)
    if not match:
        raise TargetError("a method descriptor is malformed")
    return re.findall(_FIELD_DESCRIPTOR, match[1])


def source_path(internal_class: str, file: str) -> str:
    """Where a class's source lies under a source root: in its package's folder."""
    package, slash, _ = _split_hidden(internal_class)[0].partition("+")[0].rpartition("/")
    return package + slash + file
