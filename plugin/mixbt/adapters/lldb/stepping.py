"""Refuses the commands that would run past a managed frame, or need registers that it does not have."""

from __future__ import annotations

import lldb

from mixbt.adapters.common.breakpoints import needs_hardware
from mixbt.adapters.lldb.backtrace import MIN_DEPTH
from mixbt.adapters.lldb.host import is_in_generated_code
from mixbt.adapters.lldb.view import View

_BY_LINE = ("thread step-over", "thread step-in", "thread until")


def refusal(view: View, command: str) -> str | None:
    thread = view.process.GetSelectedThread()
    if command == "thread step-out":
        view.prepare([thread], MIN_DEPTH, ())
        return _refuse_finish(view, thread)
    if command in ("thread return", "thread jump"):
        return _refuse_change(view, thread)
    if command in _BY_LINE and is_in_generated_code(thread):
        view.prepare([thread], MIN_DEPTH, ())
        stack = view.stack(thread)
        if stack is not None and stack.rows[0].managed is not None:
            return "managed code cannot be stepped by lines; use `stepi`, `finish` or `continue`"
    return None


def _refuse_change(view: View, thread: lldb.SBThread) -> str | None:
    """LLDB 22 crashes if it asks a provided frame for registers here."""
    stack, number = view.stack(thread), view.selected_number(thread)
    if stack is None:
        return None
    row, *caller = stack.rows[number : number + 2]
    if row.own is not None and row.own_index == number:
        view.use_own_frames()
    elif row.own is None or (view.is_provided and not all(each.own for each in caller)):
        return "the registers of managed frames cannot be changed; select a C frame that a C frame called"
    return None


def _refuse_finish(view: View, thread: lldb.SBThread) -> str | None:
    """LLDB will run to the caller of its own selected frame. That must be the caller that `bt` shows."""
    stack, number = view.stack(thread), view.selected_number(thread)
    if stack is None or number + 1 >= len(stack.rows):
        return None
    row, caller = stack.rows[number : number + 2]
    # LLDB would only warn that its breakpoint has failed. On x86-64 it has no hardware ones.
    if caller.pc and needs_hardware(view.session.target, caller.pc):
        return (
            f"LLDB cannot run to frame #{number + 1}: its code is mapped read-only and takes no breakpoint. "
            "Leave a C function with `next`, or use `stepi`."
        )
    link = stack.hops[row.hop].link
    if caller.own is not None and caller.own_index == row.own_index + 1:
        # LLDB's next frame is the very caller.
        works = True
    elif caller.hop == row.hop or link.rule is None or link.caller is None:
        works = False
    else:
        view.use_own_frames()
        works = thread.GetFrameAtIndex(row.own_index + 1).GetPC() == link.caller.pc
    if works:
        return None
    return (
        f"LLDB cannot run to frame #{number + 1} from here: that frame is inlined, interpreted or past other "
        "managed frames. Select a C frame, or set a breakpoint."
    )
