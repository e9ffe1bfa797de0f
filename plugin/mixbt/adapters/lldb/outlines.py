"""The names that paths can go on with, in the form that LLDB completes.

LLDB tells no script what has been typed, and completes only by a variable's type. So the objects nearest to a
frame are read beforehand, and each gets a type of its own that has the names of its fields.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Sequence

from mixbt.formats.writers.symbol_file import Outline
from mixbt.languages import navigation
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.values import Variable

_NAME = re.compile(r"[^\W\d]\w*")
_MAX_DEPTH = 8


def outlines(variables: Sequence[Variable], fields: int) -> list[Outline]:
    """One for each variable. It reads at most so many `fields`, the nearest first."""
    found: list[Outline] = [{} for _ in variables]
    waiting = deque((each.value, outline, 1) for each, outline in zip(variables, found))
    while waiting:
        value, outline, depth = waiting.popleft()
        with dropping(TargetError):
            for name in filter(_NAME.fullmatch, navigation.field_names(value)):
                outline[name] = {}
                if fields > 0 and depth < _MAX_DEPTH:
                    fields -= 1
                    with dropping(TargetError):
                        waiting.append((navigation.field(value, name), outline[name], depth + 1))
    return found
