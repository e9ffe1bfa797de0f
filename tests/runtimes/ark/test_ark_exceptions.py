"""Ark's pending exceptions. No capture has one, so a capture's own Error is put in its thread's field."""

import re
import struct

import pytest

from mixbt.api.processes import Process
from mixbt.model.values import Object
from mixbt.runtimes.ark.exceptions import recorded_sites
from tests.support import ark
from tests.support.ark import Capture, JsFrame
from tests.support.damage import AlteredCore

HOLE = 5
OBJECT_WORDS, PAGE, SEARCHED = 12, 4096, 2 << 20


def exception_field(capture):
    """Its address. js_thread.h of each captured release has it three words before the current frame."""
    session = capture.session()
    js_thread = session.runtime("ark")._threads.js_thread(capture.case["tid"])
    return js_thread.address + js_thread.layout.current_frame - 24


def findings_with(capture, thrown):
    session = AlteredCore(capture.core(), {exception_field(capture): thrown}).session()
    return [each for each in Process(lambda: session).findings() if each.kind == "exception"]


def places_of(session, wanted):
    memory = session.target.memory
    for mapping in session.target.mappings:
        for page in range(mapping.start, min(mapping.end, mapping.start + SEARCHED), PAGE):
            if not memory.readable(page, PAGE):
                break
            yield from (
                page + found.start() for found in re.finditer(re.escape(wanted), memory.read(page, PAGE))
            )


def printed_error(capture):
    """The Error whose `stack` the program has printed."""
    session = capture.session()
    runtime = session.runtime("ark")
    text = (capture.folder / "expected.txt").read_bytes().strip(b"\n")
    for characters in places_of(session, text):
        for field in places_of(session, struct.pack("<Q", characters - 16)):
            for address in range(field, field - 8 * OBJECT_WORDS, -8):
                if isinstance(value := runtime.value_at(address), Object) and value.type.name == "Error":
                    return address
    pytest.fail("the capture has no such Error")


def as_js(sites):
    return [JsFrame(site.function, site.file, site.line, site.column) for site in sites if site.file]


@pytest.mark.parametrize("case", ark.all_captures())
def test_no_capture_has_a_pending_exception(case):
    capture = Capture(case)
    session = capture.session()

    assert session.target.memory.u64(exception_field(capture)) == HOLE
    assert Process(lambda: session).thread(capture.case["tid"]).exception is None


@pytest.mark.parametrize("case", ark.all_captures())
def test_the_text_of_the_vms_traces_is_understood(case):
    capture = Capture(case)
    text = (capture.folder / "expected.txt").read_text(encoding="utf-8", errors="replace")

    assert as_js(recorded_sites(text)) == [frame for frame in capture.vm_trace() if frame.file]


@pytest.mark.parametrize("case", ["5.0.3-asm-spin", "5.0.3-cpp-spin"])
def test_an_error_has_the_trace_that_the_vm_printed(case):
    capture = Capture(case)
    (finding,) = findings_with(capture, printed_error(capture))
    (cause,) = finding.fields["causes"]
    frames = [JsFrame(*(each[key] for key in JsFrame._fields)) for each in cause["frames"]]

    assert finding.summary.startswith("Pending exception: Error, in thread")
    assert frames == capture.vm_trace()


@pytest.mark.parametrize("case", ["3.2.0-asm-throws", "5.0.3-cpp-throws", "7.0-asm-throws"])
def test_the_message_of_an_error_that_the_vm_has_made(case):
    capture = Capture(case)
    session = capture.session()
    runtime, memory = session.runtime("ark"), session.target.memory
    on_stack = memory.words(session.target.thread(capture.case["tid"]).top.sp, 200)
    handled = [memory.u64(word) for word in on_stack if memory.readable(word, 8)]
    values = map(runtime.value_at, [*on_stack, *handled])
    error = next(each for each in values if isinstance(each, Object) and each.type.name == "TypeError")

    (finding,) = findings_with(capture, error.address)
    (cause,) = finding.fields["causes"]

    assert (cause["type"], cause["message"]) == ("TypeError", "Cannot read property field of undefined")


def test_a_thrown_number():
    (finding,) = findings_with(Capture("7.0-asm-throws"), 0xFFFF << 48 | 42)

    assert finding.summary.startswith('Pending exception: "42", in thread')
