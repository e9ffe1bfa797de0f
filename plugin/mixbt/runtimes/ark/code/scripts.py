"""The `.abc` images in the target, and the places in their methods."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from mixbt.formats.ark.abc import HEADER, MAGIC, MAX_FILE_SIZE, AbcFile, Method, display_name
from mixbt.formats.ark.bytecode import (
    MethodCall,
    argument_copies,
    environment_names,
    method_calls,
    name_index,
    stores,
)
from mixbt.formats.ark.line_program import DebugInfo
from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.model.log import dropping
from mixbt.process.files import sysroot_remedy
from mixbt.process.maps import DELETED, file_name, is_file
from mixbt.process.symbol_store import PACKAGE_SUFFIXES
from mixbt.process.target import Target
from mixbt.runtimes.ark.code.origins import Origin
from mixbt.runtimes.ark.code.sources import Sources
from mixbt.runtimes.common.caches import per_object, per_stop
from mixbt.runtimes.common.fallbacks import on_error

if TYPE_CHECKING:
    from mixbt.formats.ark.source_map import Position

RUNTIME = "ark"
BYTECODE_SUFFIXES = (".abc", *PACKAGE_SUFFIXES)
_FIRST_SEARCH, _SEARCH_STEP = 8 << 10, 256 << 10
# These name a file as its source, though its lines are those of the intermediate code.
_MISLEADING_VERSION, _COMPILED_SOURCES = "9.0.0.0", (".ets", ".ts")

_NEEDS_MAP = "no line: this bytecode's lines are not those of its source, and no source map applies"


def _is_programmers(name: str) -> bool:
    """The compiler's own names start with a digit."""
    return name != "this" and not name[:1].isdigit()


class Script:
    """One image, for as long as it stays where it is."""

    def __init__(self, target: Target, sources: Sources, base: int) -> None:
        self.base = base
        self.abc = AbcFile(lambda offset, size: target.memory.read(base + offset, size))
        self.target = target
        self._sources = sources
        self._origins: dict[str, Origin | None] = {}

    @cached_property
    def path(self) -> str | None:
        """The file or package that is mapped; None if the image is in a buffer."""
        mapping = self.target.mapping_at(self.base)
        return mapping.path.removesuffix(DELETED) if mapping and is_file(mapping) else None

    @per_object
    def method(self, method_id: int) -> JsMethod:
        return JsMethod(self, self.abc.method(method_id))

    def methods_containing(self, address: int) -> list[JsMethod]:
        return [self.method(method.offset) for method in self.abc.methods_containing(address - self.base)]

    def origin(self, file: str, method: Method) -> Origin | None:
        """The true source of an intermediate file, given any of that file's methods."""
        if file not in self._origins:
            self._origins[file] = self._sources.origin(
                self.path, file, lambda: self.abc.calls_beside(method, file)
            )
        return self._origins[file]

    def needs_map(self, file: str) -> bool:
        in_package = self.path is not None and self.path.endswith(PACKAGE_SUFFIXES)
        return in_package and self.abc.version == _MISLEADING_VERSION and file.endswith(_COMPILED_SOURCES)


class JsMethod:
    def __init__(self, script: Script, item: Method) -> None:
        self.script = script
        self.item = item
        self.start = script.base + item.code_start
        self.size = item.code_size

    @cached_property
    def name(self) -> str:
        return display_name(self.script.abc.name(self.item))

    @cached_property
    def bytecode(self) -> bytes:
        return self.script.abc.bytecode(self.item)

    @cached_property
    def debug_info(self) -> DebugInfo:
        try:
            return self.script.abc.debug_info(self.item)
        except TargetError as error:
            self.script.target.report(
                f"{self.script.path or 'an .abc image'} has damaged debug info: {error}"
            )
            return DebugInfo([], [], [], 0)

    @cached_property
    def variables(self) -> list[tuple[str, int, range]]:
        """The programmer's own, by register, each with its scope."""
        string = self.script.abc.string
        named = [
            (string(name), register, range(start, end))
            for register, name, start, end in self.debug_info.variables
        ]
        # The compiler lists the variable of a `for (let ...)` twice.
        return sorted(
            (row for row in dict.fromkeys(named) if _is_programmers(row[0])), key=lambda row: row[1]
        )

    @cached_property
    def captured(self) -> dict[int, str]:
        """The variables of its outermost scope that closures use, by their slots in its environment."""
        index = environment_names(self.bytecode)
        names = {} if index is None else self.script.abc.captured_names(self.item, index)
        return {slot: name for slot, name in sorted(names.items()) if _is_programmers(name)}

    @cached_property
    def parameters(self) -> dict[int, tuple[str, int, range]]:
        """The variable that each argument's register is known as."""
        if not self.variables:
            return {}
        by_register = {row[1]: row for row in reversed(self.variables)}
        # The function's own scope starts where the prologue ends.
        copies = argument_copies(
            self.bytecode[: min(variable.start for variable in self.debug_info.variables)]
        )
        first = self.item.register_count
        homes = {
            register: copies.get(register, register)
            for register in range(first, first + self.item.argument_count)
        }
        return {register: by_register[home] for register, home in homes.items() if home in by_register}

    def assigns(self, register: int, scope: range) -> bool:
        """Whether the code writes a variable's register within its scope. True if it cannot be decoded."""
        return self._stores is None or any(offset in scope for offset in self._stores.get(register, ()))

    @cached_property
    @on_error(None)
    def _stores(self) -> dict[int, list[int]] | None:
        offsets: dict[int, list[int]] = {}
        for offset, register in stores(self.bytecode):
            offsets.setdefault(register, []).append(offset)
        return offsets

    @per_object
    def site(self, kind: str, offset: int | None) -> Site:
        script, info = self.script, self.debug_info
        file = line = column = None
        module = script.path and file_name(script.path)
        with dropping(TargetError):
            file = script.abc.source_file(self.item, info)
            if not file:
                module = script.abc.record(self.item)
        if offset is not None and (line := info.line(offset)):
            column = info.column(offset)
        place = None if offset is None else f"bci_{offset}"
        # With no column in the file, the VM's traces say 1.
        site = Site(
            RUNTIME, kind, self.name, file or None, line, line and (column or 1), place, module, file or None
        )
        if file and (origin := script.origin(file, self.item)):
            return self._in_source(site, origin, offset)
        if file and line and script.needs_map(file):
            return site._replace(line=None, column=None, uncertain=_NEEDS_MAP)
        return site

    def _in_source(self, site: Site, origin: Origin, offset: int | None) -> Site:
        found = None
        if site.line and offset is not None:
            found = self._position(origin, site.line, offset)
        uncertain = found if isinstance(found, str) else None
        file, line, column = found if isinstance(found, tuple) else (origin.only_source, None, None)
        function = origin.function(site.function, file, line)
        return site._replace(
            function=function, file=file, line=line, column=column, source_path=file, uncertain=uncertain
        )

    def _position(self, origin: Origin, line: int, offset: int) -> Position | str:
        info = self.debug_info
        call = self._method_calls.get(offset)
        if info.variables:
            # Only a debug build names its variables, and gives every instruction a column.
            column = info.column(offset)
        else:
            column = info.next_column(call.call if call and info.line(call.call) == line else offset)
        found = origin.position(line, column)
        if call is None or call.owner is None or column is None or isinstance(found, str):
            return found
        if (info.line(call.owner), info.column(call.owner)) != (line, column):
            return found
        # Old compilers place `Row.width(...)` at `Row`, which the source has lines above `.width(...)`.
        with dropping(TargetError):
            owner = self.script.abc.operand_name(self.item, name_index(self.bytecode, call.owner))
            method = origin.position(line, column + len(owner) + 1)
            if isinstance(method, tuple) and method.line != found.line:
                return method
        return found

    @cached_property
    def _method_calls(self) -> dict[int, MethodCall]:
        """The calls of methods, by the offset of the load, and by that of the call."""
        with dropping(TargetError):
            return {offset: call for call in method_calls(self.bytecode) for offset in (call.load, call.call)}
        return {}


class Scripts:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.sources = Sources(target)

    def at(self, base: int) -> Script:
        return self._with_header(base, self._target.memory.read(base, HEADER.size))

    @per_object
    def _with_header(self, base: int, _header: bytes) -> Script:
        """The image at `base`. Its header tells it from one that was there before."""
        return Script(self._target, self.sources, base)

    def in_bytecode_file(self, address: int) -> bool:
        mapping = self._target.mapping_at(address)
        return mapping is not None and mapping.path.removesuffix(DELETED).endswith(BYTECODE_SUFFIXES)

    def methods_containing(self, address: int) -> list[JsMethod]:
        """The methods whose bytecode holds an address, found with no help from the heap."""
        mapping = self._target.mapping_at(address)
        if mapping is None:
            return []
        for script in self._search(mapping.start, mapping.end):
            if 0 <= address - script.base < script.abc.size:
                return script.methods_containing(address)
        return []

    def report_missing(self, address: int) -> None:
        mapping = self._target.mapping_at(address)
        if mapping and is_file(mapping) and not self._target.memory.readable(address):
            path = mapping.path.removesuffix(DELETED)
            self._target.report(
                f"{path} is not in the core, so JS frames lack their places; {sysroot_remedy(path)}"
            )

    @per_stop
    def _search(self, start: int, end: int) -> list[Script]:
        """The images in a mapping. One in a package starts anywhere, but usually within the first page."""
        found = []
        end = min(end, start + MAX_FILE_SIZE)
        size = _FIRST_SEARCH
        while start < end:
            size = min(size, end - start)
            data = self._readable_part(start, min(size + len(MAGIC) - 1, end - start))
            index = data.find(MAGIC)
            if index < 0:
                start, size = start + size, _SEARCH_STEP
                continue
            start, size = start + index + len(MAGIC), _FIRST_SEARCH
            with dropping(TargetError):
                found.append(self.at(start - len(MAGIC)))
                start = found[-1].base + found[-1].abc.size
        return found

    def _readable_part(self, address: int, size: int) -> bytes:
        """The bytes of a range that can be read. A mapping may run past the end of its file."""
        while size >= HEADER.size:
            with dropping(TargetError):
                return self._target.memory.read(address, size)
            size //= 2
        return b""
