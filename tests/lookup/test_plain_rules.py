"""A rule is applied part by part at its first use, and in one read afterwards. Both must agree."""

import random

import pytest

from mixbt.lookup.evaluate import unwind
from mixbt.lookup.plain_rules import plain_form
from mixbt.model.arch import AARCH64, ARM, X86_64
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.frames import MachineFrame
from mixbt.model.rules import CFA, UNDEFINED, Location, UnwindRule
from mixbt.process.memory import Memory

STACK_SIZE = 1024


def random_rule(rng, arch):
    base = rng.choice([arch.sp, arch.fp])

    def place():
        start = rng.choices([CFA, base, arch.fp, UNDEFINED], [20, 10, 1, 2])[0]
        return Location(start, 4 * rng.randrange(-40, 40), rng.random() < 0.97)

    numbers = rng.choices([*arch.callee_saved, arch.sp, 0], k=rng.randrange(5))
    saved = tuple((number, place()) for number in numbers)
    return UnwindRule(Location(base, 8 * rng.randrange(8), rng.random() < 0.05), place(), saved)


def outcome(*arguments):
    try:
        caller = unwind(*arguments)
    except TargetError as error:
        return str(error)
    return caller.pc, caller.sp, caller.registers, caller.interrupted


@pytest.mark.parametrize("arch", [X86_64, AARCH64, ARM], ids=lambda arch: arch.name)
def test_a_prepared_rule_gives_the_same_caller(arch):
    rng = random.Random(1)
    stack = rng.randbytes(STACK_SIZE)

    def fetch(address, size):
        if address + size > STACK_SIZE:
            raise UnreadableMemoryError(address)
        return stack[address : address + size]

    memory = Memory(fetch, 128, pointer_size=arch.pointer_size)
    prepared = 0
    for _ in range(2000):
        rule = random_rule(rng, arch)
        known = [number for number in arch.callee_saved if rng.random() < 0.8]
        registers = {number: rng.randrange(STACK_SIZE) for number in [arch.sp, *known]}
        arguments = rule, MachineFrame(1, registers[arch.sp], registers), memory, arch

        assert outcome(*arguments) == outcome(*arguments), rule
        prepared += plain_form(rule, arch) is not None
    assert prepared > 500
