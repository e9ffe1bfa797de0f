"""The `#N` line of a frame, spelled the same in every front end."""

from __future__ import annotations

from mixbt.model.frames import NATIVE, SIGNAL, STUB, Site
from mixbt.render.text import printable

SIGNAL_HANDLER = "<signal handler called>"


def title(site: Site) -> str:
    """What stands where a debugger puts the function's name."""
    name = printable(site.function)
    if site.runtime == NATIVE:
        return name or "??"
    return f"<{site.runtime} stub: {name}>" if site.kind == STUB else f"[{site.runtime}] {name}"


def place(site: Site) -> tuple[str | None, int | None]:
    """A file and its line. With no line, the file or module is followed by the code offset."""
    if site.file and site.line is not None:
        return printable(site.file), site.line
    if site.runtime == NATIVE:
        return None, None
    if site.offset is None:
        return site.file and printable(site.file), None
    holder = site.file or site.module_name
    return (f"{printable(holder)}+{site.offset}" if holder else site.offset), None


def describe(site: Site, pc: int | None, arguments: str = "", address_digits: int = 16) -> str:
    """A frame's line, less its number. With no digits, it has no address."""
    if site.kind == SIGNAL:
        return SIGNAL_HANDLER
    address = "" if pc is None or not address_digits else f"0x{pc:0{address_digits}x} in "
    distance = "" if place(site)[0] else stripped_offset(site, pc)
    return f"{address}{title(site)} ({arguments}){location(site)}{distance}"


def stripped_offset(site: Site, pc: int | None) -> str:
    """What follows the module of a native frame that has no name: `+0x1139`. Empty for any other frame."""
    if site.function or site.module_base is None or pc is None:
        return ""
    return f"+{pc - site.module_base:#x}"


def with_short_paths(site: Site) -> Site:
    """The site, with its file and module less their folders."""
    return site._replace(file=site.file and site.file.rpartition("/")[2], module=site.module_name)


def location(site: Site) -> str:
    """The end of a frame's line: its file and line, or else its library."""
    file, line = place(site)
    if file:
        return f" at {file}" if line is None else f" at {file}:{line}"
    return f" from {printable(site.module)}" if site.module and site.runtime == NATIVE else ""


def numbered(number: int, text: str) -> str:
    return f"#{number:<2} {text}"


def frame_json(site: Site, pc: int | None) -> dict[str, object]:
    """The members of a frame in a JSON report that follow from its place alone."""
    base = site.module_base
    return {
        "runtime": site.runtime,
        "kind": site.kind,
        "function": site.function or None,
        "file": site.file,
        "line": site.line,
        "column": site.column,
        "offset": site.offset,
        "module": site.module_name,
        "module_offset": None if pc is None or base is None else hex(pc - base),
        "is_return_address": None if site.address is None else site.address != pc,
        "pc": None if pc is None else hex(pc),
        "uncertain": site.uncertain,
    }
