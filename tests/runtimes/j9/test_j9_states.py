"""Real cores, changed in the few words by which another moment or another class would differ."""

import struct

import pytest

from mixbt import Process
from mixbt.model.frames import ManagedFrame
from mixbt.model.gaps import Gap
from mixbt.model.values import BEING_MOVED
from mixbt.walk.walker import known_threads, walk
from tests.support.damage import AlteredCore
from tests.support.j9_captures import Capture, java_frames, tid
from tests.support.subjects import Core

# The events of dumps, from oti/j9dump.h.
ON_FAULT, ON_ABORT, ON_SYSTHROW = 0x2000, 0x20000, 0x40000


def main_of(capture):
    return next(thread for thread in capture.java_threads if thread["name"] == "main")


def field_address(capture, base, structure, name):
    return base + capture.frames()[0].services.vm.blob.offset(structure, name)


def entries(capture, words, core=None):
    session = AlteredCore(core or Core(capture.core), words).session()
    return list(walk(session, known_threads(session, tid(main_of(capture)))[0]))


def managed(capture, words, core=None):
    return [each for each in entries(capture, words, core) if isinstance(each, ManagedFrame)]


def test_no_caller_is_dropped_in_whatever_order_the_stack_check_stores_its_frame():
    capture = Capture("jit-stack-check-push")
    thread, record = int(main_of(capture)["j9vmthread"], 16), capture.frames()[0].sp
    sp, a0, pc, literals = (
        field_address(capture, thread, "J9VMThread", name) for name in ("sp", "arg0EA", "pc", "literals")
    )
    # Each word with what it holds before its store, and after it.
    stores = [
        ({sp: record + 40}, {}),
        ({a0: record + 400}, {}),
        ({}, {pc: 5}),
        ({}, {literals: 0}),
        ({record + 8: 0, record + 24: 0, record + 32: 0}, {}),
    ]
    for done in range(1 << len(stores)):
        words = {at: word for bit, store in enumerate(stores) for at, word in store[done >> bit & 1].items()}
        sites = [frame.site for frame in managed(capture, words, capture.with_standin)]
        assert [(site.function, site.file, site.line) for site in sites] == java_frames(main_of(capture)), (
            done
        )


def test_a_dump_by_the_vm_has_no_signal_if_nothing_crashed():
    capture = Capture("vm-system-dump")
    crash_info = field_address(capture, int(capture.expected["j9ras"], 16), "J9RAS", "crashInfo")
    session = AlteredCore(Core(capture.core), {crash_info: 0}).session()
    assert {thread.signal for thread in Process(lambda: session).threads()} == {None}


@pytest.mark.parametrize("name", ["vm-system-dump", "vm-dump-sigfpe"])
@pytest.mark.parametrize(("event", "signals"), [(ON_ABORT, [("main", 6)]), (ON_SYSTHROW, [])])
def test_a_dump_by_the_vm_on_abort_has_that_signal(name, event, signals):
    """Each capture's record of its event, a fault, is changed. The handler of an abort records no crash."""
    capture = Capture(name)
    vm = capture.frames()[0].services.vm
    sp = vm.target.thread(vm.target.thread_ids()[0]).top.sp
    context = struct.pack("<3Q", vm.address, int(main_of(capture)["j9vmthread"], 16), ON_FAULT)
    flags = field_address(
        capture, sp + vm.memory.read(sp, 4096).index(context), "J9RASdumpContext", "eventFlags"
    )
    crash_info = field_address(capture, vm.ras, "J9RAS", "crashInfo")

    session = AlteredCore(Core(capture.core), {crash_info: 0, flags: event}).session()

    assert [(each.name, each.signal) for each in Process(lambda: session).threads() if each.signal] == signals


def test_a_forked_child_that_crashed_keeps_its_signal():
    capture = Capture("vm-dump-sigfpe")
    writer = field_address(capture, int(capture.expected["j9ras"], 16), "J9RAS", "tid")
    session = AlteredCore(Core(capture.core), {writer: 0}).session()
    assert Process(lambda: session).threads()[0].signal == 11


def test_a_lambda_is_spelled_as_in_the_javacore_and_has_its_own_package():
    sites = [frame.site for frame in Capture("reflect").frames() if "/" in frame.site.function]
    assert "Reflect$$Lambda$4/0x00000000ec40ee30.invoke" in [site.function for site in sites]
    glue = next(site for site in sites if site.function.endswith(".invokeExact_MT"))
    assert glue.function == "java.lang.invoke.LambdaForm$MH/0x00000000ec5417b0.invokeExact_MT"
    assert glue.source_path == "java/lang/invoke/LambdaForm$MH"


@pytest.mark.parametrize("state", ["SCAVENGE", "COMPACT"])
def test_no_reference_is_followed_while_a_thread_moves_objects(state):
    capture = Capture("gc")
    vm = capture.frames()[0].services.vm
    worker = next(thread for thread in capture.java_threads if thread["name"] == "GC Worker")
    record = vm.field(int(worker["j9vmthread"], 16), "J9VMThread", "omrVMThread")
    moving = vm.blob.constants("J9ModroncoreConstants")[f"OMRVMSTATE_GC_{state}"]
    frames = managed(capture, {field_address(capture, record, "OMR_VMThread", "vmState"): moving})
    assert next(each for each in frames if each.site.function == "Gc.churn").arguments()[0] == (
        "live",
        BEING_MOVED,
    )


def test_an_object_that_was_copied_says_so():
    capture = Capture("nested")
    point = capture.frame("Nested.locked").arguments()[1].value
    frames = managed(capture, {point.address: point.address + 0x1000 | 4})
    assert next(each for each in frames if each.site.function == "Nested.locked").arguments()[1] == (
        "p",
        BEING_MOVED,
    )


def words_of(address, data):
    return {address + at: int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data), 8)}


def test_lines_go_through_the_classes_source_map():
    """The class is given the attribute, in a run of zeros nearby."""
    capture = Capture("nested")
    frame = capture.frame("Nested.locked")
    vm, rom_class = frame.services.vm, frame.method.rom_class
    text = b"SMAP\nN.kt\nKotlin\n*S Kotlin\n*F\n+ 2 Util.kt\nlib/UtilKt\n*L\n700#2:%d\n*E\n" % frame.site.line
    flags = field_address(capture, rom_class, "J9ROMClass", "optionalFlags")
    file_name = vm.follow(vm.pointee(rom_class, "J9ROMClass", "optionalInfo"))

    def u32s(*numbers):
        return b"".join((number % (1 << 32)).to_bytes(4, "little") for number in numbers)

    parts = next(at for at in range(rom_class - 4096, 0, -8) if not any(vm.memory.read(at, 128)))
    words = words_of(flags, u32s(0b111, parts - flags - 4))
    words |= words_of(parts, u32s(file_name - parts, 0, 4, len(text)) + text)
    expected = [each.site for each in capture.frames() if not each.site.internal]
    expected[expected.index(frame.site)] = frame.site._replace(
        file="Util.kt", line=700, source_path="lib/Util.kt"
    )
    assert [each.site for each in managed(capture, words)] == expected


def test_an_unreadable_java_stack_gives_a_note_and_no_frame():
    capture = Capture("nested")
    pc = field_address(capture, int(main_of(capture)["j9vmthread"], 16), "J9VMThread", "pc")
    found = entries(capture, {pc: 12})
    assert not any(isinstance(each, ManagedFrame) for each in found)
    assert any("a frame of the unknown type 12" in str(each) for each in found if isinstance(each, Gap))
