"""Reads a real core again and again, each time with some of the words that the reading depends on changed."""

import contextlib
import random
from itertools import islice

from mixbt.commands.render_values import Limits, format_value
from mixbt.model.arch import WORD, WORD_MASK
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.target.core import CoreSource
from mixbt.target.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, own_view, walk

FRAMES_INSPECTED = 8


class DamagedCore(CoreSource):
    # Small reads, so that those recorded are of the very words that were wanted.
    block_size = 16

    def __init__(self, path):
        super().__init__(path)
        self.patches, self.touched = {}, set()

    def read(self, address, size):
        data = bytearray(super().read(address, size))
        start = address + -address % WORD
        self.touched.update(range(start, address + min(size, 256) - WORD + 1, WORD))
        for at, word in self.patches.items():
            if address <= at <= address + size - WORD:
                data[at - address : at - address + WORD] = word.to_bytes(WORD, "little")
        return bytes(data)


def read_everything(session, names):
    """The number of managed frames in the named threads, and whether anything was said to be missing."""
    count, complained = 0, False
    for thread in known_threads(session):
        if thread.name not in names:
            continue
        entries = list(walk(session, thread))
        frames = [entry for entry in entries if isinstance(entry, ManagedFrame)]
        count += len(frames)
        complained |= any(isinstance(entry, str) for entry in entries)
        for runtime, managed in thread.managed:
            list(own_view(runtime, managed))
        for frame in islice(frames, FRAMES_INSPECTED):
            for read in (frame.arguments, frame.local_variables, frame.slots, frame.roots):
                with contextlib.suppress(TargetError):
                    for each in read():
                        format_value(each.value, Limits(elements=20))
    return count, complained


def _damaged_word(generator, address, word, addresses):
    return WORD_MASK & generator.choice(
        (
            0,
            -1,
            address,
            generator.choice(addresses),
            generator.getrandbits(64),
            word ^ 1 << generator.randrange(64),
            word ^ generator.getrandbits(16) << 16 * generator.randrange(4),
            word + WORD * generator.randint(-4, 4),
        )
    )


def rounds(core, names, count, seed, *, attach_again=False):
    """Yields what `read_everything` gives for the intact core, then for each damaged one."""
    source = DamagedCore(str(core.path))
    session = Session(Target(source), ())
    read_everything(session, names)
    if not attach_again:
        source.touched.clear()
    session.resumed()
    yield read_everything(session, names)
    generator, addresses = random.Random(seed), sorted(source.touched)
    for _ in range(count):
        source.patches = {}
        chosen = generator.sample(addresses, generator.choice((1, 4, 16, 64)))
        words = {at: int.from_bytes(source.read(at, WORD), "little") for at in chosen}
        source.patches = {at: _damaged_word(generator, at, word, addresses) for at, word in words.items()}
        if attach_again:
            session = Session(Target(source), ())
        session.resumed()
        yield read_everything(session, names)
