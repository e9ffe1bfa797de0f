"""Each entry of the tables for a release is made wrong in turn, on cores of the real VM."""

import pytest

from mixbt.model.arch import WORD
from mixbt.runtimes.ark.code import functions
from mixbt.runtimes.ark.heap import objects
from mixbt.runtimes.ark.layout import frame_types, releases
from mixbt.runtimes.ark.stack import survey, threads
from tests.support import shifts
from tests.support.ark import Capture

SLOW = (
    "3.2.0-asm-values",
    "5.0.3-asm-classes",
    "5.0.3-jit-warm",
    "5.0.3-baseline-warm",
    "7.0-cpp-values",
    "7.0-aot-inlined",
)
CASES = ["7.0-asm-values", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in SLOW)]
# These move by one. All other entries are offsets of fields, which move by four or eight bytes.
NUMBERS = ("types", "parent_environment")
# Frame types have a test of their own. Nothing in a sliced string can prove where it starts.
UNSHIFTED = ("numberings", "slice_shift")
OF_JIT = ("jit_code", "machine_code")


def reading(capture):
    return shifts.read(capture.session(), [capture.case["tid"]])


def neighbours(entry, path=()):
    """Each copy of a table that has one of its numbers moved, with the path to that number."""
    if type(entry) is int:
        for step in (-1, 1) if set(path) & set(NUMBERS) else (-WORD, -4, 4, WORD):
            if entry + step >= 0:
                yield (*path, step), entry + step
    elif isinstance(entry, range):
        for step in (-1, 1):
            yield (*path, "start", step), range(entry.start + step, entry.stop)
            yield (*path, "stop", step), range(entry.start, entry.stop + step)
    elif hasattr(entry, "_fields"):
        for name in (name for name in entry._fields if name not in UNSHIFTED):
            for place, moved in neighbours(getattr(entry, name), (*path, name)):
                yield place, entry._replace(**{name: moved})
    elif isinstance(entry, tuple):
        for index, item in enumerate(entry):
            for place, moved in neighbours(item, (*path, index)):
                yield place, (*entry[:index], moved, *entry[index + 1 :])


def check(capture, changes, monkeypatch):
    """`changes` gives a label with each list of (object, attribute, value)."""
    sound, faults, noticed = reading(capture), {}, 0
    for label, settings in changes:
        with monkeypatch.context() as patch:
            for setting in settings:
                patch.setattr(*setting)
            shifted = reading(capture)
        noticed += shifted != sound
        if found := shifts.faults(sound, shifted):
            faults[label] = found
    assert faults == {}
    return noticed


@pytest.mark.parametrize("case", CASES)
def test_the_table_of_a_release(case, monkeypatch):
    capture = Capture(case)
    release = next(each for each in releases.RELEASES if each.name.startswith(case[:3]))

    def settings(moved):
        yield from ((module, "RELEASES", (moved,)) for module in (objects, survey))
        yield functions, "METHOD_LAYOUTS", (moved.method,)

    # A capture with JIT code is there for the fields that lead to it, which no other reads.
    has_jit = capture.case["mode"] in ("jit", "baseline")
    changes = (
        (path, settings(moved)) for path, moved in neighbours(release) if (path[0] in OF_JIT) == has_jit
    )
    assert check(capture, changes, monkeypatch)


@pytest.mark.parametrize("case", ["7.0-cpp-callbacks", "3.2.0-asm-nested"])
def test_the_table_of_a_thread(case, monkeypatch):
    capture = Capture(case)
    layout = releases.THREAD_LAYOUTS[0 if case.startswith("7.0") else -1]
    changes = ((path, [(threads, "THREAD_LAYOUTS", (moved,))]) for path, moved in neighbours(layout))
    check(capture, changes, monkeypatch)


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_of_frame_types(case, monkeypatch):
    """A release that adds or drops a type moves all those after it. The one added here is of no frame."""

    def renumbered(index, step):
        def move(types):
            return (
                *types[:index],
                *([frame_types.BASELINE_BUILTIN] if step > 0 else []),
                *types[index + (step < 0) :],
            )

        return tuple(each._replace(types=move(each.types)) for each in frame_types.NUMBERINGS)

    places = [(index, step) for index in (0, 3, 6, 10, 12, 15, 18) for step in (-1, 1)]
    changes = ((place, [(survey, "NUMBERINGS", renumbered(*place))]) for place in places)
    assert check(Capture(case), changes, monkeypatch)
