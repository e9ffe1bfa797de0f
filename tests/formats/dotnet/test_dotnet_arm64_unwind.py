"""The ARM64 decoder against `llvm-readobj --unwind`, on what clang emits for Windows on ARM64."""

import re
from struct import pack

import pytest

from mixbt.formats.dotnet.access import reader_of
from mixbt.formats.dotnet.unwind_arm64 import UnwindInfo
from mixbt.lookup.evaluate import unwind
from mixbt.model.arch import AARCH64
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.process.memory import Memory
from tests.support import dotnet, processes, scratch, tools

ENTRY_SP, RETURN_ADDRESS = 0x7000_0000, 0x1234_5678
CALLER = {**{number: 1000 + number for number in AARCH64.callee_saved}, 30: RETURN_ADDRESS, 31: ENTRY_SP}
NAMES = {"fp": 29, "lr": 30, **{f"x{number}": number for number in range(31)}}
ACCESS = re.compile(
    r"(st|ld)[rp] (?P<registers>.*), \[sp(?:, #(?P<offset>-?\d+))?\](?P<before>!)?(?:, #(?P<after>\d+))?"
)


class Processor:
    """Runs the instructions that llvm-readobj prints for each code."""

    def __init__(self):
        self.registers = dict(CALLER)
        self.stack = {}
        self.last_pair = None

    def run(self, text):
        registers = self.registers
        if text == "save next":
            (first, second), offset = self.last_pair
            text = f"stp x{first + 2}, x{second + 2}, [sp, #{offset + 16}]"
        if access := ACCESS.fullmatch(text):
            self.transfer(text.startswith("st"), access)
        elif change := re.fullmatch(r"(sub|add) sp, #(\d+)", text):
            registers[31] += int(change[2]) * (1 if change[1] == "add" else -1)
        elif change := re.fullmatch(r"(?:mov|add) fp, sp(?:, #(\d+))?", text):
            registers[29] = registers[31] + int(change[1] or 0)
        elif change := re.fullmatch(r"(?:mov|sub) sp, fp(?:, #(\d+))?", text):
            registers[31] = registers[29] - int(change[1] or 0)
        else:
            assert text in ("nop", "pacibsp", "autibsp"), text

    def transfer(self, is_store, access):
        numbers = [NAMES.get(name) for name in access["registers"].split(", ")]
        offset = int(access["offset"] or 0)
        if access["before"]:
            self.registers[31], offset = self.registers[31] + offset, 0
        self.last_pair = numbers, offset
        for index, number in enumerate(numbers):
            address = self.registers[31] + offset + 8 * index
            if number and is_store:
                # Once saved, a register is free for other uses.
                self.stack[address], self.registers[number] = self.registers[number], 0xBAD
            elif number:
                self.registers[number] = self.stack.pop(address)
        self.registers[31] += int(access["after"] or 0)

    def assert_unwinds(self, info, offset):
        memory = Memory(lambda address, _: self.stack.get(address, 0).to_bytes(8, "little"), 8)
        frame = MachineFrame(offset, self.registers[31], dict(self.registers), True)
        caller = unwind(info.rule(offset), frame, memory, AARCH64)
        assert {**caller.registers, 30: caller.pc} == CALLER, offset


def compiled(flags):
    """Each function's part of llvm-readobj's report, and the .xdata section."""
    folder = scratch.new_folder("arm64")
    target = "--target=aarch64-pc-windows-msvc"
    processes.run(
        [tools.llvm("clang"), target, *flags, "-c", "-o", "frames.o", dotnet.SOURCES / "arm64_frames.c"],
        cwd=folder,
    )
    report = processes.run([tools.llvm("llvm-readobj"), "--unwind", "frames.o"], cwd=folder).output
    dump = processes.run([tools.llvm("llvm-readobj"), "--hex-dump=.xdata", "frames.o"], cwd=folder).output
    data = bytes.fromhex("".join(line[11:46] for line in dump.splitlines() if line.startswith("0x")))
    # The simplest functions have packed data, which the JIT never emits.
    return [function for function in report.split("RuntimeFunction {") if "ExceptionRecord" in function], data


def instructions(listing):
    return re.findall(r"; (.*)", listing)[:-1]


def epilogues(function, size):
    """Start and instructions."""
    for start, listing in re.findall(r"(?s)StartOffset: (\d+).*?Opcodes \[(.*?; end)", function):
        yield 4 * int(start), instructions(listing)
    if last := re.search(r"(?s)Epilogue \[(.*?; end)", function):
        steps = instructions(last[1])
        yield size - 4 * (len(steps) + 1), steps


@pytest.mark.parametrize(
    "flags",
    [("-O0",), ("-O2",), ("-Os", "-fno-omit-frame-pointer"), ("-O2", "-mbranch-protection=pac-ret")],
    ids=" ".join,
)
def test_every_instruction_of_every_prologue_and_epilogue(flags):
    functions, data = compiled(flags)
    epilogue_count = 0
    assert len(functions) >= 4

    for function in functions:
        info = UnwindInfo(reader_of(data), int(re.search(r"ExceptionRecord: .*\((0x\w+)\)", function)[1], 16))
        assert info.function_size == int(re.search(r"FunctionLength: (\d+)", function)[1])
        prologue = instructions(re.search(r"(?s)Prologue \[(.*?; end)", function)[1])[::-1]
        for start, steps in [(None, []), *epilogues(function, info.function_size)]:
            processor = Processor()
            for index, step in enumerate(prologue):
                processor.assert_unwinds(info, 4 * index)
                processor.run(step)
            if start is None:
                processor.assert_unwinds(info, 4 * len(prologue))
                continue
            epilogue_count += 1
            # Once fp is set, the body may take more stack, which only the epilogue's codes tell of.
            released = sum(map(int, re.findall(r"(?:add sp|\[sp\]), #(\d+)", "\n".join(steps))))
            processor.registers[31] = min(processor.registers[31], ENTRY_SP - released)
            for index, step in enumerate(with_pairs_spelled(steps)):
                processor.assert_unwinds(info, start + 4 * index)
                processor.run(step)
            processor.assert_unwinds(info, start + 4 * len(steps))
    assert epilogue_count > 0


def with_pairs_spelled(steps):
    """In an epilogue, "restore next" is the pair above the one that the following step restores."""
    spelled = []
    for step in reversed(steps):
        if step == "restore next":
            access = ACCESS.fullmatch(spelled[-1])
            first = NAMES[access["registers"].split(", ")[0]] + 2
            spelled.append(f"ldp x{first}, x{first + 1}, [sp, #{int(access['offset'] or 0) + 16}]")
        else:
            spelled.append(step)
    return spelled[::-1]


def test_a_fragment_has_the_whole_frame_of_its_host():
    # The JIT splits a large method into fragments: end_c, then mov fp, sp and stp fp, lr, [sp, #-16]!
    data = (100 | 1 << 27).to_bytes(4, "little") + bytes.fromhex("e5e181e4")
    processor = Processor()
    processor.run("stp x29, x30, [sp, #-16]!")
    processor.run("mov fp, sp")
    processor.run("sub sp, #4096")

    processor.assert_unwinds(UnwindInfo(reader_of(data), 0), 0)


def test_a_frame_is_whole_when_a_call_returns_to_its_epilogue():
    # The JIT's stp fp, lr; mov fp, sp; bl; ldp fp, lr; ret. No mov sp, fp begins the epilogue.
    header, epilogue = 5 | 1 << 22 | 1 << 27, 3 | 1 << 22
    info = UnwindInfo(reader_of(pack("<2I", header, epilogue) + bytes.fromhex("e181e4e4")), 0)

    assert [info.in_body(offset) for offset in range(0, 20, 4)] == [False, False, True, True, False]


@pytest.mark.parametrize(
    ("inherited", "steps", "first_instruction", "codes"),
    [
        (64, ["stp x29, x30, [sp, #-16]!", "mov fp, sp"], 0xA9BF7BFD, "e1 81 04 e4"),
        (64, ["sub sp, #32", "stp x29, x30, [sp, #16]"], 0xD10083FF, "42 02 04 e4"),
        (32, ["sub sp, #32", "stp x29, x30, [sp, #16]"], 0xD10083FF, "42 02 02 e4"),
        (0, ["sub sp, #32", "stp x29, x30, [sp, #16]"], 0xD10083FF, "42 02 e4 e4"),
        (0, ["stp d8, d9, [sp, #-16]!", "nop"], 0x6DBF27E8, "e3 da01 e4"),
    ],
)
def test_on_stack_replacement_begins_inside_another_frame(inherited, steps, first_instruction, codes):
    info = UnwindInfo(reader_of(pack("<I", 100 | 1 << 27) + bytes.fromhex(codes)), 0, first_instruction)
    processor = Processor()

    for index, step in enumerate([f"sub sp, #{inherited}", *steps]):
        processor.run(step)
        processor.assert_unwinds(info, 4 * index)


def test_packed_data_is_refused():
    with pytest.raises(TargetError, match="packed"):
        UnwindInfo(reader_of(bytes(16)), 1)
