"""Commands for the tests, which LLDB imports. Unlike `script`, they do not make the plugin walk any stack."""

import json
import time

import lldb


def echo(debugger, text, _result, _names):
    """Another of LLDB's threads prints what some commands did, `thread select` among them. It goes first."""
    events = debugger.GetListener()
    events.AddEvent(lldb.SBEvent(0, "mark"))
    while events.PeekAtNextEvent(lldb.SBEvent()):
        time.sleep(0.001)
    print(text, flush=True)


def threads(debugger, _text, _result, _names):
    """Prints the id of the selected thread, and those of all threads by their numbers."""
    process = debugger.GetSelectedTarget().process
    print(json.dumps([process.selected_thread.id, {thread.idx: thread.id for thread in process}]), flush=True)


def allow(debugger, text, _result, _names):
    """`zz-allow N COMMAND` makes `zz-next` run the command, but only among frames of work.c.

    Those are the selected frame, all frames within it, and N callers; one more at the end of a function.
    """
    count, command = text.split(" ", 1)
    thread = debugger.GetSelectedTarget().process.selected_thread
    frame = thread.GetSelectedFrame()
    last = frame.GetFrameID() + int(count)
    if frame.function.IsValid():
        end = frame.function.end_addr.GetLoadAddress(thread.process.target)
        last += frame.line_entry.line >= thread.process.target.ResolveLoadAddress(end - 1).line_entry.line - 1
    files = {thread.GetFrameAtIndex(at).line_entry.file.basename for at in range(last + 1)}
    interpreter = debugger.GetCommandInterpreter()
    for line in ("unalias zz-next", f"alias zz-next {command if files == {'work.c'} else 'zz-echo skipped'}"):
        interpreter.HandleCommand(f"command {line}", lldb.SBCommandReturnObject())


def __lldb_init_module(debugger, _names):
    for name in ("echo", "threads", "allow"):
        debugger.HandleCommand(f"command script add -f {__name__}.{name} zz-{name}")
