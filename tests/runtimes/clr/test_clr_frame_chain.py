"""Each kind of explicit Frame, on laid-out memory: real programs make only some."""

from struct import pack_into
from unittest.mock import Mock

import pytest

from mixbt.formats.dotnet.access import reader_of
from mixbt.formats.dotnet.nibble_map import nearest_start
from mixbt.model.arch import AARCH64, WORD_MASK, X86_64
from mixbt.model.errors import TargetError
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.code.machines import machine_for
from mixbt.runtimes.clr.layout.offsets import Offsets
from mixbt.runtimes.clr.layout.releases import RELEASES
from mixbt.runtimes.clr.stack.frame_chain import TRANSITION_FRAMES, FrameChain

THREAD, FRAME, SIDE, PC, SP = 0x100, 0x1000, 0x3000, 0xC0DE0, 0xF00
STACK = range(0x800, 0x8000)
X64_OFFSETS = RELEASES[10].offsets | {"DebuggerEval.EvalDuringException": 3358}
# From vm/arm64/cgencpu.h and vm/callingconvention.h.
ARM64_SAVED = {"Fp": 0, "Lr": 8, **{f"X{number}": 8 * (number - 17) for number in range(19, 29)}}
ARM64_OFFSETS = {
    **X64_OFFSETS,
    **{
        f"{holder}.{name}": offset
        for holder in ("CalleeSavedRegisters", "HijackArgs")
        for name, offset in ARM64_SAVED.items()
    },
    "TransitionBlock.!": 176,
    "TransitionBlock.CalleeSavedRegisters": 0,
    "TransitionBlock.ReturnAddress": 8,
    "HijackArgs.!": 184,
}
X64_SAVED_ORDER = (12, 13, 14, 15, 3, 6)
ARM64_SAVED_ORDER = (29, 30, *range(19, 29))
X64_CONTEXT_ORDER = (0, 2, 1, 3, 7, 6, 4, 5, *range(8, 16))


def marks(numbers):
    return [1000 + number for number in numbers]


def context(arch, address):
    if arch is X86_64:
        return {
            address + 0x30: [0x810000B],
            address + 0x78: [SP if number == 7 else 1000 + number for number in X64_CONTEXT_ORDER],
            address + 0xF8: [PC],
        }
    return {address: [0x8400007], address + 8: marks(range(31)), address + 0x100: [SP, PC]}


def chain(arch, kind, words, offsets=None):
    data = bytearray(0x8000)
    for address, values in {THREAD + 8: [FRAME], FRAME: [1, WORD_MASK], **words}.items():
        pack_into(f"<{len(values)}Q", data, address, *values)
    memory = Memory(reader_of(bytes(data)), 4096)
    offsets = Offsets(
        Mock(memory=memory), "10", offsets or (X64_OFFSETS if arch is X86_64 else ARM64_OFFSETS), {}
    )
    frames = FrameChain(memory, offsets, machine_for(arch, memory), lambda pc: pc == PC, lambda _: False)
    return list(frames.of(THREAD, STACK, lambda: {1: kind}))


def assert_gives(frames, arch, sp, known, interrupted=False):
    ((_, _, managed, _),) = frames
    assert (managed.pc, managed.sp, managed.interrupted) == (PC, sp, interrupted)
    assert managed.registers == {**{number: 1000 + number for number in known}, arch.sp: sp}


both = pytest.mark.parametrize("arch", [X86_64, AARCH64], ids=lambda arch: arch.name)


@both
def test_inlined_call(arch):
    ((_, _, managed, _),) = chain(arch, "InlinedCallFrame", {FRAME + 24: [SP, PC, SIDE]})

    assert (managed.pc, managed.sp, managed.registers) == (PC, SP, {arch.sp: SP, arch.fp: SIDE})
    assert chain(arch, "InlinedCallFrame", {FRAME + 24: [SP, 0]})[0].managed is None


@both
@pytest.mark.parametrize("kind", TRANSITION_FRAMES)
def test_transition(arch, kind):
    x64 = {SIDE + 48: [*marks(X64_SAVED_ORDER), PC]}
    block, size = (x64, 104) if arch is X86_64 else ({SIDE: marks(ARM64_SAVED_ORDER), SIDE + 8: [PC]}, 176)

    assert_gives(chain(arch, kind, {FRAME + 16: [SIDE], **block}), arch, SIDE + size, arch.callee_saved)


@both
def test_hijack(arch):
    x64 = {SIDE + 24: [*marks(X64_SAVED_ORDER), PC]}
    arguments, size = (x64, 80) if arch is X86_64 else ({SIDE: marks(ARM64_SAVED_ORDER)}, 192)

    frames = chain(arch, "HijackFrame", {FRAME + 16: [PC, THREAD, SIDE], **arguments})

    assert_gives(frames, arch, SIDE + size, arch.callee_saved)


@both
def test_software_exception(arch):
    assert_gives(
        chain(arch, "SoftwareExceptionFrame", context(arch, FRAME + 288)), arch, SP, arch.callee_saved
    )


@both
@pytest.mark.parametrize(
    ("kind", "pointer", "place"),
    [
        ("FaultingExceptionFrame", {}, FRAME + 32),
        ("ResumableFrame", {FRAME + 16: [SIDE]}, SIDE),
        ("RedirectedThreadFrame", {FRAME + 16: [SIDE]}, SIDE),
        ("FuncEvalFrame", {FRAME + 24: [SIDE]}, SIDE),
    ],
)
def test_whole_contexts(arch, kind, pointer, place):
    frames = chain(arch, kind, {**pointer, **context(arch, place)})

    assert_gives(frames, arch, SP, range(len(arch.register_names)), interrupted=True)


def test_evaluation_during_an_exception_has_no_context():
    words = {FRAME + 24: [SIDE], **context(X86_64, SIDE), SIDE + 3358: [1]}

    assert chain(X86_64, "FuncEvalFrame", words)[0].managed is None


@pytest.mark.parametrize("version", [8, 9])
def test_evaluation_on_releases_that_do_not_publish_that_flag(version):
    offsets = RELEASES[version].offsets

    stopped = chain(X86_64, "FuncEvalFrame", {FRAME + 24: [SIDE], **context(X86_64, SIDE)}, offsets)
    (blank,) = chain(X86_64, "FuncEvalFrame", {FRAME + 24: [SIDE]}, offsets)

    assert_gives(stopped, X86_64, SP, range(len(X86_64.register_names)), interrupted=True)
    assert (blank.managed, blank.is_misfit) == (None, False)


# The kinds of Frame that real programs seldom stop in, with the entries that each needs.
RARE_FRAMES = {
    "FuncEvalFrame": (
        {FRAME + 16: [PC, SIDE, 1], **context(X86_64, SIDE)},
        ["FuncEvalFrame.DebuggerEvalPtr", "DebuggerEval.TargetContext"],
    ),
    "PrestubMethodFrame": (
        {FRAME + 16: [SIDE], SIDE + 48: [*marks(X64_SAVED_ORDER), PC]},
        [
            "FramedMethodFrame.TransitionBlockPtr",
            *(f"TransitionBlock.{field}" for field in ("!", "CalleeSavedRegisters", "ReturnAddress")),
        ],
    ),
    "ResumableFrame": ({FRAME + 16: [SIDE], **context(X86_64, SIDE)}, ["ResumableFrame.TargetContextPtr"]),
    "HijackFrame": (
        {FRAME + 16: [PC, THREAD, SIDE], SIDE + 16: [*marks(X64_SAVED_ORDER), PC]},
        [
            "HijackFrame.ReturnAddress",
            "HijackFrame.HijackArgsPtr",
            "HijackArgs.!",
            "HijackArgs.CalleeSavedRegisters",
        ],
    ),
}


@pytest.mark.parametrize("step", [8, -8])
@pytest.mark.parametrize(
    ("kind", "entry"), [(kind, entry) for kind, (_, entries) in RARE_FRAMES.items() for entry in entries]
)
def test_a_shifted_entry_withholds_the_frame(kind, entry, step):
    words, offsets = RARE_FRAMES[kind][0], RELEASES[9].offsets

    (right,) = chain(X86_64, kind, words, offsets)
    (shifted,) = chain(X86_64, kind, words, offsets | {entry: offsets[entry] + step})

    assert (right.managed.pc, shifted.managed) == (PC, None)


def test_unknown_kind_is_listed_and_passed():
    assert chain(X86_64, "InlinedCallFrame", {FRAME: [99, WORD_MASK]}) == [
        (FRAME, "unknown Frame", None, False)
    ]


def test_cycle():
    with pytest.raises(TargetError, match="cycle"):
        chain(X86_64, "DebuggerExitFrame", {FRAME: [1, FRAME]})


@pytest.mark.parametrize(
    ("words", "offset", "start"),
    [
        ([0x10000000], 100, 0),
        ([0x10300000], 71, 0),
        ([0x10300000], 72, 72),
        ([0x00000002, 0, 0], 600, 228),
        ([0x00000002, 0xE0 + 10, 0x00010000], 600, 228),
        ([0x00010000], 10, None),
    ],
)
def test_nibble_map(words, offset, start):
    assert nearest_start(lambda address: words[address // 4], 0, offset) == start
