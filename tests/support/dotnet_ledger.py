"""Stops Ledger.cs at random, and judges its values and lines by the rules at the top of that file."""

import collections
import os
import random
import re
import time
from typing import NamedTuple

from mixbt.arch.x86_64 import instructions as x86_64
from mixbt.model.frames import ManagedFrame
from mixbt.model.values import NULL, Object, String, Unavailable
from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.target import Target
from mixbt.render.values import Limits, format_value
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, walk
from tests.support import dotnet, random_stops

SOURCE = dotnet.SOURCES / "Ledger.cs"
OPTIMISED = {"DOTNET_TieredCompilation": "0"}
MODES = {
    "optimised": OPTIMISED,
    "tiered": {},
    "unoptimised": {"DOTNET_JITMinOpts": "1"},
    "server": OPTIMISED | {"DOTNET_gcServer": "1"},
}
ROUND_FACTOR = 1009
MAX_SEARCH_STOPS = 20_000
# x86-64 instructions that end in the 32-bit constant of Mark(): mov, add and xor, imul, lea.
# Unoptimised code passes it a plain line number, so none of its instructions match.
MARKED = re.compile(
    rb"(?s)[\x40-\x4f]?(?:[\x05\x35\xb8-\xbf]|[\x69\x81](?:[\x00-\x03\xc0-\xff]|[\x40-\x7f].)|\x8d[\x80-\xbf].?)(..)\x7e\x5a"
)
# The compiler has made this method, which has no lines.
IMPLICIT = "Ledger.Account..ctor"


class Verdicts(NamedTuple):
    counts: collections.Counter
    """Of stops; of values that were "right" or withheld for some reason; of lines."""
    wrong: list[str]


def campaign(version, mode, count, steps=0):
    """With `steps`, each stop is followed by so many single steps, and only the busy thread collects."""
    verdicts = Verdicts(collections.Counter(), [])
    arguments = [] if steps else ["collect"]
    with dotnet.running(dotnet.launch("Ledger", *arguments, version=version, env=MODES[mode])) as process:
        round_at = int(re.search(r"round at (\d+)", process.output)[1])
        stops = _stepped(process.pid, count, steps) if steps else whole_process(process.pid, count)
        for session, thread in stops:
            _judge(session, thread, session.target.memory.u32(round_at), verdicts)
    return verdicts


def every_instruction(version, methods):
    """Judges the line of each instruction of these optimised methods, as if a thread had stopped there."""
    verdicts, pending = Verdicts(collections.Counter(), []), set(methods)
    with dotnet.running(dotnet.launch("Ledger", version=version, env=OPTIMISED)) as process:
        for session, thread in whole_process(process.pid, MAX_SEARCH_STOPS):
            for frame in filter(_is_ours, walk(session, thread)):
                if frame.site.function in pending:
                    pending.remove(frame.site.function)
                    _judge_instructions(session, frame.pc, verdicts)
            if not pending:
                return verdicts
    raise AssertionError(f"no stop was in {pending}")


def _judge_instructions(session, pc, verdicts):
    memory, places = session.target.memory, session.runtimes[0].places
    address, end, _ = places.at(pc, interrupted=True).code.body.function
    while address < end:
        site, code = places.at(address, interrupted=True).site, memory.read(address, x86_64.MAX_SIZE)
        _judge_line(site, code, f"{site.function}:{site.line} at {address:#x}", verdicts)
        address += x86_64.decode(code).size


def _busy_thread(session, pid):
    return next(thread for thread in known_threads(session) if thread.tid == pid)


def whole_process(pid, count):
    source = ProcessSource(pid)
    session = Session(Target(source), ())
    pauses = random.Random(0)
    for _ in range(count):
        time.sleep(pauses.uniform(0, random_stops.LONGEST_RUN))
        with source.stopped():
            session.resumed()
            yield session, _busy_thread(session, pid)


def _stepped(pid, count, steps):
    """Only stops in the program's own code are stepped from: the collector would take all the steps."""
    source = random_stops.OneThread(pid, pid)
    session = Session(Target(source), ())
    while count:
        time.sleep(random_stops.LONGEST_RUN / 10)
        with source.stopped():
            session.resumed()
            top = next(iter(walk(session, _busy_thread(session, pid))))
            if not _is_ours(top) or top.site.function.endswith("Pause"):
                continue
            count -= 1
            for _ in range(steps):
                yield session, _busy_thread(session, pid)
                if not source.step():
                    break
                session.resumed()


def _is_ours(entry):
    return isinstance(entry, ManagedFrame) and entry.site.function.startswith("Ledger.")


def _judge(session, thread, round_number, verdicts):
    verdicts.counts["stops"] += 1
    frames = [entry for entry in walk(session, thread) if _is_ours(entry)]
    for frame in frames:
        is_innermost = frame.pc == thread.native.top.pc
        where = f"{frame.site.function}:{frame.site.line} at {frame.pc:#x}, round {round_number}"
        if is_innermost:
            _judge_line(frame.site, session.target.memory.read(frame.pc, 10), where, verdicts)
        judge = _ValueJudge(round_number, frame is frames[0], where, verdicts)
        for name, value in frame.arguments():
            judge.check(name, value, is_local=False)
        for name, value in frame.local_variables():
            judge.check(name, value, is_local=True)


def _judge_line(site, code, where, verdicts):
    verdicts.counts["lines shown" if site.line else "lines withheld"] += 1
    if site.line is None and not site.uncertain and site.function != IMPLICIT:
        verdicts.wrong.append(f"{where}: no line, and no reason")
    if not site.function.endswith(".Mark") and (marked := MARKED.match(code)):
        line = int.from_bytes(marked[1], "little")
        verdicts.counts["lines judged"] += 1
        bounds = re.search(r"lines (\d+) to (\d+)", site.uncertain or "")
        if site.line not in (line, None) or (bounds and not int(bounds[1]) <= line <= int(bounds[2])):
            verdicts.wrong.append(f"{where} ({site.uncertain}): the line is {line}")


class _ValueJudge(NamedTuple):
    round_number: int
    may_be_unchanged: bool
    where: str
    verdicts: Verdicts

    def check(self, name, value, is_local, signs=(1,)):
        tag = re.fullmatch(r"[a-z]+(\d+)", name)
        if not tag and name not in ("account", "pair", "named", "wide", "changed"):
            return
        if value is None or isinstance(value, Unavailable):
            self.verdicts.counts[format_value(value, Limits())] += 1
        elif not tag and isinstance(value, Object) and value.type.name.startswith("Ledger."):
            changed = (1, -1) if self.may_be_unchanged else (-1,)
            for index, field in enumerate(value.fields()):
                self.check(*field, is_local, changed if name == "changed" and index == 0 else (1,))
        # A local is zero until it is assigned.
        elif (is_local and value in (0, NULL)) or (tag and self._is_right(value, int(tag[1]), signs)):
            self.verdicts.counts["right"] += 1
        else:
            self.verdicts.wrong.append(f"{self.where}: {name} = {format_value(value, Limits())}")

    def _is_right(self, value, tag, signs):
        number = self.round_number * ROUND_FACTOR + tag
        if isinstance(value, String):
            return format_value(value, Limits()) == f'"alice{number}"'
        return value in [sign * number for sign in signs]


def leaving_a_catch_block(version, how, stride):
    """The stack at every so many instructions, as the thread leaves the catch block of Resuming.cs."""
    subject = dotnet.launch("Resuming", how, version=version, env=OPTIMISED)
    with dotnet.running(subject) as process, open(f"/proc/{process.pid}/mem", "r+b", buffering=0) as memory:
        source = random_stops.OneThread(process.pid, process.pid)
        session = Session(Target(source), ())

        def stack():
            session.resumed()
            return list(walk(session, _busy_thread(session, process.pid)))

        def is_in_main(entry):
            return isinstance(entry, ManagedFrame) and entry.site.function == "Resuming.Main"

        for _ in range(MAX_SEARCH_STOPS):
            with source.stopped():
                if not is_in_main(stack()[0]):
                    continue
                os.pwrite(memory.fileno(), b"\1", int(re.search(r"go at (\d+)", process.output)[1]))
                for _ in range(MAX_SEARCH_STOPS):
                    yield (found := stack())
                    if [index for index, entry in enumerate(found) if is_in_main(entry)] == [0]:
                        return
                    for _ in range(stride):
                        source.step()
    raise AssertionError("the catch block was not left")
