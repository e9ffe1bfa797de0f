"""Each number that does not come from the DDR blob is made wrong in turn, on cores of the real VM."""

import pytest

from mixbt.formats.j9 import jit_maps
from mixbt.model.arch import WORD, X86_64
from mixbt.model.frames import ManagedFrame
from mixbt.runtimes.j9.code import jit, methods
from mixbt.runtimes.j9.layout import constants, discovery
from mixbt.runtimes.j9.layout.constants import ASSUMPTIONS, Part, prove
from mixbt.runtimes.j9.layout.linkage import LINKAGES
from mixbt.runtimes.j9.stack import entries, walk
from mixbt.walk import walker
from tests.support import shifts
from tests.support.damage import AlteredCore
from tests.support.j9_captures import Capture, tid


def reading(capture):
    return shifts.read(AlteredCore(capture.with_standin).session(), map(tid, capture.java_threads))


@pytest.mark.parametrize("name", ["nested", "old-fullrefs-nested"])
def test_the_blob_proves_every_constant_and_refutes_its_neighbours(name, monkeypatch):
    blob = Capture(name).frames()[0].services.vm.blob
    assert prove(blob) == ({}, 0)
    for assumption in ASSUMPTIONS:
        for step in (-1, 1):
            monkeypatch.setattr(
                constants, "ASSUMPTIONS", [assumption._replace(value=assumption.value + step)]
            )
            assert list(prove(blob).contradictions) == [assumption.part]


@pytest.mark.parametrize("part", [part for part in Part if part is not Part.VIRTUAL_THREADS])
def test_what_rests_on_a_refuted_constant_is_withheld(part, monkeypatch):
    """The captures have no virtual threads, so that part is tried on the model."""
    capture = Capture("nested")
    wrong = next(each for each in ASSUMPTIONS if each.part is part)
    monkeypatch.setattr(constants, "ASSUMPTIONS", [wrong._replace(value=wrong.value + 1)])
    session = AlteredCore(capture.with_standin).session()
    main = next(tid(thread) for thread in capture.java_threads if thread["name"] == "main")
    found = walker.walk(session, walker.known_threads(session, main)[0])
    frames = {each.site.function: each for each in found if isinstance(each, ManagedFrame)}
    if part is Part.FRAMES:
        assert frames == {}
    else:
        locked = frames["Nested.locked"]
        this = locked.arguments()[0].value
        assert (locked.site.line is None, hasattr(this, "reason")) == (
            part is Part.LINES,
            part is Part.VALUES,
        )
        activity = session.activities.in_runtime(walker.known_threads(session, main)[0])
        assert (activity.state is None) == (part is Part.LOCKS)
    assert [wrong.name in problem for problem in session.problems() if "this build" in problem] == [True]


@pytest.fixture(scope="module")
def compiled():
    capture = Capture("jit-threads")
    return capture, reading(capture)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize(
    ("module", "name", "step"),
    [
        (discovery, "_RAS_VM", WORD),
        (entries, "_X86_64_MACHINE_BP", WORD),
        (entries, "_X86_64_JIT_REGISTERS", WORD),
        (jit, "_BUCKET_SHIFT", 1),
        (jit_maps, "_POSITION_ONLY", 1),
        (methods, "CLASS_EYECATCHER", 1),
        (walk, "_INVOKE_SIZE", 1),
    ],
)
def test_a_wrong_number_that_the_blob_lacks_shows_nothing_wrong(
    compiled, module, name, step, sign, monkeypatch
):
    capture, sound = compiled
    monkeypatch.setattr(module, name, getattr(module, name) + sign * step)
    assert shifts.faults(sound, reading(capture)) == []


@pytest.mark.parametrize("step", [-1, 1])
@pytest.mark.parametrize("kind", [constants.DATA_RESOLVE, constants.STATIC_RESOLVE])
def test_a_wrong_count_of_a_stubs_pushes_ends_the_walk_with_a_note(compiled, kind, step, monkeypatch):
    capture, sound = compiled
    pushes = LINKAGES[X86_64].resolve_pushes
    monkeypatch.setitem(pushes, kind, pushes[kind] + step)
    shifted = reading(capture)
    assert shifts.faults(sound, shifted) == []
    assert shifted.notes - sound.notes
