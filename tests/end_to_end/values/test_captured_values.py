"""Views, statics and handles in the captures of OpenJ9, against the source of the captured program."""

import re

import mixbt
from mixbt.api import jni
from mixbt.model.values import DELETED_HANDLE
from mixbt.render.values import Limits, format_value
from tests.support import ark, j9_captures

STATICS = {
    "count": "42",
    "big": str(1 << 40),
    "title": '"café 世界"',
    "ratio": "2.5",
    "flag": "true",
    "CONSTANT": "7",
    "letter": "'q'",
    "colour": "GREEN",
    "boxed": "1000",
    "list": 'java.util.ArrayList (3) {"a", "b", "c"}',
    "linked": "java.util.LinkedList (2) {1, 2}",
    'map["far"]': f"Pending$Point {{x = 3, y = {1 << 33}}}",
    "map.size": "2",
    "tree": 'java.util.TreeMap (3) {"one": 1, "three": 3, "two": 2}',
    "concurrent": 'java.util.concurrent.ConcurrentHashMap (2) {1: "x", 2: "y"}',
    "set": "java.util.LinkedHashSet (1) {RED}",
    "builder": 'java.lang.StringBuilder "built"',
    "thrown.suppressedExceptions[0].detailMessage": '"on close"',
}


def test_openj9_statics_and_collections():
    with mixbt.open_core(j9_captures.Capture("pending-exception").core) as process:
        scope = process.scope()

        assert {
            name: format_value(scope.evaluate(f"Pending.{name}"), Limits()) for name in STATICS
        } == STATICS


def test_openj9_handles():
    capture = j9_captures.Capture("pending-exception")
    runtime = capture.runtime
    thread = next(each for each in runtime.threads() if each.name == "main")
    call = capture.frames()[0]
    slots = [*call.roots(), *runtime.jni_locals(thread, [call])]
    texts = {slot.place: format_value(slot.value, Limits()) for slot in slots}
    handles = {text: place for place, text in texts.items() if re.fullmatch(r'"L\d\d"', text)}

    def referent(handle):
        return jni.referent([runtime], "jobject", handle)

    assert sorted(handles) == [f'"L{number:02}"' for number in range(40) if number not in (1, 30)]
    assert {format_value(referent(handle), Limits()): handle for handle in handles.values()} == handles
    # One was deleted on the frame, which grows down, and one in a pool.
    assert referent(handles['"L00"'] - 8) == referent(handles['"L29"'] + 8) == DELETED_HANDLE


def test_ark_paths():
    session = ark.session(ark.Capture("7.0-asm-values").core())
    frames = (frame for thread in mixbt.Process(lambda: session).threads() for frame in thread.frames())
    frame = next(frame for frame in frames if frame.function == "größe")
    paths = {
        "arr[2]": 3,
        "arr.length": 3,
        "wide[1]": "本",
        'this["größe"]': mixbt.Literal("[Function größe]"),
    }

    assert {path: frame.evaluate(path) for path in paths} == paths
