"""Real cores with particular damage, and stacks far deeper than any capture's."""

import random

import pytest

from mixbt.model.errors import TargetError
from mixbt.process.source import Mapping
from mixbt.process.target import Target
from mixbt.runtimes.j9.layout.discovery import find_vm
from mixbt.runtimes.j9.layout.vm import Vm
from mixbt.runtimes.j9.runtime import J9Runtime
from mixbt.runtimes.j9.services import Services
from mixbt.walk.session import Session
from tests.support import j9_captures
from tests.support.damage import AlteredCore, report
from tests.support.j9_captures import Capture
from tests.support.subjects import Core


def altered(capture, kind=AlteredCore):
    return kind(Core(capture.core), block_size=32)


def test_a_damaged_blob_is_refused_or_gives_notes():
    capture = Capture("jit-mixed")
    blob, size = int(capture.expected["ddr_blob"]["address"], 16), capture.expected["ddr_blob"]["size"]
    generator, tid, outcomes = random.Random(2), j9_captures.tid(capture.java_threads[0]), set()
    for _ in range(20):
        places = [blob + 4 * generator.randrange(size // 4) for _ in range(generator.choice((10, 100)))]
        source = AlteredCore(Core(capture.core), {place: generator.getrandbits(8) for place in places})
        outcomes.add(report(source.session(), tid))
    assert len(outcomes) > 1


@pytest.mark.parametrize(
    ("name", "certain"),
    [
        ("interp-running", ["Spin.leaf", "Spin.middle", "Spin.loop", "Spin.main"]),
        ("jit-running", ["Spin.main"]),
    ],
)
def test_a_running_thread_with_no_registers_is_marked_uncertain(name, certain):
    capture = Capture(name)
    main = next(thread["tid"] for thread in capture.java_threads if thread["name"] == "main")

    class WithoutMain(AlteredCore):
        def thread(self, tid):
            return None if tid == main else super().thread(tid)

    functions, error = main_frames(altered(capture, WithoutMain))
    assert functions[:-2] == certain
    assert "the core lacks its registers" in error


def main_frames(source):
    runtime = Session(Target(source), ()).runtime("j9")
    found = []
    try:
        found.extend(runtime.frames(next(each for each in runtime.threads() if each.name == "main")))
    except TargetError as error:
        return [frame.site.function for frame in found], str(error)
    return [frame.site.function for frame in found], None


def test_a_frame_that_points_at_itself_ends_the_walk_with_the_frames_so_far():
    capture = Capture("nested")
    frame = capture.frame("Nested.locked")
    source = altered(capture)
    source.words = {frame.fp - 16: frame.method.address, frame.fp - 8: frame.pc, frame.fp: frame.a0}
    functions, error = main_frames(source)
    assert functions == ["Probe.hold", "Nested.prims", "Nested.locked"]
    assert "where none can be" in error


def test_a_stack_that_ends_at_an_inner_call_in_says_so():
    capture = Capture("jni-callback")
    main = next(thread for thread in capture.java_threads if thread["name"] == "main")
    call_in = next(frame for frame in main["frames"] if frame["kind"] == "call-in")
    source = altered(capture)
    source.words = {int(call_in["bp"], 16) - 8: 0}
    functions, error = main_frames(source)
    assert (len(functions), functions[-1]) == (3, "call-in")
    assert "the Java stack ends before its outermost call from C" in error


def test_the_search_for_the_vm_does_not_grow_with_the_heap():
    def bytes_read(*mappings):
        source = altered(Capture("nested"))
        listed = sorted([*source.mappings(), *mappings])
        source.mappings = lambda: listed
        assert find_vm(Target(source))
        return sum(size for _, size in source.reads)

    assert bytes_read(Mapping(1 << 33, 1 << 40, "rw")) == bytes_read() < 1 << 20


def test_the_vm_is_found_through_its_library_where_low_memory_does_not_start_with_it():
    class NoLowMappings(AlteredCore):
        def mappings(self):
            first, *others = super().mappings()
            return [first._replace(start=0, end=1 << 21), *others]

    capture = Capture("nested")
    assert find_vm(Target(altered(capture, NoLowMappings))).vm == int(capture.expected["j9javavm"], 16)


def test_each_method_of_a_deep_stack_is_read_once():
    capture = Capture("deep")
    source = altered(capture)
    target = Target(source)
    runtime = J9Runtime(Services(Vm(target, find_vm(target)), Session(target).lookup))
    frames = list(runtime.frames(next(each for each in runtime.threads() if each.name == "main")))
    assert len(frames) > 2000
    assert len({id(frame.site) for frame in frames}) < 30
