"""Real cores with damage in just the memory that a report reads, and stacks far deeper than any capture's."""

import contextlib
import random
from collections import Counter

import pytest

from mixbt.commands.render_values import Limits, format_value
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.runtimes.j9.discovery import find_vm
from mixbt.runtimes.j9.runtime import J9Runtime
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.vm import Vm
from mixbt.target.core import CoreSource
from mixbt.target.source import Mapping
from mixbt.target.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, walk
from tests.support.j9_captures import Capture

ROUNDS = 40


class Altered(CoreSource):
    """Logs its reads, and serves `patches` ({address: bytes}) in place of the core's own bytes."""

    block_size = 32

    def __init__(self, capture):
        super().__init__(str(capture.core))
        self.patches, self.reads, self.extra_mappings = {}, [], []

    def mappings(self):
        return sorted([*super().mappings(), *self.extra_mappings])

    def read(self, address, size):
        self.reads.append((address, size))
        data = bytearray(super().read(address, size))
        for start, patch in self.patches.items():
            low, high = max(start, address), min(start + len(patch), address + size)
            if low < high:
                data[low - address : high - address] = patch[low - start : high - start]
        return bytes(data)


def use_everything(session):
    """Returns the number of notes. Only the calls that are documented to raise may."""
    notes = 0
    for thread in known_threads(session):
        for entry in walk(session, thread) if thread.managed else ():
            notes += isinstance(entry, str)
            if isinstance(entry, ManagedFrame):
                for read in (entry.arguments, entry.local_variables, entry.slots, entry.roots):
                    with contextlib.suppress(TargetError):
                        for item in read():
                            format_value(item.value, Limits(elements=3))
                with contextlib.suppress(TargetError):
                    if getattr(entry, "method", None):
                        list(entry.services.code_of(entry.method).verifier_frames())
    return notes


def damage(name, rounds, seed):
    """Yields the number of notes after each round."""
    source = Altered(Capture(name))
    session = Session(Target(source), ())
    assert session.runtime("j9")
    source.reads.clear()
    session.resumed()
    use_everything(session)
    words = [
        start + offset for start, size in set(source.reads) if size == 32 for offset in range(0, size, 8)
    ]
    words = [address for address in sorted(words) if session.target.memory.readable(address, 8)]
    originals = [session.target.memory.u64(address) for address in words]
    generator = random.Random(seed)
    for _ in range(rounds):
        source.patches = {}
        for index in generator.sample(range(len(words)), generator.choice((2, 10, 40))):
            flipped = originals[index] ^ 1 << generator.randrange(64)
            other = generator.choice(originals)
            value = generator.choice(
                (0, (1 << 64) - 1, words[index], flipped, other, generator.getrandbits(64))
            )
            source.patches[words[index]] = value.to_bytes(8, "little")
        source.reads.clear()
        session.resumed()
        yield use_everything(session)


@pytest.mark.parametrize("name", ["jit-mixed", "jit-null-check", "interp-running", "old-fullrefs-nested"])
def test_damage_gives_notes_and_never_another_error(name):
    assert len(Counter(damage(name, ROUNDS, seed=1))) > 1


def test_a_damaged_blob_is_refused_or_gives_notes():
    capture = Capture("jit-mixed")
    blob, size = int(capture.expected["ddr_blob"]["address"], 16), capture.expected["ddr_blob"]["size"]
    source, generator, outcomes = Altered(capture), random.Random(2), set()
    source.block_size = 4096
    for _ in range(20):
        places = [blob + 4 * generator.randrange(size // 4) for _ in range(generator.choice((30, 300)))]
        source.patches = {place: bytes((generator.randrange(256),)) for place in places}
        session = Session(Target(source), ())
        outcomes.add((use_everything(session), bool(session.refusals)))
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

    class WithoutMain(Altered):
        def thread(self, tid):
            return None if tid == main else super().thread(tid)

    functions, error = main_frames(WithoutMain(capture))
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
    source = Altered(capture)
    words = (frame.method.address, frame.pc, frame.a0)
    source.patches[frame.fp - 16] = b"".join(word.to_bytes(8, "little") for word in words)
    functions, error = main_frames(source)
    assert functions == ["Probe.hold", "Nested.prims", "Nested.locked"]
    assert "the Java stack is damaged" in error


def test_the_search_for_the_vm_does_not_grow_with_the_heap():
    def bytes_read(*mappings):
        source = Altered(Capture("nested"))
        source.extra_mappings = mappings
        assert find_vm(Target(source))
        return sum(size for _, size in source.reads)

    assert bytes_read(Mapping(1 << 33, 1 << 40, "rw")) == bytes_read() < 1 << 20


def test_the_vm_is_found_through_its_library_where_low_memory_does_not_start_with_it():
    class NoLowMappings(Altered):
        def mappings(self):
            first, *others = super().mappings()
            return [first._replace(start=0, end=1 << 21), *others]

    capture = Capture("nested")
    assert find_vm(Target(NoLowMappings(capture))).vm == int(capture.expected["j9javavm"], 16)


def test_each_method_of_a_deep_stack_is_read_once():
    capture = Capture("deep")
    source = Altered(capture)
    target = Target(source)
    runtime = J9Runtime(Services(Vm(target, find_vm(target)), Session(target).lookup))
    frames = list(runtime.frames(next(each for each in runtime.threads() if each.name == "main")))
    assert len(frames) > 2000
    assert len({id(frame.site) for frame in frames}) < 30
