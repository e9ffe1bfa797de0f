"""`ark-frames`, `clr-frames` and the like: one runtime's own view of its threads."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from mixbt.api.threads import Thread
from mixbt.commands.context import Context, process_of
from mixbt.commands.render_text import thread_heading
from mixbt.commands.report import current_exception
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.gaps import Gap
from mixbt.model.values import Slot
from mixbt.render.frames import location, numbered, title
from mixbt.render.text import diagnostic, printable
from mixbt.render.values import Limits, format_value

_INDENT = " " * 6


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("count", metavar="N", type=_count, nargs="?", help="only the innermost N frames")
    parser.add_argument("--all-threads", action="store_true", help="every thread that the runtime knows")
    parser.add_argument("--slots", action="store_true", help="label each word of each frame")
    parser.add_argument("--roots", action="store_true", help="list each frame's GC references")


def run(context: Context, options: Namespace) -> Iterator[str]:
    name = options.command.removesuffix("-frames")
    threads = process_of(context).runtime_threads(name)
    if not options.all_threads:
        tid = context.selected_tid()
        selected = next((thread for thread in threads if thread.tid == tid), None)
        if selected is None:
            raise TargetError(f"thread {tid} is no {name} thread; try --all-threads")
        yield from _thread(name, selected, options, context.limits)
        return
    for index, thread in enumerate(threads):
        if index:
            yield ""
        yield f"{thread_heading(thread.tid, thread.name)}:"
        yield from _thread(name, thread, options, context.limits)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError("expected a positive number")
    return int(text)


def _thread(runtime: str, thread: Thread, options: Namespace, limits: Limits) -> Iterator[str]:
    exception = current_exception(thread, limits)
    if exception:
        yield f"Current exception: {exception}"
    brief = limits._replace(brief=True)
    number = -1
    so_far: list[ManagedFrame] = []
    for number, entry in enumerate(thread.runtime_stack()):
        frame = None if isinstance(entry, Gap) else entry.managed
        if frame is None:
            yield diagnostic(str(entry))
            return
        yield numbered(number, _describe(frame))
        if frame.site.uncertain:
            yield diagnostic(frame.site.uncertain)
        if options.slots:
            yield from _slots(frame.slots, "", brief)
        if options.roots:
            yield from _slots(frame.roots, "root ", brief)
            so_far.append(frame)
            yield from _slots(partial(thread.jni_locals, so_far), "root ", brief)
        if number + 1 == options.count:
            return
    if number < 0:
        yield f"No {runtime} frames."


def _describe(frame: ManagedFrame) -> str:
    site = frame.site
    registers = (("fp", frame.fp), ("sp", frame.sp), ("pc", frame.pc))
    words = [printable(site.kind), *(f"{name}={value:#x}" for name, value in registers if value is not None)]
    if site.function and site.function != site.kind:
        words.append(printable(site.function) if site.internal else title(site))
    return " ".join(words) + location(site)


def _slots(read: Callable[[], Sequence[Slot]], prefix: str, limits: Limits) -> Iterator[str]:
    try:
        slots = read()
    except TargetError as error:
        yield _INDENT + diagnostic(str(error))
        return
    for place, word, label, value in slots:
        where = place if isinstance(place, str) else f"{place:#x}"
        content = "?" if word is None else f"{word:#018x}"
        meaning = "" if value is None else f" = {format_value(value, limits)}"
        yield f"{_INDENT}{prefix}{where}: {content} {printable(label)}{meaning}"
