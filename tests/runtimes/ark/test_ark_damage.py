"""Real cores with words changed: damage to frames, objects and metadata, and code that no capture has."""

import struct

import pytest

from mixbt.formats.ark.stack_maps import Encoding
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.gaps import Gap
from mixbt.model.values import Literal
from mixbt.runtimes.ark.layout import frame_types
from tests.support import ark, ark_files, cores
from tests.support.ark import Capture, frame, launch
from tests.support.damage import AlteredCore


def open_damaged(core, words):
    return AlteredCore(core, words).session()


@pytest.mark.parametrize(
    "case", ["3.2.0-asm-nested", "3.2.0-asm-nested-aarch64", "7.0-asm-nested", "5.0.3-cpp-nested"]
)
@pytest.mark.parametrize("standin", [True, False])
@pytest.mark.parametrize(
    ("offset", "word", "frames", "reason"),
    [
        (-8, lambda _: 0x4141, 1, "0x4141 is no frame type"),
        (-16, lambda fp: fp, 2, "makes a cycle"),
        (-16, lambda fp: fp + 67, 2, "is no frame's address"),
        (-16, lambda _: 0x7FFF_FFFF_0000, 2, "cannot be read"),
    ],
)
def test_a_damaged_chain_keeps_the_frames_so_far(case, standin, offset, word, frames, reason):
    capture = Capture(case)
    fp = next(int(each["fp"], 16) for each in capture.case["ark_frames"] if each.get("name") == "middle")
    session = open_damaged(capture.core(standin=standin), {fp + offset: word(fp)})
    assert ark.js_frames(session) == capture.vm_trace()[:frames]
    assert sum(reason in str(entry) for entry in ark.entries(session) if isinstance(entry, Gap)) == 1


@pytest.mark.parametrize(
    ("case", "index"),
    [
        ("3.2.0-asm-nested-aarch64", 1),
        ("3.2.0-asm-nested-aarch64", 0),
        ("5.0.3-asm-nested", 0),
        ("5.0.3-asm-nested", 1),
        ("7.0-asm-throws", 0),
        ("7.0-asm-throws", 1),
        ("5.0.3-cpp-nested", 0),
    ],
)
@pytest.mark.parametrize("standin", [True, False])
def test_a_bad_type_before_the_first_js_frame_is_reported(case, index, standin):
    capture = Capture(case)
    fp = int(capture.case["ark_frames"][index]["fp"], 16)
    session = open_damaged(capture.core(standin=standin), {fp - 8: 0x4141})
    assert ark.js_frames(session) == []
    notes = [str(entry) for entry in ark.entries(session) if isinstance(entry, Gap)]
    assert sum("0x4141 is no frame type" in note for note in (*notes, *session.problems())) == 1
    with pytest.raises(TargetError, match="0x4141 is no frame type"):
        ark.own_frames(session)


@pytest.mark.parametrize(("index", "name"), [(0, "Error"), (3, "replace")])
@pytest.mark.parametrize("other_type", [frame_types.ASM_BRIDGE, frame_types.BASELINE_BUILTIN])
def test_a_builtin_with_another_type_is_left_out_with_a_warning(index, name, other_type):
    capture = Capture("7.0-asm-callbacks")
    sound = capture.session()
    names = [each.site.function for each in ark.managed_frames(sound)]
    names.remove(name)
    fp = int(capture.case["ark_frames"][index]["fp"], 16)
    session = open_damaged(capture.core(), {fp - 8: frame_types.NUMBERING_5.types.index(other_type)})
    assert [each.site.function for each in ark.managed_frames(session)] == names
    (warning,) = set(session.problems()) - set(sound.problems())
    assert warning.startswith("a builtin may be left out")


def test_a_dangling_function_falls_back_on_the_bytecode():
    capture = Capture("7.0-asm-nested")
    words = {int(each["fp"], 16) - 72: 0xDEAD0000 for each in capture.case["ark_frames"] if "name" in each}
    assert ark.js_frames(open_damaged(capture.core(), words)) == capture.vm_trace()


def test_the_top_of_an_overflow_is_had_without_reading_the_rest():
    program = launch("5.0", "ASM_INTERPRETER_ENTRY", frame("ASM_INTERPRETER", "top", count=260_000), "LEAVE")
    session = ark.session(cores.kernel_core(program))
    walk = ark.walk(session, ark.known_threads(session)[0])
    assert sum(isinstance(next(walk), ManagedFrame) for _ in range(20)) > 10
    assert len(session.target.memory.blocks) < 200
    assert sum(isinstance(entry, ManagedFrame) for entry in walk) > 260_000 - 20


def as_words(address, data):
    data += bytes(-len(data) % 8)
    return {address + 8 * index: word for index, (word,) in enumerate(struct.iter_unpack("<Q", data))}


def function_of(capture, name, offset):
    record = next(each for each in capture.case["ark_frames"] if each.get("name") == name)
    return record, capture.session().target.memory.u64(int(record["fp"], 16) + offset)


@pytest.mark.parametrize("in_fort", [True, False])
def test_jit_code_as_6_0_describes_it(in_fort):
    """No capture has this MachineCode: one is written into unused stack, for a frame that was AOT code."""
    capture = Capture("7.0-aot-hot")
    record, function = function_of(capture, "probe", -16)
    address = int(capture.case["registers"]["rsp"], 16) - 0x4000
    text = 0x10000 if in_fort else address + 344
    maps = ark_files.stack_maps(
        [ark_files.CallSite(0x10, (), ((-2, record["bytecode_offset"]),))], Encoding.FLAGGED
    )
    header = struct.pack("<28xIQI12xQQII", 0x40, text, len(maps), text, 16, 0x40, 0).ljust(344, b"\0")
    words = as_words(address, header + bytes(0 if in_fort else 0x40) + maps)
    words |= {function + 88: address, int(capture.case["ark_frames"][0]["fp"], 16) + 8: text + 0x10}
    session = open_damaged(capture.core(), words)
    assert ark.js_frames(session) == capture.vm_trace()
    assert ark.managed_frames(session)[1].site.kind == "jit"


def test_aot_code_as_3_2_loads_it(tmp_path):
    """An interpreted frame is rewritten, and an .an file is put beside the .abc."""
    capture = Capture("3.2.0-asm-nested")
    record, function = function_of(capture, "leaf", -72)
    fp, memory, start = int(record["fp"], 16), capture.session().target.memory, 0x10000
    site = ark_files.CallSite(0x50, (), ((-3, record["bytecode_offset"]),))
    data, _ = ark_files.an("3.2", [([ark_files.Function("leaf", record["method_id"], 0x40)], [site])])
    path = tmp_path / "srv/ark" / capture.name / "nested.an"
    path.parent.mkdir(parents=True)
    path.write_bytes(data)
    words = as_words(fp - 16, struct.pack("<QQQQ", function, 2, memory.u64(fp - 16), 0))
    words |= {
        memory.u64(function + 32) + 40: start,
        int(capture.case["ark_frames"][0]["fp"], 16) + 8: start + 0x10,
    }
    session = open_damaged(capture.core(sysroot=tmp_path), words)
    assert ark.js_frames(session) == capture.vm_trace()
    assert ark.managed_frames(session)[1].site.kind == "aot"


def interleaving(session):
    """The JS functions before each frame of the C++ interpreter's loop."""
    groups = [[]]
    for entry in ark.entries(session):
        if isinstance(entry, ManagedFrame):
            groups[-1] += [entry.site.function] * (entry.site.kind != "builtin")
        elif "RunInternal" in (session.lookup.native_sites(entry.lookup_pc)[-1].function or ""):
            groups.append([])
    return groups


def test_a_loop_whose_frames_are_already_popped():
    capture = Capture("3.2.0-cpp-classes")
    whole = interleaving(capture.session())
    entry_frame = next(each for each in capture.case["ark_frames"] if "ENTRY" in each["type"])
    current_frame = int(capture.case["js_thread"]["address"], 16) + 2736
    session = open_damaged(capture.core(), {current_frame: int(entry_frame["fp"], 16)})
    assert whole[:2] == [["get"], ["area"]]
    assert interleaving(session) == [[], *whole[1:]]


def test_elements_in_a_dictionary():
    """No capture has a sparse array: a table is written into unused stack, for an array and for an object."""
    capture = Capture("7.0-asm-values")
    memory = capture.session().target.memory
    _, global_object = function_of(capture, "func_main_0", -64)
    dictionary_class = memory.u64(memory.u64(global_object + 16))
    table, tagged = int(capture.case["registers"]["rsp"], 16) - 0x4000, 0xFFFF << 48
    rows = [
        tagged + 2,
        tagged,
        tagged + 3,
        tagged,
        tagged + 2,
        tagged + 9,
        tagged,
        2,
        2,
        2,
        tagged,
        tagged + 7,
        tagged,
    ]
    words = as_words(table, struct.pack(f"<{2 + len(rows)}Q", dictionary_class, len(rows), *rows))

    def arguments(session):
        return dict(next(f for f in ark.managed_frames(session) if f.site.function == "größe").arguments())

    before = arguments(capture.session())
    array = before["arr"].element.args[0]
    after = arguments(
        open_damaged(capture.core(), words | {array + 24: table, before["this"].address + 24: table})
    )
    assert [after["arr"].element(index) for index in range(3)] == [7, Literal("<hole>"), 9]
    assert after["this"].fields()[:2] == [("0", 7), ("2", 9)]
