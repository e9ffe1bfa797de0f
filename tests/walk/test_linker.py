"""The linker over a few words of memory, with rules and anchors given by hand."""

import struct

import pytest

from mixbt.formats.elf.file import Note
from mixbt.model.arch import AARCH64, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.rules import ABSOLUTE, CFA, Location, UnwindRule, stored_at
from mixbt.process.sources.core.notes import NT_ARM_PAC_MASK, NT_ARM_SVE, CoreNotes
from mixbt.process.sources.registers import NT_PRSTATUS, REGISTER_SETS
from mixbt.process.target import Target
from mixbt.walk.walker import entries
from tests.support.small_stacks import (
    AFTER_NO_CALL,
    CALLER,
    CODE,
    DATA,
    LOW_STACK,
    MAPPINGS,
    STACK,
    Managed,
    Words,
    linker,
    to,
)


def story(linker, pc=CODE, arch=X86_64):
    """The pc of each native frame, the name of each managed one, and the notes."""
    links = [linker.link(MachineFrame(pc, STACK + 0x100, {arch.sp: STACK + 0x100}, True))]
    while links[-1].caller:
        links.append(linker.link(links[-1].caller))
    return [
        each.site.function if isinstance(each, ManagedFrame) else getattr(each, "pc", str(each))
        for each in entries(links)
    ]


@pytest.mark.parametrize("address", [DATA + 8, STACK + 8, 0x4141414141414141])
def test_a_return_address_outside_code_is_a_note_and_no_frame(address):
    rules = {CODE: to(address, STACK + 0x200)}
    why = f"the return address {address:#x} is not in any code"

    assert story(linker(rules)) == [CODE, f"backtrace stopped: {why}"]
    assert story(linker(rules, runtimes=[Managed()])) == [CODE, f"frames skipped: {why}", "method"]


@pytest.mark.parametrize(
    ("top_of_stack", "rest"),
    [
        (CALLER, ["the program counter 0x3000 is not in any code", CALLER]),
        (AFTER_NO_CALL, ["backtrace stopped: the program counter 0x3000 is not in any code"]),
        (7, ["backtrace stopped: the program counter 0x3000 is not in any code"]),
    ],
)
def test_only_a_call_into_data_has_a_caller(top_of_stack, rest):
    assert story(linker({}, {STACK + 0x100: top_of_stack}), DATA) == [DATA, *rest]


@pytest.mark.parametrize(
    ("pc", "sp", "last"),
    [
        (CALLER, LOW_STACK, CALLER),
        (CALLER, STACK, "backtrace stopped: the next frame would lie below this one on the stack"),
        (AFTER_NO_CALL, LOW_STACK, "backtrace stopped: the next frame would lie below this one on the stack"),
        (CODE, STACK + 0x100, "backtrace stopped: the next frame would repeat an earlier one"),
    ],
)
def test_a_caller_may_lie_lower_only_on_another_stack(pc, sp, last):
    assert story(linker({CODE: to(pc, sp)})) == [CODE, last]


def test_unknown_code_is_named_as_such():
    note = "frames skipped: no known runtime or module owns the code at 0x1000"

    assert story(linker({}, runtimes=[Managed()])) == [CODE, note, "method"]


def test_a_runtime_that_fails_costs_no_native_frame():
    class Failing(Managed):
        def step(self, frame):
            if frame.pc == CODE:
                raise TargetError("unreadable")

        def next_anchor(self, _):
            raise TargetError("unreadable")

    rules = {CODE: to(CALLER, STACK + 0x200)}

    assert story(linker(rules, runtimes=[Failing()])) == [CODE, "managed: unreadable", CALLER]


@pytest.mark.parametrize(("runtimes", "deferred"), [((), True), ([Managed()], False)])
def test_a_debugger_is_not_left_to_end_a_fibers_stack_before_managed_frames(runtimes, deferred):
    subject = linker({CODE: to(CALLER, LOW_STACK + 16)}, runtimes=runtimes)

    first = subject.link(MachineFrame(CODE, LOW_STACK, {}, True), defer=True)
    second = subject.link(MachineFrame(CALLER, LOW_STACK + 16, {}), defer=True)

    assert (first.deferred, second.deferred) == (True, deferred)


def aarch64_thread(kind, data):
    status = struct.pack("<32xi", 1).ljust(112 + 34 * 8, b"\0")
    notes = [Note(b"CORE", NT_PRSTATUS, status), Note(b"LINUX", kind, data)]
    return CoreNotes(notes, REGISTER_SETS["EM_AARCH64"]).thread(1)


def test_the_cores_mask_strips_a_signature_that_no_table_mentions():
    thread = aarch64_thread(NT_ARM_PAC_MASK, struct.pack("<QQ", 0, 0x7FFF80 << 32))
    rules = {CODE: to(CALLER | 0x35A680 << 32, STACK + 0x200)}

    assert story(linker(rules, arch=AARCH64, thread=thread), arch=AARCH64) == [CODE, CALLER]


def test_the_cores_vector_length_sizes_a_frame():
    thread = aarch64_thread(NT_ARM_SVE, struct.pack("<IIHH4x", 16, 16, 32, 256))
    sp_plus_one_vector = Location(ABSOLUTE, expression=bytes.fromhex("8f00 922e00 38 1e 22"))
    rules = {CODE: UnwindRule(sp_plus_one_vector, stored_at(CFA, -8), source=".eh_frame")}
    words = {STACK + 0x118: CALLER, CALLER - 8: 0x94000000 << 32}
    unknown = "the caller cannot be found: the frame holds SVE vectors, and their length is not known"

    assert story(linker(rules, words, arch=AARCH64, thread=thread), arch=AARCH64) == [CODE, CALLER]
    assert story(linker(rules, words, arch=AARCH64), arch=AARCH64) == [CODE, f"backtrace stopped: {unknown}"]


def test_only_aarch64_ignores_the_top_byte_of_a_pointer():
    tagged = DATA | 0x5B << 56
    aarch64, x86_64 = (Target(Words(arch, {DATA: 42}, None)) for arch in (AARCH64, X86_64))

    assert (aarch64.memory.u64(tagged), aarch64.mapping_at(tagged)) == (42, MAPPINGS[2])
    assert (x86_64.memory.readable(tagged), x86_64.mapping_at(tagged)) == (False, None)
