"""What the VM's tables leave out is checked in the target. Off by one, it is withheld and never wrong."""

import pytest

from mixbt.model.errors import TargetError
from mixbt.model.frames import STUB, ManagedFrame
from mixbt.model.gaps import Gap
from mixbt.process.source import AbsentMemoryError
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.target import Target
from mixbt.runtimes.hotspot import vm as vm_module
from mixbt.runtimes.hotspot.code import bytecodes, code_cache, metadata
from mixbt.runtimes.hotspot.heap import fields, objects, watermarks, zgc
from mixbt.runtimes.hotspot.layout import threads
from mixbt.runtimes.hotspot.layout.platforms import platform_of
from mixbt.runtimes.hotspot.stack import compiled_frames, continuations
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, walk
from tests.support import java
from tests.support.java_ledger import plain

CHECKED = ("text", "numbers", "chosen", "label", "big", "real", "slot20")


def facts(source):
    """Each frame's method, line and some values; and any complaints."""
    session = Session(Target(source))
    found, complaints = set(), []
    for thread in known_threads(session):
        entries = list(walk(session, thread))
        complaints += [str(each) for each in entries if isinstance(each, Gap)]
        for frame in (each for each in entries if isinstance(each, ManagedFrame) and each.site.kind != STUB):
            key = (thread.tid, frame.sp, frame.site.function)
            found |= {key, (*key, frame.site.line)} - {(*key, None)}
            complaints += filter(None, [frame.site.uncertain])
            try:
                variables = (*frame.arguments(), *frame.local_variables())
            except TargetError as error:
                complaints.append(str(error))
                continue
            for name, value in variables:
                if name in CHECKED and plain(value) is not None:
                    found.add((*key, name, str(plain(value))))
                elif name in CHECKED and hasattr(value, "reason"):
                    complaints.append(value.reason)
    return found, complaints + session.problems()


def assert_withheld(open_source, change):
    right, usual_complaints = facts(open_source())
    change()
    found, complaints = facts(open_source())

    assert found < right
    assert set(complaints) - set(usual_complaints)


def core_of(vm, program="Values", **options):
    return lambda: CoreSource(str(java.crash_core(vm, program, **options).path))


def shifted(monkeypatch, module, name, step):
    return lambda: monkeypatch.setattr(module, name, getattr(module, name) + step)


@pytest.mark.parametrize(
    ("vm", "module", "name", "step"),
    [
        (17, metadata, "_FIRST_RELEASE_WITHOUT_ZERO_BYTES", -3),
        (21, metadata, "_FIRST_RELEASE_WITHOUT_ZERO_BYTES", 2),
        (8, metadata, "_HAS_LOCALS", 1),
        (25, metadata, "_HAS_LINES", 1),
        (25, code_cache, "_PC_DESC_INTS", 1),
        (25, threads, "_IN_JAVA", 1),
        (25, objects, "_HEADER_SIZE_SHIFT", 1),
        (17, fields, "_OLD_FIELD_TAG_BITS", -1),
    ],
)
def test_a_constant(monkeypatch, vm, module, name, step):
    assert_withheld(core_of(vm), shifted(monkeypatch, module, name, step))


@pytest.mark.parametrize("name", compiled_frames._LOCATION_CONSTANTS)
def test_how_compilers_describe_a_place(monkeypatch, name):
    constants = compiled_frames._LOCATION_CONSTANTS
    assert_withheld(core_of(25), lambda: monkeypatch.setitem(constants, name, constants[name] + 1))


@pytest.mark.parametrize("vm", [8, 25])
@pytest.mark.parametrize(
    "change",
    [
        lambda platform: {"interpreter_words": ("extra", *platform.interpreter_words)},
        lambda platform: {"interpreter_words": platform.interpreter_words[1:]},
        lambda platform: {"call_wrapper": platform.call_wrapper + 8},
    ],
)
def test_the_words_of_a_frame(monkeypatch, vm, change):
    def changed(*arguments):
        platform = platform_of(*arguments)
        return platform._replace(**change(platform))

    assert_withheld(core_of(vm), lambda: monkeypatch.setattr(vm_module, "platform_of", changed))


@pytest.mark.parametrize("step", [-1, 1])
def test_the_vms_own_opcodes(monkeypatch, step):
    assert_withheld(core_of(25, debug="-parameters"), shifted(monkeypatch, bytecodes, "_FIRST_PRIVATE", step))


def test_the_first_stack_slot_of_an_oop_map(monkeypatch):
    session = Session(Target(core_of(25)()))
    frames = [each for thread in known_threads(session) for each in walk(session, thread)]
    frame = next(
        each
        for each in frames
        if isinstance(each, ManagedFrame)
        and each.site[1:3] == ("jit", "Values.hold")
        and any(root.label == "oop" for root in each.roots())
    )
    maps = frame._activation.place.vm.oop_maps

    monkeypatch.setattr(maps, "_first_stack_slot", maps._first_stack_slot + 1)

    with pytest.raises(TargetError, match="does not fit its frame"):
        frame.roots()


@pytest.mark.parametrize("name", ["ENTRY_SIZE", "_ENTRY_CONTINUATION"])
@pytest.mark.parametrize("step", [-8, 8])
def test_the_entry_of_a_continuation(monkeypatch, name, step):
    assert_withheld(core_of(25, "Virtual"), shifted(monkeypatch, continuations, name, step))


def test_a_forwarding_table_that_was_never_written_need_not_be_in_the_core(monkeypatch):
    """The kernel leaves one out unless its mapping happens to be merged with a written one."""
    # With this limit, no old object is ever moved.
    options = ["-XX:+UseZGC", "-XX:+ZGenerational", "-Xmx64m", "-XX:ZFragmentationLimit=100"]
    open_core = core_of(21, options=options)
    right, _ = facts(open_core())
    source = open_core()
    vm = Session(Target(source)).runtimes[0]._vm
    maps = [vm.structs.read(each, "ZGranuleMapForForwarding", "_map") for each in vm.heap._zgc._tables]
    unwritten = [each for each in maps if vm.target.is_blank(each) or not any(source.read(each, 4096))]
    read = source.read

    def without_them(address, size):
        for start in unwritten:
            if address < start + 4096 and start < address + size:
                raise AbsentMemoryError(max(address, start), start + 4096, blank=True)
        return read(address, size)

    monkeypatch.setattr(source, "read", without_them)

    assert unwritten
    assert facts(source)[0] == right


@pytest.fixture(scope="module")
def moved_by_zgc():
    with java.running(25, "Values", "collect", options=["-XX:+UseZGC", "-Xmx256m"]) as process:
        source = ProcessSource(process.pid)
        with source.stopped():
            yield source


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("name", ["_TO_SHIFT", "_INDEX_SHIFT"])
def test_zgcs_forwarding_entries(monkeypatch, moved_by_zgc, name, step):
    assert_withheld(lambda: moved_by_zgc, shifted(monkeypatch, zgc, name, step))


@pytest.mark.parametrize("name", ["_STATE", "_WATERMARK", "_THREAD", "_ITERATOR"])
def test_zgcs_watermarks(monkeypatch, moved_by_zgc, name):
    right, _ = facts(moved_by_zgc)

    shifted(monkeypatch, watermarks, name, 1)()

    assert facts(moved_by_zgc)[0] <= right
