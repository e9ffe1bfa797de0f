"""Rows as LLDB would print them."""

from __future__ import annotations

import os

import lldb

from mixbt.adapters.lldb.stack import Row, Stack
from mixbt.model.frames import NATIVE, Site
from mixbt.process.maps import file_name
from mixbt.render.frames import location, title
from mixbt.render.text import diagnostic, printable
from mixbt.render.values import Limits, format_arguments, read_variables

_SELECTED, _UNSELECTED = "  * ", "    "
_CAN_HIDE = hasattr(lldb.SBFrame, "IsHidden")


class Lines:
    def __init__(self, limits: Limits, target: lldb.SBTarget) -> None:
        self._pc_width = len("0x") + 2 * target.GetAddressByteSize()
        self._limits = limits._replace(brief=True)
        self._labels: dict[Site, tuple[str, str]] = {}

    def call(self, row: Row) -> tuple[str, str]:
        """The function with its arguments, and its place, of a row that LLDB does not describe."""
        site = row.site
        assert site is not None
        label = self._labels.get(site)
        if label is None:
            label = self._labels[site] = _label(site)
        if row.managed is None:
            return label
        return f"{label[0]} ({format_arguments(read_variables(row.managed.arguments), self._limits)})", label[
            1
        ]

    def frame(self, number: int, row: Row) -> str:
        if row.site is None:
            stream = lldb.SBStream()
            row.own.GetDescription(stream)  # type: ignore[union-attr]
            text: str = stream.GetData()
            return text.rstrip("\n").replace(f"#{row.own_index}", f"#{number}", 1)
        call, place = self.call(row)
        return (
            f"frame #{number}: {row.pc:#0{self._pc_width}x} {call}{place}"
            if row.pc
            else f"frame #{number}: {call}{place}"
        )

    def backtrace(self, stack: Stack, numbers: range, selected: int | None) -> list[str]:
        lines: list[str] = []
        for number in range(numbers.start, min(numbers.stop, len(stack.rows))):
            row = stack.rows[number]
            if number in stack.notes:
                lines += map(diagnostic, stack.notes[number])
            if number == selected or not _is_hidden(row):
                lines.append((_SELECTED if number == selected else _UNSELECTED) + self.frame(number, row))
        if numbers.stop >= len(stack.rows):
            lines += map(diagnostic, stack.notes.get(len(stack.rows), ()))
        return lines


def heading(thread: lldb.SBThread) -> str:
    stream = lldb.SBStream()
    thread.GetDescription(stream, True)
    return str(stream.GetData().rstrip())


def _label(site: Site) -> tuple[str, str]:
    if site.runtime != NATIVE:
        return title(site), location(site)
    module = f"{printable(file_name(site.module))}`" if site.module else ""
    place = location(site._replace(file=site.file and os.path.basename(site.file), module=None))
    return module + printable(site.function), place + (" [inlined]" if site.kind == "inlined" else "")


def _is_hidden(row: Row) -> bool:
    """Whether the row is hidden by one of LLDB's frame recognizers."""
    return _CAN_HIDE and row.own is not None and row.own.IsHidden()
