"""Source maps (JSR 45): where the lines of a class came from, when a Java file is not its true source.

Kotlin writes one for a class that has inline functions copied into it, and a JSP compiler for each page.
It is the text of the class's SourceDebugExtension attribute.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from mixbt.model.frames import Site

MAX_SMAP_SIZE = 4 << 20

_FILE = re.compile(r"(\+)?\s*(\d{1,10})\s+(\S.*)", re.ASCII)
_LINES = re.compile(r"(\d{1,10})(?:#(\d{1,10}))?(?:,(\d{1,10}))?:(\d{1,10})(?:,(\d{1,10}))?", re.ASCII)
# Kotlin gives code that has no line of its own a line in a file that does not exist.
_KOTLIN_PLACEHOLDER = "kotlin/jvm/internal/fake.kt"


class _File(NamedTuple):
    name: str
    path: str


class _Range(NamedTuple):
    """Each source line from `source_line` on became `step` of the class's lines."""

    class_lines: range
    step: int
    file_id: int
    source_line: int


class Smap:
    """The map's default stratum, which is what a Java debugger shows. Other text maps no line."""

    def __init__(self, text: str) -> None:
        self._files: dict[int, _File] = {}
        self._ranges: list[_Range] = []
        sections = _default_stratum([row.strip() for row in re.split(r"\r\n?|\n", text)])
        self._read_files(sections.get("*F", []))
        self._read_lines(sections.get("*L", []))

    def translate(self, site: Site) -> Site:
        """The site with its source's file and line. A line that the map leaves out is the class's own."""
        if site.line is None:
            return site
        found = next((each for each in self._ranges if site.line in each.class_lines), None)
        if found is None:
            return site
        file = self._files.get(found.file_id)
        if file is None or file.path == _KOTLIN_PLACEHOLDER:
            return site._replace(line=None, uncertain="the class's source map gives this code no line")
        line = found.source_line + (site.line - found.class_lines.start) // found.step
        return site._replace(file=file.name, line=line, source_path=file.path)

    def _read_files(self, section: list[str]) -> None:
        rows = iter(section)
        for row in rows:
            if match := _FILE.fullmatch(row):
                has_path, file_id, name = match.groups()
                # Kotlin's path ends in the name of a class, not of the file.
                folder, slash, _ = (next(rows, "") if has_path else name).rpartition("/")
                name = name.rpartition("/")[2]
                self._files[int(file_id)] = _File(name, (folder + slash + name).lstrip("/"))

    def _read_lines(self, section: list[str]) -> None:
        file_id = 0
        for match in filter(None, map(_LINES.fullmatch, section)):
            source_line, new_file, count, first, increment = match.groups()
            file_id = int(new_file or file_id)
            step = int(increment or 1)
            class_lines = range(int(first), int(first) + int(count or 1) * step)
            self._ranges.append(_Range(class_lines, step, file_id, int(source_line)))


def _default_stratum(rows: list[str]) -> dict[str, list[str]]:
    """The rows of each of its sections, by the section's heading."""
    if len(rows) < 3 or rows[0] != "SMAP":
        return {}
    sections: dict[str, list[str]] = {}
    stratum, heading = None, ""
    for row in rows[3:]:
        if row.startswith("*O"):
            # A map that still embeds others has not been resolved, and its lines are not the class's.
            return {}
        if row.startswith("*S"):
            stratum, heading = row[2:].strip(), ""
        elif row.startswith("*"):
            heading = row
        elif stratum == rows[2]:
            sections.setdefault(heading, []).append(row)
    return sections
