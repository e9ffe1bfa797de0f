"""The variables that the C# compiler moves into closures and state machines, by their source names.

The spellings are those of Roslyn's GeneratedNames.cs.
"""

import re
from collections.abc import Collection, Iterable, Iterator

from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.model.values import Object, Unavailable, Variable

# Each up to its generic arguments.
_CLOSURE = re.compile(r"[^[]*\.<>c__DisplayClass[^.[]*(\[|$)")
_STATE_MACHINE = re.compile(r"[^[]*>d(__\d+)?(`\d+)?(\[|$)")
_HOISTED = re.compile(r"<(?:(?P<name>.+)>5|>8)__(?P<number>\d{1,9})")
_CLOSURE_VARIABLE = "CS$<>8__locals"
_OUTER_THIS = "<>4__this"
# A local function gets its closures as parameters with no names.
_IMPLICIT_ARGUMENT = re.compile(r"this|arg\d+")


def hoisted_number(field: str) -> int:
    """The number of the variable that a state machine's field is named after, or 0."""
    hoisted = _HOISTED.fullmatch(field)
    return int(hoisted["number"]) if hoisted else 0


def source_variables(
    arguments: Iterable[Variable], variables: Iterable[Variable], in_scope: Collection[int]
) -> list[Variable]:
    """The variables as the source names them.

    `in_scope` has the numbers of a state machine's hoisted variables. An inner name hides an outer one.
    """
    opened: set[str] = set()

    def open_up(holder: Object) -> Iterator[Variable]:
        if holder.members is None or holder.type.name in opened:
            return
        opened.add(holder.type.name)
        try:
            fields = holder.fields()
        except TargetError as error:
            dropped(error)
            return
        for name, value in fields:
            hoisted = _HOISTED.fullmatch(name)
            is_link = hoisted or name.startswith((_CLOSURE_VARIABLE, _OUTER_THIS))
            if hoisted and int(hoisted["number"]) not in in_scope:
                continue
            if hoisted and hoisted["name"]:
                yield Variable(hoisted["name"], value)
            elif "<" not in name:
                yield Variable(name, value)
            elif is_link and isinstance(value, Object) and _CLOSURE.match(value.type.name):
                yield from open_up(value)

    found: list[Variable] = []
    for name, value in arguments:
        if not isinstance(value, Object) or not _IMPLICIT_ARGUMENT.fullmatch(name):
            continue
        if _CLOSURE.match(value.type.name) or (name == "this" and _STATE_MACHINE.match(value.type.name)):
            found += open_up(value)
    for name, value in variables:
        if not name.startswith(_CLOSURE_VARIABLE) or value is None or isinstance(value, Unavailable):
            found.append(Variable(name, value))
        elif isinstance(value, Object):
            found += open_up(value)
    return list({variable.name: variable for variable in found}.values())
