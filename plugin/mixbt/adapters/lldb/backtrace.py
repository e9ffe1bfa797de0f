"""`bt`, which gives the same frames with or without providers."""

import re
from typing import NamedTuple

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.lines import Lines, heading
from mixbt.adapters.lldb.source import check_interrupt
from mixbt.adapters.lldb.view import View
from mixbt.model.frames import MAX_FRAMES

MIN_DEPTH = 200
"""Walking this far at once saves starting over at each `up`."""

_NUMBER_OPTION = r"(?:{})[ =]*(\d+)"
_PLAIN = re.compile(r"all|\d*")


class Request(NamedTuple):
    threads: list[lldb.SBThread]
    numbers: range
    plain: bool
    """Whether it has no other options."""

    @property
    def depth(self) -> int:
        return max(self.numbers.stop + 1, MIN_DEPTH)


def parse_request(current: lldb.SBThread, line: str) -> Request:
    """The request in the arguments of `thread backtrace`.

    In a hook, the `current` thread is not yet selected.
    """
    process = current.GetProcess()
    values = []
    for names in ("-s|--start", "-c|--count"):
        found = re.search(_NUMBER_OPTION.format(names), line)
        values.append(int(found[1]) if found else 0)
        line = line.replace(found[0], "", 1) if found else line
    start, count = values
    words = line.split()
    if "all" in words or "unique" in words:
        threads = list(process)
    else:
        threads = [
            process.GetThreadByIndexID(int(word)) for word in words if word.isdecimal() and len(word) < 10
        ]
    plain = all(_PLAIN.fullmatch(word) for word in words) and all(thread.IsValid() for thread in threads)
    valid = [thread for thread in threads if thread.IsValid()] or [current]
    return Request(valid, range(start, start + (count or MAX_FRAMES)), plain)


def bt(view: View, current: lldb.SBThread, line: str, result: lldb.SBCommandReturnObject) -> bool:
    """False leaves the command to LLDB."""
    line = line.strip()
    request = parse_request(current, f"-c {line}" if line.isdecimal() else line)
    if not request.plain:
        return False
    selected = view.process.GetSelectedThread()
    view.prepare(request.threads, request.depth, ())
    if not any(view.stack(thread) for thread in request.threads):
        return False
    debugger, lines, numbers = (
        view.target.GetDebugger(),
        Lines(view.settings().limits, view.target),
        request.numbers,
    )
    for thread in request.threads:
        check_interrupt(debugger)
        stack, is_selected = view.stack(thread), thread == selected
        if stack is None:
            command = f"thread backtrace -s {numbers.start} -c {len(numbers)} {thread.GetIndexID()}"
            result.Print(host.run(debugger, command) or "")
        else:
            frames = lines.backtrace(stack, numbers, view.selected_number(thread) if is_selected else None)
            result.Print("\n".join([f"{'*' if is_selected else ' '} {heading(thread)}", *frames, ""]))
    result.SetStatus(lldb.eReturnStatusSuccessFinishResult)
    return True
