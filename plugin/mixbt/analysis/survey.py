"""Findings, and the search for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from mixbt.model.errors import TargetError

if TYPE_CHECKING:
    from mixbt.api.processes import Process
    from mixbt.api.threads import Thread

SOURCES = (
    "crashes",
    "waits",
    "tasks",
)
"""The modules of this package that look for findings. Each defines `find(survey)`, which yields them."""
KINDS = ("stack-overflow", "crash", "exception", "deadlock", "stall", "starvation", "contention")
"""Every kind of finding, worst first."""


class Finding(NamedTuple):
    """One thing that memory shows to be wrong. It stays readable after the target has run on."""

    kind: str
    summary: str
    """One sentence, which heads the finding: "Deadlock: 2 threads wait for each other."."""
    threads: list[int | None]
    """The kernel ids of the threads that it is about. An unmounted virtual thread has None."""
    details: Sequence[str] = ()
    """The lines under the summary."""
    shown: Sequence[Thread] = ()
    """The threads whose stacks `mixbt why` prints, taken from the survey's."""
    fields: Mapping[str, object] = MappingProxyType({})
    """What this kind adds to the JSON report."""

    def __reduce__(self) -> tuple[object, ...]:
        """A pickled finding leaves out `shown`, since threads cannot be pickled."""
        return Finding, tuple(self._replace(shown=(), fields=dict(self.fields)))


class Survey:
    """One search of a stopped target, which all sources of findings share."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.threads = process.threads()
        self.findings: list[Finding] = []
        self.looked_for: list[str] = []
        """What the sources have looked for, each as a noun phrase."""
        self.not_examined: list[str] = []
        """What they could not look at, each with the reason."""
        self.remarks: list[str] = []
        """Lines on what may explain a hang, though memory cannot show it to be wrong."""

    def run(self) -> None:
        if signal := self.process.stopping_signal():
            self.remarks.append(f"The process has been stopped by {signal}. `kill -CONT` lets it run on.")
        if self.process.is_collecting():
            self.remarks.append(
                "A collection is moving objects, which may hide a deadlock. Look again after it."
            )
        for name in SOURCES:
            try:
                for finding in import_module(f"mixbt.analysis.{name}").find(self):
                    self.findings.append(finding)
            except TargetError as error:
                self.not_examined.append(f"some {name}: {error}")
        self.findings.sort(key=lambda finding: KINDS.index(finding.kind))
        self.process.check_alive()
