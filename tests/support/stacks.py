"""Backtraces in the one form that tests compare, whichever front end printed them."""

import os
import re
from typing import NamedTuple

NATIVE = "native"
NOTE_PREFIX = "mixbt: "
UNNAMED = ("", "??", "???")

# A warning is about the whole target, as are the "problems" of a JSON report.
NOTE_LINE = re.compile(rf"{NOTE_PREFIX}(?!warning: )")
FRAME_LINE = re.compile(r"#(?P<number>\d+) +(?:(?P<pc>0x[0-9a-f]+) in )?(?P<call>.*)")
# Names hold spaces and parentheses too, so the arguments are known by how they begin.
CALL = re.compile(r"(?P<name>.*?) ?\((?P<arguments>|\.\.\.|[^\s()=]+=.*)\)(?: (?:at|from) (?P<place>.*))?")
MANAGED_NAME = re.compile(r"\[(?P<runtime>\w+)\] (?P<function>.*)")
STUB_NAME = re.compile(r"<(?P<runtime>\w+) stub: (?P<function>.*)>")
SOURCE_PLACE = re.compile(r"(?P<file>.*?):(?P<line>\d+)(?::\d+)?")
OFFSET_PLACE = re.compile(r"(?:(?P<file>.*)\+)?(?P<offset>[A-Za-z]+_[0-9a-f]+)")


class Frame(NamedTuple):
    """What a front end did not show is None."""

    number: int
    runtime: str = NATIVE
    function: str | None = None
    arguments: str | None = None
    file: str | None = None
    line: int | None = None
    pc: int | None = None
    # "stub" in every front end; the other kinds are shown only in JSON.
    kind: str | None = None
    module: str | None = None
    # "IL_001a" or "bci_12", in place of a line.
    offset: str | None = None

    @property
    def brief(self):
        """(function, file without its folder, line): what every front end and every runtime's trace shows."""
        return self.function, self.file and os.path.basename(self.file), self.line


class Stack(NamedTuple):
    frames: list[Frame]
    # The plugin's remarks about this stack, without their prefix.
    notes: list[str]
    name: str | None = None

    @property
    def managed(self):
        return [frame for frame in self.frames if frame.runtime != NATIVE and frame.kind != "stub"]

    @property
    def native(self):
        return [frame for frame in self.frames if frame.runtime == NATIVE]

    @property
    def functions(self):
        return [frame.function for frame in self.frames]


class Stacks(dict):
    """Each thread's Stack by its kernel thread id."""

    def __init__(self, threads, stopped_tid, text, program_output):
        super().__init__(threads)
        self.stopped_tid = stopped_tid
        self.text = text
        self.program_output = program_output

    @property
    def stopped(self):
        """The stack of the thread that crashed or was stopped."""
        return self[self.stopped_tid]

    def containing(self, function):
        """The one stack that has a frame of this function."""
        found = [stack for stack in self.values() if function in stack.functions]
        assert len(found) == 1, f"{len(found)} threads are in {function}:\n{self.text}"
        return found[0]


def make_frame(number, pc, name, arguments, place):
    """A Frame from the pieces of a printed line, as text or None."""
    frame = Frame(int(number), arguments=arguments, pc=pc and int(pc, 16))
    if stub := STUB_NAME.fullmatch(name):
        frame = frame._replace(kind="stub", **stub.groupdict())
    elif managed := MANAGED_NAME.fullmatch(name):
        frame = frame._replace(**managed.groupdict())
    elif name not in UNNAMED:
        frame = frame._replace(function=name)

    if place is None:
        return frame
    if frame.runtime == NATIVE:
        place = re.sub(r"\+0x[0-9a-f]+$", "", place)
    if source := SOURCE_PLACE.fullmatch(place):
        return frame._replace(file=source["file"], line=int(source["line"]))
    if offset := OFFSET_PLACE.fullmatch(place):
        return frame._replace(**offset.groupdict())
    return frame._replace(module=place) if frame.runtime == NATIVE else frame._replace(file=place)


def parse_frame(line):
    """The Frame of a `#N` line from GDB or from a text report; None for any other line."""
    head = FRAME_LINE.fullmatch(line)
    if head is None:
        return None
    call = CALL.fullmatch(head["call"])
    name, arguments, place = call.groups() if call else (head["call"], None, None)
    return make_frame(head["number"], head["pc"], name, arguments, place)


def parse_stack(text, name=None, parse_line=parse_frame):
    """The Stack in the output of one `bt`."""
    lines = text.split("\n")
    frames = [frame for frame in map(parse_line, lines) if frame is not None]
    notes = [line.removeprefix(NOTE_PREFIX) for line in lines if NOTE_LINE.match(line)]
    return Stack(frames, notes, name)


def split_threads(text, header):
    """Yield (the match of `header`, the text up to the next one) for each thread of a backtrace."""
    matches = list(header.finditer(text))
    ends = [match.start() for match in matches[1:]] + [len(text)]
    for match, end in zip(matches, ends, strict=False):
        yield match, text[match.end() : end]
