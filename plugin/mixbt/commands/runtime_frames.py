"""`ark-frames`, `clr-frames` and the like: one runtime's own view of its threads."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator, Sequence

from mixbt.commands.context import Context
from mixbt.commands.render_text import thread_heading
from mixbt.commands.report import current_exception
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.runtime import Runtime
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Slot
from mixbt.render.frames import location, numbered, title
from mixbt.render.text import diagnostic, printable
from mixbt.render.values import Limits, format_value
from mixbt.walk.walker import KnownThread, own_view

_INDENT = " " * 6


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("count", metavar="N", type=_count, nargs="?", help="only the innermost N frames")
    parser.add_argument("--all-threads", action="store_true", help="every thread that the runtime knows")
    parser.add_argument("--slots", action="store_true", help="label each word of each frame")
    parser.add_argument("--roots", action="store_true", help="list each frame's GC references")


def run(context: Context, options: Namespace) -> Iterator[str]:
    if ending := context.session.target.ending():
        raise TargetError(ending)
    name = options.command.removesuffix("-frames")
    runtime = context.session.runtime(name)
    if not options.all_threads:
        tid = context.selected_tid()
        selected = next((thread for thread in runtime.threads() if thread.tid == tid), None)
        if selected is None:
            raise TargetError(f"thread {tid} is no {name} thread; try --all-threads")
        yield from _thread(runtime, selected, options, context.limits)
        return
    for index, thread in enumerate(runtime.threads()):
        if index:
            yield ""
        yield f"{thread_heading(thread.tid, thread.name)}:"
        yield from _thread(runtime, thread, options, context.limits)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError("expected a positive number")
    return int(text)


def _thread(runtime: Runtime, thread: ManagedThread, options: Namespace, limits: Limits) -> Iterator[str]:
    exception = current_exception(KnownThread(None, [(runtime, thread)]), limits)
    if exception:
        yield f"Current exception: {exception}"
    brief = limits._replace(brief=True)
    number = -1
    for number, entry in enumerate(own_view(runtime, thread)):
        if isinstance(entry, str):
            yield diagnostic(entry)
            return
        yield numbered(number, _describe(entry))
        if entry.site.uncertain:
            yield diagnostic(entry.site.uncertain)
        if options.slots:
            yield from _slots(entry.slots, "", brief)
        if options.roots:
            yield from _slots(entry.roots, "root ", brief)
        if number + 1 == options.count:
            return
    if number < 0:
        yield f"No {runtime.name} frames."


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
