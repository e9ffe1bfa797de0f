"""The walker's short cut for ordinary frames, against a link for each frame, on random stacks."""

import random
from itertools import islice

from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.gaps import Gap, Note
from mixbt.model.runtime import Hosts, Replaces, Stuck
from mixbt.model.threads import Thread
from mixbt.walk.known_thread import KnownThread
from mixbt.walk.walker import entries, links, walk
from tests.support.small_stacks import CODE, STACK, session, to

PCS = [CODE + 1 + 16 * index for index in range(12)]


class Erratic:
    """A runtime that gives every kind of answer, and another each time that it is asked."""

    name = "erratic"

    def __init__(self, seed):
        self._seed = seed

    def cursor(self, _):
        self._chance = random.Random(self._seed)
        return self

    def step(self, frame):
        chance = self._chance
        if chance.random() < 0.03:
            raise TargetError("unreadable")
        sites = [Site(self.name, "jit", f"method{chance.random()}") for _ in range(chance.randrange(3))]
        frames = [ManagedFrame(site, frame.pc, frame.sp) for site in sites]
        rule = to(chance.choice(PCS), frame.sp + chance.choice((16, 16, 16, 16, 32, 0, -16)))
        note = Note("a remark") if chance.random() < 0.1 else None
        steps = [None, Replaces(frames, rule, note), Hosts(frames, None, note), Hosts(frames, rule, note)]
        return Stuck(frames, Note("stuck")) if chance.random() < 0.03 else chance.choice(steps)

    def next_anchor(self, _):
        return None


def spelled(walked):
    return [
        str(each) if isinstance(each, Gap) else (getattr(each, "site", None), each.pc, each.sp)
        for each in walked
    ]


def test_the_short_cut_gives_what_the_links_give():
    longest = 0
    for seed in range(500):
        chance = random.Random(seed)
        rules = {
            pc - 1: to(chance.choice([*PCS, 0]), 0)._replace(
                cfa=to(0, 0).cfa._replace(base=7, offset=chance.choice((16, 16, 16, 0, -16))),
                signal_frame=chance.random() < 0.05,
            )
            for pc in chance.sample(PCS, len(PCS) - 1)
        }
        # These rules may climb for ever, so only the top of each stack is compared.
        found = session(rules, runtimes=[Erratic(seed)] if seed % 4 else [])
        thread = Thread(1, MachineFrame(PCS[0], STACK + 0x100, {7: STACK + 0x100}), None, 0)

        expected = spelled(islice(entries(links(found, thread)), 200))

        assert spelled(islice(walk(found, KnownThread(thread, [])), 200)) == expected, seed
        longest = max(longest, len(expected))
    assert longest > 30
