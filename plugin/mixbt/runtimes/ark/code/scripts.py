"""The `.abc` images in the target, and the places in their methods."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

from mixbt.formats.ark.abc import HEADER, MAGIC, MAX_FILE_SIZE, AbcFile, Method, display_name
from mixbt.formats.ark.bytecode import argument_copies, environment_names
from mixbt.formats.ark.line_program import DebugInfo
from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.process.files import sysroot_remedy
from mixbt.process.maps import DELETED, file_name, is_file
from mixbt.process.target import Target
from mixbt.runtimes.ark.code.sources import PACKAGE_SUFFIXES, Sources

RUNTIME = "ark"
BYTECODE_SUFFIXES = (".abc", *PACKAGE_SUFFIXES)
_FIRST_SEARCH, _SEARCH_STEP = 8 << 10, 256 << 10


def _is_programmers(name: str) -> bool:
    """The compiler's own names start with a digit."""
    return name != "this" and not name[:1].isdigit()


class Script:
    """One image, for as long as it stays where it is."""

    def __init__(self, target: Target, sources: Sources, base: int) -> None:
        self.base = base
        self.abc = AbcFile(lambda offset, size: target.memory.read(base + offset, size))
        self.target = target
        self.sources = sources
        self._methods: dict[int, JsMethod] = {}

    @cached_property
    def path(self) -> str | None:
        """The file or package that is mapped; None if the image is in a buffer."""
        mapping = self.target.mapping_at(self.base)
        return mapping.path.removesuffix(DELETED) if mapping and is_file(mapping) else None

    def method(self, method_id: int) -> JsMethod:
        if method_id not in self._methods:
            self._methods[method_id] = JsMethod(self, self.abc.method(method_id))
        return self._methods[method_id]

    def method_containing(self, address: int) -> JsMethod | None:
        method = self.abc.method_containing(address - self.base)
        return method and self.method(method.offset)


class JsMethod:
    def __init__(self, script: Script, item: Method) -> None:
        self.script = script
        self.item = item
        self.start = script.base + item.code_start
        self.size = item.code_size
        self._sites: dict[tuple[str, int | None], Site] = {}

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
        return sorted((row for row in named if _is_programmers(row[0])), key=lambda row: row[1])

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

    def site(self, kind: str, offset: int | None) -> Site:
        site = self._sites.get((kind, offset))
        if site is None:
            site = self._sites[kind, offset] = self._find_site(kind, offset)
        return site

    def _find_site(self, kind: str, offset: int | None) -> Site:
        script, info = self.script, self.debug_info
        file = line = column = None
        module = script.path and file_name(script.path)
        with suppress(TargetError):
            file = script.abc.source_file(self.item, info)
            if not file:
                module = script.abc.record(self.item)
        if offset is not None and (line := info.line(offset)):
            column = info.column(offset)
        if file and line and (original := script.sources.original(script.path, file, line, column)):
            file, line, column = original
        place = None if offset is None else f"bci_{offset}"
        # With no column in the file, the VM's traces say 1.
        return Site(
            RUNTIME, kind, self.name, file or None, line, line and (column or 1), place, module, file or None
        )


class Scripts:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._sources = Sources(target)
        self._by_header: dict[tuple[int, bytes], Script] = {}
        self._searched: dict[int, list[Script]] = target.stop_cache()

    def at(self, base: int) -> Script:
        key = (base, self._target.memory.read(base, HEADER.size))
        if key not in self._by_header:
            self._by_header[key] = Script(self._target, self._sources, base)
        return self._by_header[key]

    def in_bytecode_file(self, address: int) -> bool:
        mapping = self._target.mapping_at(address)
        return mapping is not None and mapping.path.removesuffix(DELETED).endswith(BYTECODE_SUFFIXES)

    def method_containing(self, address: int) -> JsMethod | None:
        """With no help from the heap, as upstream's own unwinder does it."""
        mapping = self._target.mapping_at(address)
        if mapping is None:
            return None
        if mapping.start not in self._searched:
            self._searched[mapping.start] = []
            self._searched[mapping.start] = self._search(mapping.start, mapping.end)
        for script in self._searched[mapping.start]:
            if 0 <= address - script.base < script.abc.size:
                return script.method_containing(address)
        return None

    def report_missing(self, address: int) -> None:
        mapping = self._target.mapping_at(address)
        if mapping and is_file(mapping) and not self._target.memory.readable(address):
            path = mapping.path.removesuffix(DELETED)
            self._target.report(
                f"{path} is not in the core, so JS frames lack their places; {sysroot_remedy(path)}"
            )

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
            with suppress(TargetError):
                found.append(self.at(start - len(MAGIC)))
                start = found[-1].base + found[-1].abc.size
        return found

    def _readable_part(self, address: int, size: int) -> bytes:
        """A mapping may run past the end of its file."""
        while size >= HEADER.size:
            with suppress(TargetError):
                return self._target.memory.read(address, size)
            size //= 2
        return b""
