"""Seeded damage to real files and cores gives only TargetError. MIXBT_DAMAGE_ROUNDS makes it run longer."""

import os
import random
import shutil
from contextlib import suppress

import pytest

from mixbt.formats.elf.file import PT_DYNAMIC, PT_NOTE, Elf
from mixbt.model.errors import TargetError
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from tests.support import subject
from tests.support.file_use import use_file

ROUNDS = int(os.environ.get("MIXBT_DAMAGE_ROUNDS", "400"))
EXTREMES = (0, 1, 0xFFFF, 0x7FFFFFFF, 0xFFFFFFFF, 1 << 40, 1 << 63, (1 << 64) - 4096, (1 << 64) - 1)


def damage(chance, areas):
    """(offset, bytes) pairs, each within one of the areas that a reader parses."""
    for _ in range(chance.choice((1, 2, 8, 30))):
        start, size = chance.choice(areas)
        width = chance.choice((1, 2, 4, 8))
        value = chance.choice(EXTREMES) if chance.random() < 0.6 else chance.getrandbits(64)
        yield start + chance.randrange(size // width) * width, value.to_bytes(8, "little")[:width]


def use_target(target, addresses):
    assert all(a.start < a.end <= b.start for a, b in zip(target.mappings, target.mappings[1:], strict=False))
    for tid in target.thread_ids():
        top = target.thread(tid).top
        addresses = [*addresses, top.pc, top.sp]
    for module in target.modules:
        if module.elf and module.elf is not module.file:
            use_file(module.elf)
        addresses = [*addresses, module.start, module.end - 8]
    for address in addresses:
        target.module_at(address)
        with suppress(TargetError):
            assert len(target.memory.read(address, 9000)) == 9000
    target.exported("absent")
    assert all(problem.isprintable() for problem in target.problems())


@pytest.mark.parametrize("flag", ["-gz=zlib", "-Wl,--hash-style=sysv"])
def test_damaged_files(flag):
    whole = Elf.open(str(subject.library(flag)))
    areas = [(0, 64), (0, 1024), (whole.header.sections_offset, 64 * len(whole.sections))]
    areas += [(section.offset, section.size) for section in map(whole.section, (".dynamic", ".debug_info"))]
    opened = 0
    for seed in range(ROUNDS * 3):
        chance, data = random.Random(seed), bytearray(whole.data)
        for offset, patch in damage(chance, areas):
            data[offset : offset + len(patch)] = patch
        try:
            elf = Elf(bytes(data[: chance.randrange(len(data)) if seed % 10 == 0 else None]), "damaged")
        except TargetError:
            continue
        use_file(elf)
        opened += 1
    assert ROUNDS < opened < ROUNDS * 3


def parsed_areas(core):
    whole = Elf.open(str(core.path))
    notes = whole.segment(PT_NOTE)
    listing = whole.data.find(b"ELIFCORE")
    areas = [(0, 64), (64, 56 * len(whole.segments)), (notes.offset, 1024), (notes.offset, notes.file_size)]
    areas += [(listing - 8, 1024)] * (listing > 0)
    for module in subject.open_core(core, core.exe).modules:
        dynamic = module.file and module.file.segment(PT_DYNAMIC)
        for address in (module.start, module.bias + dynamic.address) if dynamic else ():
            held = [load for load in whole.loads if 0 <= address - load.address < load.file_size]
            areas += [(load.offset + address - load.address, 512) for load in held]
    return areas


@pytest.mark.parametrize(
    ("make", "roots"),
    [
        (lambda: subject.crash(subject.shared_copy()), ("",)),
        (lambda: subject.crash(subject.shared_copy(), dump_filter=0x03), ("",)),
        (lambda: subject.crash(subject.shared_copy(), dump_filter=0x3F), ()),
        (lambda: subject.qemu_core("-pie"), (subject.AARCH64_ROOT, "")),
    ],
    ids=["kernel", "no headers", "no files", "qemu"],
)
def test_damaged_cores(tmp_path, make, roots):
    core = make()
    areas, addresses = parsed_areas(core), list(subject.facts(core.output).values())
    original = core.path.read_bytes()
    path = shutil.copy(core.path, tmp_path)
    opened = 0
    with open(path, "r+b") as file:
        for seed in range(ROUNDS):
            patches = list(damage(random.Random(seed), areas))
            for offset, patch in patches:
                os.pwrite(file.fileno(), patch, offset)
            try:
                source = CoreSource(path, str(core.exe) if seed % 2 and roots else None, roots)
            except TargetError:
                pass
            else:
                use_target(Target(source), addresses)
                opened += 1
            for offset, patch in patches:
                os.pwrite(file.fileno(), original[offset : offset + len(patch)], offset)
    assert ROUNDS // 3 < opened < ROUNDS
