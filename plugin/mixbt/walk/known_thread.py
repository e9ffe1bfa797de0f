"""One thread, as the kernel and the runtimes together know it."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.model.runtime import Runtime
from mixbt.model.threads import ManagedThread, Thread


class KnownThread(NamedTuple):
    """A thread that the kernel knows, or some runtimes, or both."""

    native: Thread | None
    managed: list[tuple[Runtime, ManagedThread]]

    @property
    def tid(self) -> int | None:
        return self.native.tid if self.native else self.managed[0][1].tid

    @property
    def name(self) -> str | None:
        names = [thread.name for _, thread in self.managed]
        return next(filter(None, names), self.native.name if self.native else None)
