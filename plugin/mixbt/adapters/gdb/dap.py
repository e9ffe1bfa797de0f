"""Lets GDB's DAP server evaluate hovers, watches and console commands in managed frames."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any


def editor_takes_pages() -> bool:
    """Whether the editor asks for some children at a time. If not, the server reads them all."""
    return bool(import_module("gdb.dap.server").client_bool_capability("supportsVariablePaging"))


def show_managed_types() -> None:
    """The server would give an editor the type and the address of the handle that stands for a value."""
    references: Any = import_module("gdb.dap.varref").VariableReference
    servers_record = references.to_object

    def to_object(reference: Any) -> Any:
        record = servers_record(reference)
        printer = getattr(reference, "_printer", None) or getattr(reference, "printer", None)
        name = getattr(printer, "managed_type", None)
        if name is not None:
            record.pop("memoryReference", None)
            if record.pop("type", None) and name:
                record["type"] = name
        return record

    references.to_object = to_object


def prepare_evaluations(on_selection: Callable[[], object], rewrite: Callable[[str], str]) -> None:
    """The server selects the frame of an `evaluate` request from Python, where no hook or event reaches."""
    requests: Any = import_module("gdb.dap.evaluate")
    # GDB 14 selects the frame in line, by way of the function that finds it.
    name = "select_frame" if hasattr(requests, "select_frame") else "frame_for_id"
    servers_selection, servers_evaluation = getattr(requests, name), requests._evaluate

    def select_frame(frame_id: int) -> Any:
        frame = servers_selection(frame_id)
        if frame is not None:
            frame.select()
        on_selection()
        return frame

    def evaluate(expression: str, frame_id: int | None, *options: Any) -> Any:
        if frame_id is not None:
            select_frame(frame_id)
            expression = rewrite(expression.strip())
        return servers_evaluation(expression, frame_id, *options)

    setattr(requests, name, select_frame)
    requests._evaluate = evaluate
