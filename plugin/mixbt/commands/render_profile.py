"""Samples as text, folded, and as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator

from mixbt.api.frames import Frame
from mixbt.api.processes import Process
from mixbt.commands.profile import HotStack, Profile
from mixbt.commands.render_brief import Brief
from mixbt.commands.render_json import json_report, place_members
from mixbt.commands.render_text import flame_line, thread_heading
from mixbt.model.gaps import Gap
from mixbt.render.colours import HEADING, painted
from mixbt.render.frames import location, title, with_short_paths

_SHOWN = 10
_NAMED_THREADS = 3


def summary(profile: Profile) -> str:
    """One line on how the samples were taken."""
    threads = "the threads on a CPU" if profile.running else "running and waiting threads"
    pause = 1000 * profile.stopped_seconds / profile.samples
    return (
        f"{_counted(profile.samples, 'sample')} of {threads} in {profile.seconds:.1f} s found "
        f"{_counted(profile.total, 'stack')}. A sample stopped them for {pause:.1f} ms on average."
    )


def stack_heading(hot: HotStack, total: int) -> str:
    named = [
        thread_heading(*thread).removeprefix("Thread ")
        for thread, _ in hot.threads.most_common(_NAMED_THREADS)
    ]
    more = f" and {len(hot.threads) - len(named)} more" if len(named) < len(hot.threads) else ""
    threads = "thread" if len(hot.threads) == 1 else "threads"
    return f"{hot.count / total:.1%} ({hot.count}), in {threads} {', '.join(named)}{more}"


def profile_text(profile: Profile, *, colour: bool) -> Iterator[str]:
    """The hottest places and stacks."""
    total, stacks = profile.total, profile.hottest()
    if not total:
        yield f"No thread was on a CPU in {_counted(profile.samples, 'sample')}."
        yield "`mixbt why` and `mixbt pid --brief` show what the threads wait for."
        return
    yield summary(profile)
    yield ""
    yield painted("Innermost places:", HEADING, enabled=colour)
    places: Counter[str] = Counter()
    for site, count in profile.places.items():
        places[title(site) + location(with_short_paths(site))] += count
    for place, count in places.most_common(_SHOWN):
        yield f"{count / total:7.1%}  {place}"
    brief = Brief([hot.stack for hot in stacks[:_SHOWN]], colour=colour)
    for hot in stacks[:_SHOWN]:
        yield ""
        yield painted(f"{stack_heading(hot, total)}:", HEADING, enabled=colour)
        yield from brief.body(hot.stack)
    if rest := stacks[_SHOWN:]:
        share = sum(hot.count for hot in rest) / total
        yield ""
        yield f"The other {share:.1%} is in {_counted(len(rest), 'stack')}; --html has them all."


def profile_folded(profile: Profile) -> Iterator[str]:
    lines: Counter[str] = Counter()
    for hot in profile.hottest():
        lines[flame_line(hot.entries) or "??"] += hot.count
    return (f"{line} {count}" for line, count in lines.items())


def profile_json(process: Process, profile: Profile) -> str:
    return json_report(
        process,
        [],
        samples=profile.samples,
        running=profile.running,
        seconds=round(profile.seconds, 6),
        stopped_seconds=round(profile.stopped_seconds, 6),
        stacks=[_json_stack(hot) for hot in profile.hottest()],
    )


def _json_stack(hot: HotStack) -> dict[str, object]:
    frames = [entry for entry in hot.entries if isinstance(entry, Frame)]
    return {
        "count": hot.count,
        "threads": [
            {"tid": tid, "name": name, "count": count} for (tid, name), count in hot.threads.most_common()
        ],
        "incomplete": "; ".join(str(entry) for entry in hot.entries if isinstance(entry, Gap)) or None,
        "frames": [json.loads(f"{{{place_members(frame.site, frame.pc)}}}") for frame in frames],
    }


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
