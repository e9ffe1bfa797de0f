"""Unwind rules and stack maps as text. `[x]` is the word stored at x."""

from collections.abc import Iterator, Sequence

from mixbt.model.rules import ABSOLUTE, CFA, UNDEFINED, Location, UnwindRule
from mixbt.model.stack_maps import StackMap

_LARGEST_DECIMAL = 0xFFFF


def describe_location(location: Location, register_names: Sequence[str]) -> str:
    base, offset, load, expression = location
    if expression is not None:
        text = f"expression({expression.hex()})"
    elif base == UNDEFINED:
        return "lost"
    elif base == ABSOLUTE:
        text = str(offset) if abs(offset) <= _LARGEST_DECIMAL else hex(offset)
    else:
        text = ("cfa" if base == CFA else _register(base, register_names)) + (f"{offset:+}" if offset else "")
    return f"[{text}]" if load else text


def describe_rule(rule: UnwindRule, register_names: Sequence[str]) -> str:
    origin = f", from {rule.source}" if rule.source else ""
    if rule.return_address is None:
        return "outermost frame" + origin
    # On 32-bit ARM, a register past the named ones repeats the return address.
    repeat = len(register_names), rule.return_address
    saved = [entry for entry in rule.saved if entry[1].base != UNDEFINED and entry != repeat]
    parts = [
        f"cfa={describe_location(rule.cfa, register_names)}",
        f"ra={describe_location(rule.return_address, register_names)}",
        *_saved(saved, register_names),
    ]
    if rule.signed_return_address:
        parts.append("(ra is signed)")
    if rule.signal_frame:
        parts.append("(signal frame)")
    return " ".join(parts) + origin


def describe_stack_map(stack_map: StackMap, register_names: Sequence[str]) -> Iterator[str]:
    identifier = "" if stack_map.identifier is None else f", id {stack_map.identifier}"
    yield f"stack map at {stack_map.address:#x} ({stack_map.source}{identifier})"
    for location, base, note in stack_map.references:
        derived = "" if base is None else f", derived from {describe_location(base, register_names)}"
        yield f"  reference: {describe_location(location, register_names)}{derived}{note and f' ({note})'}"
    for label, location in stack_map.values:
        yield f"  {label}: {describe_location(location, register_names)}"
    if stack_map.saved:
        yield f"  saved: {' '.join(_saved(stack_map.saved, register_names))}"


def _saved(saved: Sequence[tuple[int, Location]], names: Sequence[str]) -> list[str]:
    return [f"{_register(number, names)}={describe_location(location, names)}" for number, location in saved]


def _register(number: int, names: Sequence[str]) -> str:
    return names[number] if number < len(names) else f"r{number}"
