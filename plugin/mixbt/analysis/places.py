"""Names threads, and the places in the program's own code where they are."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from mixbt.model.frames import NATIVE, SIGNAL, STUB
from mixbt.render.frames import place, stripped_offset, with_short_paths
from mixbt.render.origins import Origins
from mixbt.render.text import quoted
from mixbt.render.waits import carrying

if TYPE_CHECKING:
    from mixbt.api.frames import Frame
    from mixbt.api.threads import Thread

_MAX_SEARCHED = 100
_LIBRARY_FUNCTION = re.compile(r"__|std::|pthread_|futex_|lll_")
"""What the C and C++ libraries put into the program itself, by inlining or by a static link."""


def label(thread: Thread) -> str:
    """A thread's id and name, as far as it has them: `4711 "checkout"`."""
    name = quoted(thread.name) if thread.name else ""
    if thread.tid is None:
        return name or "a thread"
    return f"{thread.tid} {name}".rstrip() + carrying(thread.activity)


def spelled(frame: Frame) -> str:
    """A frame within a sentence: `shop.Ledger.post (Ledger.java:31)`."""
    file, line = place(with_short_paths(frame.site))
    module = frame.module and frame.module + stripped_offset(frame.site, frame.pc)
    where = f"{file}:{line}" if line is not None else file or module
    return f"{frame.function or '??'} ({where})" if where else frame.function or "??"


def own_frame(frames: Iterable[Frame]) -> Frame | None:
    """The innermost frame of the program's own code, or else the first with a name."""
    first = None
    modules: set[str | None] = set()
    for frame in islice(frames, _MAX_SEARCHED):
        if frame.kind in (STUB, SIGNAL):
            continue
        modules.add(frame.site.module)
        is_inlined_library = frame.runtime == NATIVE and _LIBRARY_FUNCTION.match(frame.site.function)
        if Origins(modules).is_programs(frame.site) and not is_inlined_library:
            return frame
        if first is None and frame.function:
            first = frame
    return first


def calling_runtime(frames: Iterable[Frame]) -> str | None:
    """The file of the runtime whose own native code has called the C library, at the top of a stack."""
    for frame in islice(frames, _MAX_SEARCHED):
        origins = Origins([frame.site.module])
        if not origins.is_c_library(frame.site):
            return frame.site.module_name if frame.kind != STUB and origins.is_machinery(frame.site) else None
    return None
