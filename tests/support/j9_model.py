"""The C model of OpenJ9's data, and what it should show."""

import shutil

from tests.support import programs, scratch

ENTRY = ["c_cInterpreter", "call_in"]
OUTER = ["call_back", "demo.Model.callBack", "demo.Model.main:10", *ENTRY, "main"]
SCENES = {
    "interpreted": ["innermost", "demo.Model.fromInterpreter", "demo.Model.inner:30", *ENTRY, *OUTER],
    "compiled": [
        *("innermost", "demo.Model.fromCompiled", "demo.Model.tiny:60", "demo.Model.hot:50"),
        *("demo.Model.inner:30", "call_in", *OUTER),
    ],
    "check": ["demo.Model.hot:50", "demo.Model.inner:30", "call_in", *OUTER],
    "prologue": ["demo.Model.hot", "demo.Model.inner:30", "call_in", *OUTER],
    "virtual": [
        *("innermost", "demo.Model.fromInterpreter", "demo.Model.task:40", "demo.Model.enterImpl"),
        *("demo.Model.inner:30", *ENTRY, *OUTER),
    ],
}


def build(compiler="gcc"):
    """The program, beside its library."""
    library = programs.compile_library(
        "j9/model_vm.c", "j9/model_heap.c", name="libj9vm29.so", compiler=compiler
    )
    flags = [f"-L{library.parent}", "-lj9vm29", "-Wl,-rpath,$ORIGIN"]
    program = programs.compile_program("j9/model_scenes.c", flags=flags, compiler=compiler)
    folder = scratch.once(
        "model", lambda folder: [shutil.copy(each, folder) for each in (library, program)], compiler
    )
    return folder / program.name


def up_to_main(stack):
    frames = stack.frames[: stack.functions.index("main") + 1]
    assert set(stack.notes) <= {"no line: the method is being entered or left"}
    return [
        f"{each.function}:{each.line}" if each.runtime == "j9" and each.line else each.function
        for each in frames
    ]
