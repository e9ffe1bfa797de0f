"""Leads from a class's own line numbers to those of the Kotlin or JSP file that the programmer wrote."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mixbt.formats.java.class_file import LineTable
from mixbt.formats.java.smap import Smap
from mixbt.languages.java.values import LocalVariable
from mixbt.model.frames import Site

# Kotlin marks the code of each inline function with a variable whose name starts so.
_INLINE_MARK = "$i$f$"
_NO_MAP = (
    "this is an inline function's code, and its line is left out: the class's file was not found, or differs"
)
_NO_PAGE = (
    "this code was generated from a page, whose line is left out: the class's file was not found, or differs"
)
_KOTLIN_FILES = (".kt", ".kts")


class SourceMap(NamedTuple):
    smap: Smap | None
    """None if the class has one that cannot be had."""
    line_tables: set[LineTable] | None = None
    """For a map from a file: those of the methods that it was written for."""

    def translate(self, site: Site, bci: int, lines: LineTable, variables: Sequence[LocalVariable]) -> Site:
        if self.smap and (self.line_tables is None or lines in self.line_tables):
            return self.smap.translate(site)
        if site.file and not site.file.endswith(_KOTLIN_FILES):
            # The numbers are those of the generated Java file, even where the class names the page.
            return site._replace(line=site.line if site.file.endswith(".java") else None, uncertain=_NO_PAGE)
        own_mark = _INLINE_MARK + site.function.rpartition(".")[2]
        in_scope = (each.name for each in variables if each.start <= bci < each.start + each.length)
        if any(name.startswith(_INLINE_MARK) and name != own_mark for name in in_scope):
            return site._replace(line=None, uncertain=_NO_MAP)
        return site
