"""A library that takes the address of another is never mistaken for it."""

import pytest

import mixbt
from tests.support import processes, programs

SOURCE = "target/swapping.c"
FIRST, SECOND = ["called_by_first", "in_first"], ["called_by_second", "in_second"]


def swapping(*words):
    libraries = [
        programs.compile_library(SOURCE, name=f"lib{name}.so", flags=(f"-DINSIDE=in_{name}",))
        for name in ("first", "second")
    ]
    return processes.running([programs.compile_program(SOURCE, flags=("-ldl",)), *libraries, *words])


def swap(process, turn):
    process.popen.stdin.write(b"\n")
    process.popen.stdin.flush()
    process.wait_for_line(f"ready {turn}.")


def telling_names(snapshot):
    names = [entry.function or "" for entry in snapshot.stack() if isinstance(entry, mixbt.Frame)]
    return [name for name in names if name.startswith(("called_by_", "in_"))]


def by_a_stop(attached):
    with attached:
        return attached.threads()[0].snapshot()


def by_a_copy(attached):
    return attached.read_threads(mixbt.Thread.snapshot)[0]


def by_a_sample(attached):
    return attached.sample()[0][1]


WAYS = pytest.mark.parametrize("take", [by_a_stop, by_a_copy, by_a_sample])


@WAYS
def test_a_library_that_was_there_only_between_stops(take):
    with swapping() as process:
        attached = mixbt.attach(process.pid, debug_directories=[])
        swap(process, 1)
        assert "libsecond.so" in [module.name for module in attached.modules()]
        swap(process, 2)
        assert telling_names(take(attached)) == FIRST


@WAYS
def test_libraries_that_are_swapped_all_the_time(take):
    with swapping("restless") as process:
        for _ in range(15):
            attached = mixbt.attach(process.pid, debug_directories=[])
            names = telling_names(take(attached))
            assert names in (FIRST, SECOND, FIRST[1:], SECOND[1:], [])
            assert attached.problems() == []


def test_a_snapshot_that_is_named_after_its_library_has_gone():
    with swapping() as process:
        attached = mixbt.attach(process.pid, debug_directories=[])
        early = by_a_stop(attached)
        swap(process, 1)
        assert telling_names(by_a_stop(attached)) == SECOND

        assert telling_names(early) == FIRST[:1]
        gone = [(frame.module, frame.function) for frame in early.stack() if frame.uncertain]
        assert gone == [("libfirst.so", None)] * 2
