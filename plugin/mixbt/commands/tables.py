"""`mixbt tables`: a file's SFrame and stack-map tables, whole or at one address. It needs no process."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence

from mixbt.commands.context import Context
from mixbt.formats.ark import an
from mixbt.formats.elf.file import Elf, map_regular
from mixbt.formats.elf.symbols import SymbolTable, symbol_at
from mixbt.formats.llvm_stack_maps import LLVM_STACK_MAPS
from mixbt.formats.sframe import SFRAME, Function, Rows, function_rows
from mixbt.formats.tables import open_llvm_stack_maps, open_sframe
from mixbt.lookup.demangle import demangle
from mixbt.model.arch import AARCH64, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.rules import UnwindRule
from mixbt.render.rules import describe_rule, describe_stack_map
from mixbt.render.text import printable

_REGISTER_NAMES = {"EM_X86_64": X86_64.register_names, "EM_AARCH64": AARCH64.register_names}
_SHF_EXECINSTR = 0x4


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a program, library, object file or Ark .an file")
    parser.add_argument(
        "address", metavar="ADDRESS", nargs="?", type=_address, help="a link address, such as 0x1139"
    )


def run(context: Context, options: Namespace) -> Iterator[str]:
    if options.file.endswith(an.SUFFIX):
        # Those of Ark 3.2 are not ELF files.
        yield from _ark_tables(an.AnFile(map_regular(options.file), options.file), options.address)
        return
    elf = Elf.open(options.file)
    found = False
    for name, describe in _KINDS:
        try:
            lines = describe(elf, options.address)
            found = found or lines is not None
            yield from lines or ()
        except TargetError as error:
            raise TargetError(f"the {name} table of {elf.path} cannot be read: {error}") from None
    if not found:
        raise TargetError(f"{elf.path} has none of these tables: {', '.join(name for name, _ in _KINDS)}")


def register_names(elf: Elf) -> Sequence[str]:
    return _REGISTER_NAMES.get(elf.machine, ())


def _address(text: str) -> int:
    try:
        return int(text, 16 if text.startswith("0") else 10)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not an address; write it as 0x1139") from None


def _namer(elf: Elf) -> Callable[[int], str]:
    # In an object file every section starts at 0, so an address names a function only if one holds all code.
    ambiguous = elf.relocatable and sum(1 for s in elf.sections if s.flags & _SHF_EXECINSTR and s.size) > 1
    tables = [] if ambiguous else list(SymbolTable.all_of(elf))

    def name_at(address: int) -> str:
        symbol = symbol_at(tables, address)
        return f" <{printable(demangle(symbol.name))}>" if symbol and symbol.start == address else ""

    return name_at


def _sframe(elf: Elf, address: int | None) -> Iterable[str] | None:
    sframe = open_sframe(elf)
    if sframe is None:
        return None
    name_at, names = _namer(elf), register_names(elf)

    def heading(function: Function, rows: Rows) -> str:
        marks = {
            f"repeats every {rows.repeat} bytes": rows.repeat,
            "flexible": rows.flexible,
            "signal frame": rows.signal_frame,
            "key B": rows.key_b,
        }
        details = "".join(f", {mark}" for mark, applies in marks.items() if applies)
        return f"function {function.start:#x}{name_at(function.start)}, {function.size} bytes{details}"

    def row(place: str, rule: UnwindRule | None) -> str:
        return f"  {place}  {describe_rule(rule._replace(source=''), names) if rule else 'no row'}"

    if address is not None:
        function = sframe.function_at(address)
        if function is None:
            return [f"{SFRAME}: no function covers {address:#x}"]
        return [heading(function, function_rows(function)), row(f"{address:#x}", sframe.rule_at(address))]
    kinds = dict.fromkeys(f"version {table.version}, {table.abi.name}" for table in sframe.tables)
    lines = [f"{SFRAME}: {'; '.join(kinds)}, functions: {len(sframe.functions)}"]
    for function in sframe.functions:
        rows = function_rows(function)
        lines.append(heading(function, rows))
        for offset, rule in zip(rows.offsets, rows.rules):
            lines.append(row(f"+{offset:#x}" if rows.repeat else f"{function.start + offset:#x}", rule))
    return lines


def _llvm_stack_maps(elf: Elf, address: int | None) -> Iterable[str] | None:
    maps = open_llvm_stack_maps(elf)
    if maps is None:
        return None
    name_at, names = _namer(elf), register_names(elf)
    if address is not None:
        found = maps.stack_map_at(address)
        return (
            describe_stack_map(found, names) if found else [f"{LLVM_STACK_MAPS}: no record at {address:#x}"]
        )
    lines = [f"{LLVM_STACK_MAPS}: version 3, functions: {len(maps.functions)}"]
    for function in maps.functions:
        size = "dynamic" if function.frame_size is None else function.frame_size
        lines.append(f"function {function.address:#x}{name_at(function.address)}, stack size {size}")
        lines += (f"  {line}" for each in function.maps for line in describe_stack_map(each, names))
    return lines


def _ark_stack_maps(elf: Elf, address: int | None) -> Iterable[str] | None:
    return _ark_tables(an.AnFile(elf.data, elf.path), address) if elf.section(an.STACK_MAPS_SECTION) else None


def _ark_tables(file: an.AnFile, address: int | None) -> Iterator[str]:
    names = file.arch.register_names

    def heading(function: an.Function) -> str:
        name = printable(file.symbol(function) or f"id {function.method_id}")
        return f"function {function.start:#x} <{name}>, {function.size} bytes, fp delta {function.fp_delta}"

    if address is not None:
        found = file.stack_map_at(address)
        if function := file.function_at(address - 1 if found else address):
            yield heading(function)
        yield from (
            describe_stack_map(found, names)
            if found
            else [f"{an.STACK_MAPS_SECTION}: no record at {address:#x}"]
        )
        return
    functions = list(file.functions())
    maps = sorted(file, key=lambda each: each.address, reverse=True)
    yield f"{an.STACK_MAPS_SECTION}: as in {file.encoding.value}, functions: {len(functions)}"
    for function in functions:
        yield heading(function)
        while maps and maps[-1].address <= function.start + function.size:
            yield from (f"  {line}" for line in describe_stack_map(maps.pop(), names))


_KINDS: tuple[tuple[str, Callable[[Elf, int | None], Iterable[str] | None]], ...] = (
    (SFRAME, _sframe),
    (LLVM_STACK_MAPS, _llvm_stack_maps),
    (an.STACK_MAPS_SECTION, _ark_stack_maps),
)
"""Each gives the lines for a file and an optional address, or None if the file has no such table."""
