"""The Ark runtime on captures of the real VM, with no front end."""

import json
import shutil
import struct

import pytest

from mixbt.formats.elf.file import Elf
from mixbt.model.arch import X86_64
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.threads import Thread
from mixbt.model.values import BEING_MOVED, Array, Object, Unavailable
from mixbt.render.values import Limits, format_value
from mixbt.runtimes.ark.code import functions
from mixbt.runtimes.ark.heap import objects as heap
from mixbt.runtimes.ark.stack import threads
from mixbt.walk.known_thread import KnownThread
from mixbt.walk.walker import walk
from tests.support import ark, ark_files
from tests.support.ark import Capture, JsFrame
from tests.support.damage import AlteredCore

LIMITS = Limits()


def shown(variables):
    return {name: format_value(value, LIMITS) for name, value in variables}


def by_name(capture):
    return {frame.site.function: frame for frame in ark.managed_frames(Capture(capture).session())}


@pytest.mark.parametrize("case", ark.all_captures())
def test_js_frames_equal_the_vms_own_trace(case):
    capture = Capture(case)
    frames, trace = ark.js_frames(capture.session(standin=False)), capture.vm_trace()
    program = capture.case["program"]
    if capture.case["stop"] == "SIGSEGV":
        # It crashed before it printed one.
        trace = capture.js_frames()
    elif program == "recursion.js":
        # Later releases cut their traces short.
        assert len(frames) == 402
        assert len(trace) > 250
        frames = frames[: len(trace)]
    elif program == "spin.js":
        # The trace was printed before the loop, and the C++ interpreter has stored no position since.
        assert frames[0].line in ((None,) if capture.case["mode"] == "cpp" else (5, 6))
        frames, trace = frames[1:], trace[1:]
    elif capture.name == "5.0.3-aot-inlined":
        # The VM takes an offset in the innermost inlined function for one in `run`.
        trace[3] = trace[3]._replace(line=None, column=None)
    elif program == "values.js" and not capture.name.startswith("3.2"):
        # They garble names that are not ASCII.
        trace[:2] = trace[0]._replace(function="größe"), trace[1]._replace(function="计算")
    assert frames == trace


@pytest.mark.parametrize("case", ark.all_captures())
def test_own_view_labels_every_word(case):
    capture = Capture(case)
    frames = [
        frame for frame in ark.own_frames(capture.session(standin=False)) if frame.site.kind != "inlined"
    ]
    recorded = capture.case["ark_frames"]
    assert [(frame.site.kind, hex(frame.fp)) for frame in frames] == [
        (ark.type_name(f), f["fp"]) for f in recorded
    ]
    for frame, record in zip(frames[:30], recorded, strict=False):
        slots = frame.slots()
        assert [slot.place for slot in slots] == list(range(slots[0].place, slots[-1].place + 8, 8))
        assert [slot.word for slot in slots if slot.label == "frame type"] == [record["type_number"]]
        roots = {slot.place: slot for slot in frame.roots()}
        assert {frame.fp + offset for _, offset in record.get("stackmap_slots", ())} <= roots.keys()
        # A root that is no valid value would be a wrong one: the collector is about to follow it.
        invalid = [
            slot
            for slot in roots.values()
            if type(slot.value) in (type(None), Unavailable) and slot.word and slot.place != "constant"
        ]
        assert [slot for slot in invalid if not slot.label.startswith(("derived", "copy of"))] == []


@pytest.mark.parametrize(
    "case", ["3.2.0-asm-values", "3.2.0-asm-values-aarch64", "7.0-asm-values", "7.0-cpp-values"]
)
def test_values_of_every_kind(case):
    frames = by_name(case)
    rope, piece = '"left-part-of-rope-0123456789-0123456789"', '"defghijklmnopqrstuvwxyz0123"'
    assert shown(frames["größe"].arguments()) == {
        "this": "Object {größe = [Function größe]}",
        "i": "-5",
        "d": "2.25",
        "s": '"text"',
        "wide": '"日本語😀"',
        "rope": rope,
        "slice": piece,
        "u": "undefined",
        "n": "null",
        "t": "true",
        "arr": "Array(3) {1, 2, 3}",
        "fn": "[Function 计算]",
        "big": "10n",
        "sym": "Symbol(s)",
    }
    assert shown(frames["计算"].arguments()) == {"part": '"left-part-of-rope"'}
    assert shown(frames["计算"].local_variables()) == {"rope": rope, "slice": piece}
    assert shown(frames["Error"].arguments()) == {"arg0": '"here"'}


@pytest.mark.parametrize(
    "case", ["3.2.0-cpp-nested", "3.2.0-asm-nested", "5.0.3-asm-nested", "7.0-asm-nested"]
)
def test_surplus_and_missing_arguments(case):
    frames = by_name(case)
    assert [list(shown(frames[name].arguments()).values()) for name in ("leaf", "middle", "outer")] == [
        ["42", '"hello"', "1.5", "null", "true"],
        ["Object {n = 21}", "false"],
        ["20", "1", "undefined"],
    ]


def test_objects_have_their_class():
    frames = by_name("5.0.3-asm-classes")
    assert shown(frames["Shape"].arguments()) == {"this": "Circle {}", "name": '"circle"'}
    assert shown(frames["make"].arguments()) == {"this": "[Function Circle]", "r": "-7"}


@pytest.mark.parametrize("case", ["5.0.3-asm-classes", "7.0-asm-classes"])
def test_variables_that_closures_use(case):
    variables = shown(by_name(case)["func_main_0"].local_variables())
    assert variables["Circle"] == "[Function Circle]"


def test_compiled_frames_read_their_deopt_bundles():
    frames = by_name("7.0-aot-inlined")
    assert shown(frames["run"].arguments()) == {"n": "3", "go": "true"}
    assert shown(frames["run"].local_variables()) == {
        "sum": "<optimized out>",
        "box": "Object {base = 2}",
        "i": "2",
    }
    assert shown(frames["small"].arguments()) == {"i": "2", "go": "<optimized out>"}


@pytest.mark.parametrize("case", ["5.0.3-jit-warm", "5.0.3-baseline-warm", "7.0-aot-hot"])
def test_roots_hold_the_objects_that_the_program_holds(case):
    """`step` uses `keep` after its call."""
    frame = by_name(case)["step"]
    objects = [slot.value for slot in frame.roots() if isinstance(slot.value, Object) and slot.value.members]
    assert ["i", "box"] in [[field.name for field in value.fields()] for value in objects]
    assert list(shown(frame.arguments()).values()) == ["Object {base = 2}", "2", "true"]


@pytest.mark.parametrize(
    ("case", "kinds"),
    [
        ("5.0.3-jit-warm", ["builtin", "jit", "jit", "jit", "jit", "interpreted"]),
        ("5.0.3-baseline-warm", ["builtin", *["interpreted"] * 3, "baseline", "interpreted"]),
        ("7.0-aot-inlined", ["builtin", *["inlined"] * 3, "aot", "aot"]),
    ],
)
def test_kinds(case, kinds):
    assert [frame.site.kind for frame in ark.managed_frames(Capture(case).session())] == kinds


@pytest.mark.parametrize("case", ["3.2.0-cpp-callbacks", "5.0.3-cpp-callbacks"])
def test_builtins_have_their_js_names(case):
    frames = [frame for frame in ark.managed_frames(Capture(case).session()) if frame.site.kind == "builtin"]
    assert [frame.site.function for frame in frames[-5:-1]] == ["parse", "sort", "call", "map"]
    assert isinstance(frames[-2].arguments()[0].value, Array)


@pytest.mark.parametrize(
    "case", ["3.2.0-cpp-generators", "3.2.0-asm-classes-aarch64", "5.0.3-cpp-throws", "7.0-asm-callbacks"]
)
def test_a_build_that_fits_no_table(case, monkeypatch):
    monkeypatch.setattr(functions, "METHOD_LAYOUTS", ())
    monkeypatch.setattr(heap, "RELEASES", ())
    monkeypatch.setattr(threads, "THREAD_LAYOUTS", ())
    capture = Capture(case)
    for standin in (True, False):
        session = capture.session(standin=standin)
        assert ark.js_frames(session) == capture.js_frames()
    assert "found by their bytecode addresses" in "".join(session.runtime("ark").status())


def test_a_stripped_library_gives_one_block(frontend, tmp_path):
    capture, stripped = Capture("5.0.3-cpp-callbacks"), tmp_path / "stripped.elf"
    stripped.write_bytes((capture.folder / "standin.elf").read_bytes())
    elf = Elf.open(str(stripped))
    table, names, data = elf.section(".symtab"), bytes(elf.section_data(".strtab")), bytearray(elf.data)
    for at in range(table.offset, table.offset + table.size, 24):
        if not names.startswith(b"main\0", struct.unpack_from("<I", data, at)[0]):
            data[at : at + 24] = bytes(24)
    stripped.write_bytes(data)
    stack = frontend.stacks(capture.core()._replace(standin=stripped)).stopped
    js = [frame for frame in stack.managed if frame.file]
    assert [frame.brief for frame in js] == [frame[:3] for frame in capture.js_frames()]
    assert stack.managed[-1].number - stack.managed[0].number == len(stack.managed) - 1
    assert "main" in stack.functions[stack.managed[-1].number + 1 :]
    assert ["one block" in note for note in stack.notes] == [True]


def without_abc(capture, folder):
    """The core as a kernel writes it, with no pages of the file; and the file's place under a sysroot."""
    mapping = next(entry for entry in capture.case["maps"] if entry["path"].endswith(".abc"))
    elf = Elf.open(str(capture.core().path))
    index = next(n for n, segment in enumerate(elf.segments) if segment.address == int(mapping["start"], 16))
    data = bytearray(elf.data)
    struct.pack_into("<I", data, elf.header.segments_offset + index * elf.header.segment_size, 0)
    (folder / "core").write_bytes(data)
    path = folder / mapping["path"].lstrip("/")
    path.parent.mkdir(parents=True)
    return lambda: capture.session(path=folder / "core", sysroot=folder), path


@pytest.mark.parametrize("case", ["3.2.0-cpp-nested", "5.0.3-asm-nested", "7.0-asm-nested"])
def test_abc_absent_present_or_replaced(case, tmp_path):
    capture = Capture(case)
    open_session, path = without_abc(capture, tmp_path)
    session = open_session()
    assert [frame.line for frame in ark.js_frames(session)] == [None] * 4
    assert any("nested.abc is not in the core" in problem for problem in session.problems())

    shutil.copyfile(capture.folder / path.name, path)
    assert ark.js_frames(open_session()) == capture.vm_trace()

    data = bytearray(path.read_bytes())
    data[8] ^= 1
    path.write_bytes(data)
    session = open_session()
    assert [frame.line for frame in ark.js_frames(session)] == [None] * 4
    assert any("checksum differs" in problem for problem in session.problems())


def test_source_map_on_a_real_core(tmp_path):
    capture = Capture("7.0-asm-nested")
    trace = capture.vm_trace()
    folder = (
        tmp_path / next(entry["path"] for entry in capture.case["maps"] if entry["path"].endswith(".abc"))[1:]
    )
    folder.parent.mkdir(parents=True)
    positions = {(frame.line, frame.column): (frame.line + 100, 7) for frame in trace}
    maps = {"nested.js": ark_files.source_map("pages/Index.ets", positions)}
    folder.with_name("sourceMaps.map").write_text(json.dumps(maps))
    assert ark.js_frames(capture.session(sysroot=tmp_path)) == [
        JsFrame(frame.function, "pages/Index.ets", frame.line + 100, 7) for frame in trace
    ]


@pytest.mark.parametrize(("offset", "pushed"), [(0, 0), (1, 8)])
def test_a_stop_before_an_aot_function_has_its_frame(offset, pushed):
    """The registers are put back to what they were when `step` had just called `small`."""
    capture = Capture("7.0-aot-hot")
    session = capture.session()
    _, _, _, small, step, *_ = capture.case["ark_frames"]
    start = session.runtime("ark").code_at(int(small["return_address"], 16)).start
    sp = int(step["callsite_sp"], 16) - 8 - pushed
    top = MachineFrame(start + offset, sp, {X86_64.sp: sp, X86_64.fp: int(step["fp"], 16)}, True)
    found = walk(session, KnownThread(Thread(capture.case["tid"], top), []))
    sites = [entry.site for entry in found if isinstance(entry, ManagedFrame)]
    assert [(site.function, site.line) for site in sites] == [
        ("small", None),
        *((frame.function, frame.line) for frame in capture.vm_trace()[2:]),
    ]


@pytest.mark.parametrize(
    ("case", "function", "reason"),
    [("5.0.3-aot-inlined", "run", "before 6.0"), ("5.0.3-cpp-spin", "spin", "the frame is running")],
)
def test_a_line_that_is_left_out_says_why(case, function, reason):
    sites = [frame.site for frame in ark.managed_frames(Capture(case).session())]
    assert [(site.function, reason in site.uncertain) for site in sites if site.uncertain] == [
        (function, True)
    ]


def test_an_object_that_the_collector_has_copied_says_so():
    capture = Capture("7.0-asm-nested")
    address = by_name(capture.name)["middle"].arguments()[0].value.address
    session = AlteredCore(capture.core(), {address: address + 0x1000 | 2}).session()
    middle = next(frame for frame in ark.managed_frames(session) if frame.site.function == "middle")
    assert middle.arguments()[0].value == BEING_MOVED


@pytest.mark.parametrize("case", ["7.0-cpp-callbacks", "5.0.3-cpp-nested", "7.0-asm-callbacks"])
def test_a_js_thread_that_holds_the_id_of_an_ffrt_task(case):
    capture = Capture(case)
    address = int(capture.case["js_thread"]["address"], 16)
    address += (
        capture.session().target.memory.read(address, 25_000).index(struct.pack("<I", capture.case["tid"]))
    )
    session = AlteredCore(capture.core(), {address: 77}).session()
    assert ark.js_frames(session) == capture.js_frames()
    assert [thread.tid for thread in session.runtime("ark").threads()] == [capture.case["tid"]]


def test_a_scripts_global_is_not_read_from_its_unused_register():
    assert shown(by_name("7.0-asm-nested")["func_main_0"].local_variables()) == {
        "outer": "<kept outside the frame>"
    }


def test_a_parameter_that_is_assigned_does_not_show_as_it_was_passed(monkeypatch):
    """A compiled frame has its caller's arguments even where its deopt bundle keeps no register."""
    frame = by_name("7.0-aot-inlined")["run"]
    assert shown(frame.arguments())["go"] == "true"
    monkeypatch.setattr(frame.function.method, "assigns", lambda *_: True)
    monkeypatch.setattr(type(frame), "_register", lambda *_: None)
    assert shown(frame.arguments()) == {"n": "<optimized out>", "go": "<optimized out>"}
