"""Compares the stacks that a front end shows of Scenes.cs with the runtime's own StackTrace."""

import re

from tests.support import dotnet, programs, stacks

SCENE_COUNT = 21
THREAD_HEADING = re.compile(r"^Thread (\d+).*:$", re.MULTILINE)
# What the C library calls at the bottom of a thread, where its own frames have no names.
C_LIBRARY = "libc.so"
# StackTrace leaves out the block itself, the dispatch and the thrower, and gives the line of the try block.
HIDDEN_BY_STACK_TRACE = {
    "catch": [
        ("Scenes.Handlers.Catch", "catch (InvalidOperationException) { Stop"),
        ("Scenes.Handlers.Throw", "=> throw"),
    ],
    "finally": [("Scenes.Handlers.Finally", "finally { Stop"), ("Scenes.Handlers.Throw", "=> throw")],
}
DISPATCH = "System.Runtime.EH."


def line_of(text, source="Scenes.cs"):
    return programs.line_of(text, dotnet.SOURCES / source)


def select_thread(tid):
    """A GDB command."""
    return f"python next(t for t in gdb.selected_inferior().threads() if t.ptid[1] == {tid}).switch()"


def own_views(text):
    """Each thread's part of one of the plugin's own reports, by its id."""
    return {int(heading[1]): body for heading, body in stacks.split_threads(text, THREAD_HEADING)}


def shown(stack):
    """Function, and file and line or else IL offset, of each managed frame."""
    return [
        (dotnet.without_generics(frame.function), *(frame.brief[1:] if frame.line else (frame.offset,)))
        for frame in stack.managed
    ]


def expected(trace):
    frames = []
    for function, file, line, il_offset, _ in trace.frames:
        offset = None if il_offset < 0 else f"IL_{il_offset:04x}"
        frames.append((function, file, line) if line else (function, offset))
    return frames


def assert_scene(scene, trace, stack, version, is_small_dump=False):
    actual, wanted = shown(stack), expected(trace)
    if scene in HIDDEN_BY_STACK_TRACE:
        actual = [frame for frame in actual if not frame[0].startswith(DISPATCH)]
        wanted[1:1] = [
            (function, "Scenes.cs", line_of(text)) for function, text in HIDDEN_BY_STACK_TRACE[scene]
        ]
    if scene == "emitted assembly" and version == 8:
        # .NET 8 keeps such an assembly's metadata only in its own writer.
        wanted[2] = (f"<dynamic assembly>!{trace.frames[2].token:#010x}", wanted[2][1])
    if is_small_dump:
        # These may leave out the name of a dynamic method, and symbols that were passed as bytes.
        if scene == "loaded with symbols":
            wanted[2] = (wanted[2][0], f"IL_{trace.frames[2].il_offset:04x}")
        actual = [("Emitted", None) if frame == ("<dynamic method>", None) else frame for frame in actual]
    if scene == "dynamic method" and version == 8:
        # The StackTrace of .NET 8 loses the lines of all frames outside a dynamic method.
        actual, wanted = ([frame[0] for frame in frames] for frames in (actual, wanted))
    assert actual == wanted, scene


def assert_reaches_root(scene, stack):
    names = [frame.function for frame in stack.native]
    assert (
        "main" in names
        or "_start" in names
        or any(C_LIBRARY in (frame.module or "") for frame in stack.frames[-3:])
    ), scene
    assert stack.frames[-1].runtime == "native", scene
    if scene == "no tables":
        (note,) = stack.notes
        assert "libnative.so has no unwind data" in note
    else:
        assert stack.notes == [], scene


def assert_all_scenes(stacks, version, is_small_dump=False):
    traces = dotnet.traces(stacks.program_output)
    assert len(traces) == SCENE_COUNT
    for scene, trace in traces.items():
        assert_scene(scene, trace, stacks[trace.tid], version, is_small_dump)
        assert_reaches_root(scene, stacks[trace.tid])
