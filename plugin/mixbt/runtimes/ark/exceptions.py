"""What a JS exception holds (base/error_helper.cpp). An Error keeps its trace only as the text of `stack`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from mixbt.languages.causes import MAX_CAUSES, MAX_TRACE, RECORDED, Related, chain, text_of
from mixbt.model.causes import CAUSE, OUT_OF_MEMORY, PENDING, Cause, Failure
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.values import Array, Literal, Object, String, Value
from mixbt.runtimes.ark.code.scripts import RUNTIME

_MAX_STACK_TEXT = 1 << 20
# `at NAME [PACKAGE] (FILE:LINE:COLUMN)`, where a question mark stands for a position that is not known.
_FRAME = re.compile(r" *at (?P<name>[^(]{0,1024}?) ?\((?P<place>.{0,2048})\)")
_POSITION = re.compile(r"(?P<file>.*?):(?:(?P<line>\d{1,9}):)?(?:(?P<column>\d{1,9})|\?)")


def failure(thrown: Value) -> Failure:
    """JS can throw any value. One that is no object has no trace, and is itself the message."""
    if isinstance(thrown, Object):
        return Failure(OUT_OF_MEMORY if thrown.type.name == "OutOfMemoryError" else PENDING, thrown)
    if isinstance(thrown, Literal):
        return Failure(PENDING, message=thrown.text)
    if isinstance(thrown, (int, float)):
        return Failure(PENDING, message=str(thrown).lower())
    return Failure(PENDING, message=text_of(thrown))


def causes(exception: Object) -> list[Cause]:
    return chain(exception, lambda each: text_of(_own(each, "message")), _related, _trace)


def recorded_sites(text: str) -> Iterator[Site]:
    """The frames in the text of an Error's `stack`. The VM prints line 0 where there is none."""
    for frame in filter(None, map(_FRAME.fullmatch, text.split("\n"))):
        site = Site(RUNTIME, RECORDED, frame["name"] or "anonymous")
        if position := _POSITION.fullmatch(frame["place"]):
            file, line = position["file"], int(position["line"] or 0) or None
            column = int(position["column"]) if line and position["column"] else None
            site = site._replace(file=file, line=line, column=column, source_path=file)
        yield site


def _trace(exception: Object) -> list[ManagedFrame]:
    stack = _own(exception, "stack")
    text = stack.prefix(min(stack.length, _MAX_STACK_TEXT)) if isinstance(stack, String) else ""
    return [ManagedFrame(site, None, None) for site in islice(recorded_sites(text), MAX_TRACE)]


def _related(exception: Object) -> Related:
    yield CAUSE, _own(exception, "cause")
    if exception.type.is_a("AggregateError") and isinstance(errors := _own(exception, "errors"), Array):
        yield from ((CAUSE, value) for _, value in errors.children(0, MAX_CAUSES))


def _own(exception: Object, name: str) -> Value:
    return exception.field(name) if name in exception.field_names() else None
