"""Lets GDB's DAP server evaluate hovers, watches and console commands in managed frames."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any


def editor_takes_pages() -> bool:
    """Whether the editor asks for some children at a time. If not, the server reads them all."""
    return bool(import_module("gdb.dap.server").client_bool_capability("supportsVariablePaging"))


def after_each_selection(action: Callable[[], object]) -> None:
    """The server selects the frame of an `evaluate` request from Python, where no hook or event reaches."""
    requests: Any = import_module("gdb.dap.evaluate")
    # GDB 14 selects the frame in line, by way of the function that finds it.
    name = "select_frame" if hasattr(requests, "select_frame") else "frame_for_id"
    original = getattr(requests, name)

    def select_frame(frame_id: int) -> Any:
        frame = original(frame_id)
        if frame is not None:
            frame.select()
        action()
        return frame

    setattr(requests, name, select_frame)
