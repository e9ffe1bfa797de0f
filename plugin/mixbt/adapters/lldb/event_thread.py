"""Keeps out of the way of the thread with which LLDB's command line prints stops and selections."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import lldb

from mixbt.adapters.lldb import host

_EVENT_WAIT_SECONDS = 2.0
_EVENT_POLL_SECONDS = 0.0005


@contextmanager
def unannounced(debugger: lldb.SBDebugger) -> Iterator[None]:
    """When providers change, the command line's event thread prints the status of every thread.

    Those events are taken from it, and what it prints of those that it got first is discarded.
    """
    if not host.IS_COMMAND_LINE:
        yield
        return
    listener, output = debugger.GetListener(), debugger.GetOutputFile()
    await_events(debugger)
    output.Flush()
    descriptor = output.GetFile().fileno()
    saved, null = os.dup(descriptor), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, descriptor)
    try:
        yield
        others = []
        while listener.GetNextEvent(event := lldb.SBEvent()):
            if not lldb.SBThread.EventIsThreadEvent(event):
                others.append(event)
        await_events(debugger)
        output.Flush()
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)
        os.close(null)
    for event in others:
        listener.AddEvent(event)


@contextmanager
def no_progress(debugger: lldb.SBDebugger) -> Iterator[None]:
    """Keeps LLDB's reports of progress from the event thread, while Tab is being answered.

    That thread would lock the status line and wait for the terminal, which the line editor has locked.
    """
    broadcaster, listener = debugger.GetBroadcaster(), debugger.GetListener()
    was_listening = broadcaster.RemoveListener(listener, lldb.eBroadcastBitProgress)
    try:
        yield
    finally:
        if was_listening:
            broadcaster.AddListener(listener, lldb.eBroadcastBitProgress)


def read_ahead(process: lldb.SBProcess) -> None:
    """Reads what the event thread will want once a stop hook has resumed the process.

    From LLDB 22 that thread looks at the selected frame even then. To read what is not in its cache, it
    interrupts the process, which then stays stopped if a signal comes at the same moment.
    """
    if host.IS_COMMAND_LINE and host.HAS_PROVIDERS:
        process.GetSelectedThread().GetFrameAtIndex(1)


def await_events(debugger: lldb.SBDebugger) -> None:
    """Waits for LLDB's events, from another thread.

    The event thread has finished all earlier events once it takes an empty one.
    """
    if not host.IS_COMMAND_LINE:
        return
    listener = debugger.GetListener()
    listener.AddEvent(lldb.SBEvent(0, "mixbt"))
    deadline = time.monotonic() + _EVENT_WAIT_SECONDS
    while listener.PeekAtNextEvent(lldb.SBEvent()) and time.monotonic() < deadline:
        time.sleep(_EVENT_POLL_SECONDS)
