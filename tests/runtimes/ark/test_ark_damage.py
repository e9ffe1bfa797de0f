"""Real cores with words changed: damage to frames, objects and metadata, and code that no capture has."""

import os
import random
import struct
from contextlib import suppress

import pytest

from mixbt.commands.render_values import Limits, format_value
from mixbt.formats.ark.stack_maps import Encoding
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.target.core import CoreSource
from mixbt.target.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import own_view
from tests.support import ark, ark_files, cores
from tests.support.ark import Capture, frame, launch

ROUNDS = int(os.environ.get("MIXBT_ARK_DAMAGE_ROUNDS", "40"))
LIMITS = Limits(elements=10)


class DamagedCore(CoreSource):
    def __init__(self, core, words):
        super().__init__(str(core.path), core.standin and str(core.standin), (str(core.sysroot or ""),))
        self.words = words

    def read(self, address, size):
        data = bytearray(super().read(address, size))
        for place, word in self.words.items():
            if address <= place <= address + size - 8:
                struct.pack_into("<Q", data, place - address, word)
        return bytes(data)


def open_damaged(core, words):
    return Session(Target(DamagedCore(core, words)), ())


def read_everything(session):
    """Only what is asked of a single frame may raise, and only TargetError."""
    runtime = session.runtime("ark")
    found = ark.entries(session)
    found += [entry for thread in runtime.threads() for entry in own_view(runtime, thread)]
    for entry in found:
        if isinstance(entry, ManagedFrame):
            for read in (entry.arguments, entry.local_variables, entry.slots, entry.roots):
                with suppress(TargetError):
                    _ = [format_value(item.value, LIMITS) for item in read()[:40]]
            with suppress(TargetError):
                _ = entry.pc and (runtime.code_at(entry.pc), session.lookup.stack_map(entry.pc))
    return list(runtime.status())


def words_in_use(core, monkeypatch):
    """What an undamaged walk reads, word by word: frames, objects, bytecode and stack maps."""
    used = {}
    session = open_damaged(core, {})
    memory = type(session.target.memory)

    def spy_on(name):
        original = getattr(memory, name)

        def read(self, address, *size):
            value = original(self, address, *size)
            span = min(size[0], 256) if size else 1
            used.update(dict.fromkeys(range(address - address % 8, address + span, 8)))
            return value

        patch.setattr(memory, name, read)

    ark.entries(session)
    session.target.resumed()
    with monkeypatch.context() as patch:
        for name in ("u8", "u32", "u64", "read"):
            spy_on(name)
        for entry in ark.managed_frames(session):
            _ = [format_value(value, Limits(brief=True)) for _, value in entry.arguments()]
    for entry in ark.own_frames(session):
        used.update(dict.fromkeys(slot.place for slot in entry.slots()))
    for mapping in session.target.mappings:
        if mapping.path.endswith((".abc", "inlined.an")) and "x" not in mapping.permissions:
            used.update(dict.fromkeys(range(mapping.start, mapping.end, 64)))
    return {
        place: session.target.memory.u64(place) for place in used if session.target.memory.readable(place, 8)
    }


@pytest.mark.parametrize(
    "case",
    [
        "3.2.0-cpp-generators",
        "3.2.0-asm-values-aarch64",
        "5.0.3-jit-warm",
        "5.0.3-baseline-warm",
        "7.0-aot-inlined",
        "7.0-asm-values",
    ],
)
def test_seeded_damage(case, monkeypatch):
    capture, rng = Capture(case), random.Random(case)
    used = words_in_use(capture.core(), monkeypatch)
    places, noticed = list(used), 0
    for _ in range(ROUNDS):
        words = {}
        for place in rng.sample(places, rng.choice((2, 10, 40))):
            odd = (0, rng.randrange(26), (1 << 64) - 1, rng.getrandbits(64), used[place] | 0x7FFFFFFF)
            words[place] = rng.choice((*odd, place, rng.choice(places), used[place] ^ 1 << rng.randrange(64)))
        session = open_damaged(capture.core(standin=rng.random() < 0.7), words)
        read_everything(session)
        noticed += ark.js_frames(session) != capture.js_frames()
    assert 0 < noticed < ROUNDS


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
    assert sum(reason in entry for entry in ark.entries(session) if isinstance(entry, str)) == 1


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
