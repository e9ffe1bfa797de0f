"""The C program that lays out Ark's frames, and what it should show."""

import re

from tests.support.ark import frame, place_of

BUILTIN = ("native function", None, None)
C_FRAMES = ("main", "call_js", "native_call")
ADDED_IN_5 = ("FASTJIT_FUNCTION", "FASTJIT_FAST_CALL_FUNCTION", "STEED_FUNCTION")


def every_type(release):
    """The program's arguments, oldest first, each with what `bt` shows for it."""
    modern, is_4 = release >= "5", release >= "4"
    compiled = ["OPTIMIZED_JS_FUNCTION", *["OPTIMIZED_JS_FAST_CALL_FUNCTION"] * is_4, *ADDED_IN_5 * modern]
    return [
        ("ASM_INTERPRETER_ENTRY", "call_js"),
        (frame("ASM_INTERPRETER", "bottom"), place_of("bottom")),
        (frame("INTERPRETER_CONSTRUCTOR", "construct"), place_of("construct")),
        ("BUILTIN", BUILTIN),
        ("OPTIMIZED_ENTRY", "native_call", "call_js"),
        ("UNFOLD_ARGV",),
        ("ARGS_CONFIG",),
        *[(frame(kind, "compiled", 0), ("compiled", "app.js", None)) for kind in compiled],
        *[("LAZY_OPTIMIZED",)] * modern,
        *[("ASM_BRIDGE",)] * (release != "3.2.0"),
        ("BUILTIN_CALL_LEAVE", BUILTIN),
        ("ASM_INTERPRETER_ENTRY", "native_call", "call_js"),
        ("BUILTIN_ENTRY", BUILTIN),
        ("ASM_INTERPRETER_ENTRY", "native_call", "call_js"),
        (frame("ASM_INTERPRETER", "middle"), place_of("middle")),
        ("OPTIMIZED",),
        ("ASM_INTERPRETER_BRIDGE",),
        (frame("ASM_INTERPRETER", "größe😀"), place_of("größe😀")),
        ("LEAVE_WITH_ARGV",),
        ("ASM_INTERPRETER_ENTRY", "native_call", "call_js"),
        (frame("ASM_INTERPRETER", "fast"), place_of("fast")),
        *[("STACK_OVER_FLOW",)] * is_4,
        ("BUILTIN_WITH_ARGV", BUILTIN),
        ("ASM_INTERPRETER_ENTRY", "native_call", "call_js"),
        (frame("ASM_INTERPRETER", "top"), place_of("top")),
        ("LEAVE",),
    ]


SIDE_STACK = [
    ("INTERPRETER_ENTRY", "call_js", "loop"),
    (frame("INTERPRETER", "bottom"), place_of("bottom")),
    (frame("INTERPRETER_FAST_NEW", "construct"), place_of("construct")),
    ("INTERPRETER_BUILTIN", BUILTIN),
    ("INTERPRETER_ENTRY", "native_call", "call_js", "loop"),
    # It is the newest, so its stored position may be stale.
    (frame("INTERPRETER", "top"), ("top", "app.js", None)),
]


def story(stack):
    """Oldest first: the JS frames, among the program's own functions."""
    shown = []
    for each in reversed(stack.frames):
        name = re.sub(r".*(RunInternal|interpreter_loop).*", "loop", each.function or "")
        if each in stack.managed:
            shown.append(each.brief)
        elif name in (*C_FRAMES, "loop"):
            shown.append(name)
    return shown
