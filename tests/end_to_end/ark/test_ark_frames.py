"""Frames that a C program lays out: every type in every numbering, packages, source maps and AOT files.

This shows that we read what upstream's headers describe. Only the captures show that the VM does so too.
"""

import json
import re

import pytest

from tests.support import ark, ark_files, cores, frontends, scratch
from tests.support.ark import APP, PLACE, frame, launch, place_of
from tests.support.ark_files import FP, SP, CallSite, Function
from tests.support.ark_model import SIDE_STACK, every_type, story

SIMPLE = (
    "ASM_INTERPRETER_ENTRY",
    frame("ASM_INTERPRETER", "bottom"),
    frame("ASM_INTERPRETER", "top"),
    "LEAVE",
)


def check(frontend, release, rows, **options):
    stack = frontend.stacks(launch(release, *(row[0] for row in rows), **options)).stopped
    assert story(stack) == ["main", *(shown for row in rows for shown in row[1:]), "native_call"]
    assert [note for note in stack.notes if not re.match("(no|the) line", note)] == []


def test_every_type_live(frontend):
    check(frontend, "5.0", every_type("5.0"))


def test_side_stack_live(frontend):
    check(frontend, "5.0", SIDE_STACK)


@pytest.mark.parametrize("release", ["3.2.0", "3.2.1", "4.0", "4.1"])
@pytest.mark.parametrize("frontend", [frontends.GDB, frontends.CLI])
def test_every_numbering(frontend, release):
    check(frontend, release, every_type(release))
    check(frontend, release, SIDE_STACK)


def test_a_heap_that_fits_no_table(frontend):
    """Methods are found from the bytecode addresses, which compiled frames do not have."""
    rows = [
        (row[0], ("unknown", None, None)) if row[1:] == (("compiled", "app.js", None),) else row
        for row in every_type("5.0")
    ]
    check(frontend, "vendor", rows)


def test_a_thread_that_fits_no_table():
    check(frontends.CLI, "vendor", SIDE_STACK)


def test_ark_frames_lists_every_type(gdb):
    rows = [*every_type("5.0")[:-1], ("BASELINE_BUILTIN",), ("LEAVE",)]
    listing = gdb.run(launch("5.0", *(row[0] for row in rows)), "ark-frames --slots --roots")
    kinds = re.findall(r"^#\d+ +(\w+)", listing, re.MULTILINE)
    wanted = [row[0].partition(":")[0].removeprefix("LAZY_") for row in reversed(rows)]
    assert len(kinds) == len(wanted)
    assert [
        kind for kind, name in zip(kinds, wanted, strict=True) if name not in kind.replace("_FRAME", "")
    ] == []
    assert re.findall("mixbt: (?!no line|the line).*", listing) == []


def test_a_long_stretch(frontend):
    rows = ("ASM_INTERPRETER_ENTRY", frame("ASM_INTERPRETER", "top", count=2100), "LEAVE")
    stack = frontend.stacks(launch("5.0", *rows)).stopped
    assert story(stack) == ["main", "call_js", *[place_of("top")] * 2100, "native_call"]


def test_a_bad_type_ends_the_walk(frontend):
    stack = frontend.stacks(launch("5.0", *SIMPLE[:2], "0x4141", *SIMPLE[2:])).stopped
    assert story(stack) == [place_of("top"), "native_call"]
    assert len(stack.notes) == 1
    assert "0x4141 is no frame type" in stack.notes[0]


MAPS = {"app.js": ark_files.source_map("entry/src/main/ets/Index.ets", {(2, 1): (40, 1), (22, 3): (77, 9)})}
MAPPED = [("top", "Index.ets", 40), ("bottom", "Index.ets", 77)]
RAW = [place_of("top"), place_of("bottom")]


def in_package(release, maps, folder="my app"):
    path = scratch.new_folder("hap") / folder / "entry.hap"
    path.parent.mkdir()
    offset = ark_files.hap(path, APP.data, maps)
    assert offset % 4096
    return path, launch(release, *SIMPLE, image=path, offset=offset)


def briefs(stacks):
    return [each.brief for each in stacks.stopped.managed]


def test_package_with_source_maps(frontend):
    assert briefs(frontend.stacks(in_package("5.0", MAPS)[1])) == MAPPED


@pytest.mark.parametrize("release", ["5.0", "vendor"])
def test_package_with_maps_beside_it_or_none(release):
    path, program = in_package(release, None)
    assert briefs(frontends.CLI.stacks(program)) == RAW
    (path.parent / "sourceMaps.map").write_text(
        "\ufeff" + json.dumps(MAPS, indent=1), "utf-8", newline="\r\n"
    )
    assert briefs(frontends.CLI.stacks(program)) == MAPPED
    (path.parent / "sourceMaps.map").write_text("{")
    stacks = frontends.CLI.stacks(program)
    assert briefs(stacks) == RAW
    assert "sourceMaps.map is unusable, so positions are raw: it is not JSON" in stacks.text


def test_package_only_under_the_sysroot(frontend):
    path, program = in_package("5.0", MAPS, "app")
    core, root = cores.kernel_core(program), scratch.new_folder("root")
    moved = root / path.relative_to("/")
    moved.parent.mkdir(parents=True)
    path.rename(moved)
    for library in ("lib", "lib64", "usr"):
        (root / library).symlink_to(f"/{library}")
    assert briefs(frontend.stacks(core._replace(sysroot=root))) == MAPPED


def test_package_absent():
    path, program = in_package("5.0", MAPS)
    core = cores.kernel_core(program)
    path.unlink()
    stacks = frontends.CLI.stacks(core)
    assert briefs(stacks) == [("unknown", None, None)] * 2
    assert f"{path} is not in the core" in stacks.text


@pytest.mark.parametrize(
    ("version", "release", "offset_id"), [("4.0", "4.0", -1), ("5.1", "5.0", -1), ("6.0", "5.0", -2)]
)
def test_aot_file(version, release, offset_id):
    pairs = (((FP, -32), (FP, -32)), ((FP, -40), (SP, 0)))
    site = CallSite(0x20, pairs, ((offset_id, PLACE), (1, (FP, -32))))
    data, (text,) = ark_files.an(
        version, [([Function("compiled", APP.methods["#*#compiled"][0], 0)], [site])]
    )
    frames = ("OPTIMIZED_ENTRY", frame("OPTIMIZED_JS_FUNCTION", "compiled", text + 0x20), "ASM_BRIDGE")
    program = launch(release, *frames, aot=ark.file_of(data, "app.an"))
    assert briefs(frontends.GDB.stacks(program)) == [place_of("compiled")]
    (compiled,) = ark.managed_frames(ark.session(cores.kernel_core(program)))
    assert compiled.local_variables() == [("v1", 200)]
    roots = [(slot.place - compiled.fp, slot.label, slot.value) for slot in compiled.roots()[:3]]
    assert roots == [
        (-48, f"derived from the reference at {compiled.fp - 40:#x}", None),
        (-40, "reference", 201),
        (-32, "reference, deopt v1", 200),
    ]


def test_stubs_are_named_from_the_stub_file(gdb):
    stubs = [Function("BuiltinStub_ArrayMap", 0, 0), Function("COStub_GetPropertyByName", 1, 256)]
    data, (text,) = ark_files.an("6.0", [(stubs, [])], [Function("RTStub_CallRuntime", 2, 0)])
    frames = (
        *SIMPLE[:2],
        f"OPTIMIZED:0:0:{text + 8}",
        "ASM_INTERPRETER_BRIDGE",
        SIMPLE[2],
        f"OPTIMIZED:0:0:{text + 300}",
        "LEAVE",
    )
    stack = gdb.stacks(launch("5.0", *frames, aot=ark.file_of(data, "stub.an"))).stopped
    assert [(each.function, each.kind) for each in stack.frames if each.runtime == "ark"] == [
        ("COStub_GetPropertyByName", "stub"),
        ("top", None),
        ("ArrayMap", None),
        ("bottom", None),
    ]
