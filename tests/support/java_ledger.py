"""Random stops in test_programs/hotspot/Ledger.java, which judge lines, inlined frames and values."""

import collections
import itertools
import os
import random
import re
import struct
import time

from mixbt.model.frames import ManagedFrame
from mixbt.model.gaps import Gap
from mixbt.model.values import Array, Object, String, Unavailable
from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import entries, links
from tests.support import java, java_stops

SOURCE = (java.SOURCES / "Ledger.java").read_text(encoding="utf-8").split("\n")
SLOTS = {
    name: int(slot)
    for name, slot in re.findall(r"(\w+) = (\d)", next(row for row in SOURCE if "TURN = 0" in row))
}
MARKS = struct.Struct(f"<{len(SLOTS)}i")
LONGEST_RUN = 0.004


def right_values(turn):
    return {
        "turn": turn,
        "triple": 3 * turn,
        "half": turn / 2,
        "label": f"n{turn}",
        "account": {"number": turn, "owner": f"n{turn}"},
        "cells": [turn, -turn],
    }


def plain(value):
    """As Python data. None if any part is withheld, or if the object was never allocated."""
    if isinstance(value, String):
        return value.prefix(value.length)
    if isinstance(value, Array):
        return [value.element(index) for index in range(min(value.length, 4))]
    if isinstance(value, Object):
        fields = value.members and {name: plain(field) for name, field in value.fields()}
        return fields if fields and None not in fields.values() else None
    return None if isinstance(value, Unavailable) else value


class Verdicts:
    """Counts of what was judged, and a description of each stop that showed something wrong."""

    def __init__(self):
        self.counts = collections.Counter()
        self.wrong = []

    def judge(self, stack, marks):
        frames = managed(stack)
        ours = [frame for frame in frames if re.fullmatch(r"Ledger\.\w+", frame.site.function)]
        notes = [str(each) for each in stack if isinstance(each, Gap)]
        faults = [*self._judge_methods(ours, marks, notes)]
        for frame in ours:
            faults += [*self._judge_line(frame.site, marks), *self._judge_values(frame, marks["TURN"])]
        self.counts.update(
            {
                "stops": 1,
                "partial stacks": bool(notes),
                "stops with a place withheld": any(frame.site.uncertain for frame in frames),
            }
        )
        if faults:
            shown = [f"{frame.site.kind} {frame.site.function} {frame.site.line}" for frame in frames]
            self.wrong.append("\n  ".join([*faults, str(marks), *shown, *notes]))

    def _judge_methods(self, frames, marks, notes):
        names = [_name(frame.site) for frame in frames]
        for callee, caller in itertools.pairwise(frames):
            line = caller.site.line
            if not caller.site.uncertain and not (line and f"{_name(callee.site)}(" in SOURCE[line - 1]):
                yield f"line {line} does not call {callee.site.function}"
        running = {name for name, step in marks.items() if step and name != "TURN"} | {"MAIN"}
        missing = running - {name.upper() for name in names}
        if missing and not notes and not any(frame.site.uncertain for frame in frames):
            yield f"{missing} is left out with no note"

    def _judge_line(self, site, marks):
        self.counts["inlined frames"] += site.kind == "inlined"
        if site.line is None:
            if not site.uncertain:
                yield f"{site.function} has no line and no note"
        elif step := re.search(r"mark\(([A-Z]+), ([1-9])\)", SOURCE[site.line - 2]):
            self.counts["lines"] += 1
            if marks[step[1]] != int(step[2]) or step[1] != _name(site).upper():
                yield f"{site.function} is not at line {site.line}"

    def _judge_values(self, frame, turn):
        right = right_values(turn)
        for name, value in (*frame.arguments(), *frame.local_variables()):
            if name not in right:
                continue
            found = plain(value)
            self.counts["values"] += 1
            if found is None:
                self.counts["values withheld"] += 1
                self.counts[value.reason if isinstance(value, Unavailable) else "optimized out"] += 1
            elif found != right[name]:
                yield f"{name} in {frame.site.function} is not {found!r}"


def _name(site):
    return site.function.partition(".")[2]


def managed(stack):
    return [each for each in stack if isinstance(each, ManagedFrame)]


def stops(pid, tids, count, seed=0):
    """The stacks of some threads, by id, at random moments.

    All threads are stopped, so the collector's are caught at any point of their work too.
    """
    source, pauses = ProcessSource(pid), random.Random(seed)
    session = Session(Target(source), ())
    for _ in range(count):
        time.sleep(pauses.uniform(0, LONGEST_RUN))
        with source.stopped():
            session.resumed()
            yield {tid: list(entries(links(session, source.thread(tid)))) for tid in tids}


def campaign(vm, mode, count, options=()):
    warm_up, mode_options = java_stops.busy_arguments(vm, mode)
    options = [*(option.replace("Busy::", "Ledger::") for option in mode_options), *options]
    verdicts = Verdicts()
    with java.running(vm, "Ledger", warm_up // 4, options=options) as process:
        tid, address = map(int, process.wait_for_line("ready").split()[1:])
        with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
            for stacks in stops(process.pid, [tid], count):
                marks = MARKS.unpack(os.pread(memory.fileno(), MARKS.size, address))
                verdicts.judge(stacks[tid], dict(zip(SLOTS, marks, strict=True)))
    return verdicts
