"""The pieces that the runtimes share, on memory that is laid out here."""

from struct import pack
from types import SimpleNamespace

import pytest

from mixbt.model.arch import X86_64
from mixbt.model.errors import NotInCoreError, TargetError, UnreadableMemoryError
from mixbt.model.frames import MachineFrame
from mixbt.model.rules import leaf_rule
from mixbt.model.values import Slot, Unavailable
from mixbt.process.memory import Memory
from mixbt.runtimes.common import lists
from mixbt.runtimes.common.caches import per_object, per_stop
from mixbt.runtimes.common.fallbacks import on_error, or_unavailable
from mixbt.runtimes.common.fields import Fields
from mixbt.runtimes.common.native import UnwindError, native_frames
from mixbt.runtimes.common.slots import labelled_words

RULE = leaf_rule(X86_64, "test")


def memory_of(*words):
    data = pack(f"<{len(words)}Q", *words)

    def fetch(address, size):
        if address + size > len(data):
            raise UnreadableMemoryError(address)
        return data[address : address + size]

    return Memory(fetch, 4096)


def until_error(items):
    found = []
    with pytest.raises(TargetError) as caught:
        found.extend(items)
    return found, caught.value


def test_a_list_is_followed_to_its_end_mark():
    assert list(lists.follow(1, {1: 5, 5: 0}.get, "it")) == [1, 5]
    assert list(lists.follow(1, {1: 0, 0: 9}.get, "it", end=9)) == [1, 0]


def test_a_list_that_has_no_end_gives_its_good_part_and_says_why(monkeypatch):
    found, error = until_error(lists.follow(1, {1: 2, 2: 3, 3: 2}.get, "the list"))
    assert (found, str(error)) == ([1, 2, 3], "the list has a cycle")
    monkeypatch.setattr(lists, "MAX_FRAMES", 2)
    found, error = until_error(lists.follow(1, lambda at: at + 1, "the list"))
    assert (found, str(error)) == ([1, 2], "the list has more than 2 entries")


def test_an_answer_is_kept_by_one_object_for_one_stop():
    forgetters = []

    class Reader:
        _target = SimpleNamespace(on_resume=forgetters.append)
        word = 1

        @per_stop
        def read(self, offset):
            return self.word + offset

    reader = Reader()
    assert reader.read(0) == 1
    Reader.word = 10
    assert (reader.read(0), reader.read(1), Reader().read(0)) == (1, 11, 10)
    for forget in forgetters:
        forget()
    assert reader.read(0) == 10


def test_fields_come_in_the_order_that_is_asked_for():
    fields = Fields(memory_of(0, 7, 5 << 32 | 3), lambda _, name: {"a": 0, "b": 8, "c": 4}[name])
    assert (fields.field(8, "S", "b"), fields.u32(8, "S", "b")) == (5 << 32 | 3, 3)
    assert fields.record("S", b="I", a="Q")(8) == (3, 7)
    with pytest.raises(TargetError, match="overlap"):
        fields.record("S", a="Q", c="I")


def test_each_word_has_its_last_label_and_is_none_if_unreadable():
    known = [Slot(8, None, "old"), Slot(8, None, "new", 4), Slot("rbx", 1, "register"), Slot(64, 1, "far")]
    slots = labelled_words(memory_of(10, 11), 0, 24, known, "other")
    assert slots == [Slot(0, 10, "other"), Slot(8, 11, "new", 4), Slot(16, None, "other")]


@pytest.mark.parametrize(("low", "high"), [(16, 8), (0, 1 << 40)])
def test_a_frame_with_impossible_bounds_is_refused(low, high):
    with pytest.raises(TargetError, match="the frame is not listed"):
        labelled_words(memory_of(), low, high, (), "")


def pcs(with_tables, **options):
    target = SimpleNamespace(memory=memory_of(0x20, 0x30, 0), arch=X86_64)
    lookup = SimpleNamespace(unwind_rule=lambda pc: RULE if pc + 1 in with_tables else None)
    frames = native_frames(target, lookup, MachineFrame(0x10, 0, {X86_64.sp: 0}), **options)
    return (frame.pc for frame in frames)


def test_native_frames_are_followed_by_tables_or_by_the_runtimes_own_rule():
    assert list(pcs({0x10, 0x20, 0x30})) == [0x10, 0x20, 0x30]
    assert list(pcs({0x10, 0x30}, own_rule=lambda frame: RULE if frame.pc == 0x20 else None)) == [
        0x10,
        0x20,
        0x30,
    ]


@pytest.mark.parametrize(("with_tables", "limit"), [({0x10}, 9), ({0x10, 0x20, 0x30}, 2)])
def test_native_frames_that_stop_short_of_the_end_say_so(with_tables, limit):
    found, error = until_error(pcs(with_tables, limit=limit))
    assert (found, type(error)) == ([0x10, 0x20], UnwindError)


def test_a_method_that_is_kept_per_object_runs_once_for_each_object_and_argument():
    calls = []

    class Table:
        @per_object
        def row(self, number):
            calls.append(number)

    first, second = Table(), Table()
    assert [first.row(1), first.row(1), first.row(2), second.row(1)] == [None] * 4
    assert calls == [1, 2, 1]


def test_fallbacks_answer_only_for_the_targets_errors():
    def fail(error):
        raise error

    assert on_error(7)(fail)(TargetError("damaged")) == 7
    assert or_unavailable(fail)(NotInCoreError(16)) == Unavailable("not in the core")
    for guarded in (on_error(7)(fail), or_unavailable(fail)):
        with pytest.raises(KeyError):
            guarded(KeyError())
