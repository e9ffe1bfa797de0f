"""Signals and chains of exceptions, as text and for JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mixbt.model.causes import CAUSE, CONTEXT, SUPPRESSED, Cause, Failure, SignalInfo
from mixbt.model.frames import NATIVE, Site
from mixbt.model.signals import code_name, signal_name
from mixbt.render.folding import repeats
from mixbt.render.frames import frame_json, place, stripped_offset, title
from mixbt.render.text import printable, quoted

_LEADS = {None: "", CAUSE: "Caused by: ", SUPPRESSED: "Suppressed: ", CONTEXT: "While handling: "}


def signal_text(signal: SignalInfo) -> str:
    """Such as `SIGSEGV (SEGV_MAPERR) at address 0x18`."""
    name = signal_name(signal.number)
    if signal.sender is not None:
        return f"{name}, sent by process {signal.sender}"
    code = None if signal.code is None or signal.code <= 0 else code_name(signal.number, signal.code)
    text = f"{name} ({code})" if code else name
    return text if signal.address is None else f"{text} at address {signal.address:#x}"


def function_and_place(site: Site, pc: int | None = None) -> str:
    """Such as `decode_row at codec.c:4 (libcodec.so)`, or `?? (libcodec.so+0x1139)`."""
    file, line = place(site)
    text = title(site)
    if file:
        text += f" at {file}" if line is None else f" at {file}:{line}"
    if site.runtime != NATIVE or not site.module_name:
        return text
    return f"{text} ({printable(site.module_name)}{stripped_offset(site, pc)})"


def failure_title(failure: Failure, causes: Sequence[Cause]) -> str:
    if failure.message is not None:
        return f"{failure.kind}: {quoted(failure.message)}"
    return f"{failure.kind}: {printable(causes[0].type)}" if causes else failure.kind


def cause_lines(causes: Sequence[Cause]) -> Iterator[str]:
    """Each exception with its message, and under it the frames in which it was thrown."""
    # A lone cause continues its parent's column. Those that have siblings are set further in,
    # and what they hold further still, or the next sibling would read as its cause.
    indents, inner_indents = {-1: ""}, {-1: ""}
    for index, cause in enumerate(causes):
        indent = inner_indents.get(cause.depth - 1, "")
        has_siblings = cause.relation != SUPPRESSED and _is_one_of_several(causes, index)
        if cause.relation == SUPPRESSED or has_siblings:
            indent = indents.get(cause.depth - 1, "") + "  "
        indents[cause.depth] = indent
        inner_indents[cause.depth] = indent + "  " if has_siblings else indent
        message = "" if cause.message is None else f": {printable(cause.message)}"
        yield f"{indent}{_LEADS[cause.relation]}{printable(cause.type)}{message}"
        sites = [frame.site for frame in cause.frames]
        yield from (f"{indent}    {line}" for line in _trace_lines(sites))
        if cause.note:
            yield f"{indent}    ({printable(cause.note)})"


def cause_json(cause: Cause) -> dict[str, object]:
    frames = [{**frame_json(frame.site, frame.pc), "sp": None} for frame in cause.frames]
    return {**cause._asdict(), "frames": frames}


def _is_one_of_several(causes: Sequence[Cause], index: int) -> bool:
    """Whether the exception that holds this one has another cause too."""
    depth = causes[index].depth
    for others in (causes[index + 1 :], causes[:index][::-1]):
        neighbour = next((other for other in others if other.depth <= depth), None)
        if neighbour and (neighbour.depth, neighbour.relation) == (depth, CAUSE):
            return True
    return False


def _trace_lines(sites: Sequence[Site]) -> Iterator[str]:
    shown = 0
    for start, period, times in repeats(sites):
        yield from (f"in {function_and_place(site)}" for site in sites[shown : start + period])
        yield f"... the last {period} repeat{'s' if period == 1 else ''} {times - 1} more times"
        shown = start + period * times
    yield from (f"in {function_and_place(site)}" for site in sites[shown:])
