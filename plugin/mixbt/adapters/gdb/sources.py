"""Finds a managed method's source file as GDB finds a C function's."""

from __future__ import annotations

import os
import re

import gdb

from mixbt.adapters.gdb.output import capture
from mixbt.model.frames import Site


def find_source(site: Site) -> str | None:
    """Through `set substitute-path` and `directory`, for editors, which GDB gives no path of its own."""
    recorded = site.source_path or site.file
    if not recorded:
        return None
    path = _substituted(recorded.replace("\\", "/"))
    folders = [
        os.getcwd() if folder == "$cwd" else folder
        for folder in str(gdb.parameter("directories")).split(os.pathsep)
        if folder != "$cdir"
    ]
    candidates = [path] if os.path.isabs(path) else []
    for tail in (path.lstrip("/"), os.path.basename(path)):
        candidates += [os.path.join(folder, tail) for folder in folders]
    return next((os.path.normpath(found) for found in candidates if os.path.isfile(found)), None)


def _substituted(path: str) -> str:
    for old, new in re.findall(r"^ +`(.*)' -> `(.*)'\.$", capture("show substitute-path"), re.MULTILINE):
        if path == old or path.startswith(old + "/"):
            return str(new) + path[len(old) :]
    return path
