"""The list of one VM's unmounted virtual threads, which is read at most once in a stop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mixbt.model.errors import TargetError
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.j9.layout.constants import Part
from mixbt.runtimes.j9.services import Services

if TYPE_CHECKING:
    from mixbt.runtimes.j9.virtual.threads import Unmounted


class UnmountedThreads:
    """The readers of the heap are imported only for a VM that can have virtual threads."""

    def __init__(self, services: Services) -> None:
        self._services, self._vm, self._target = services, services.vm, services.vm.target

    def by_address(self) -> dict[int, Unmounted]:
        """The threads, by the addresses of their objects."""
        return self._listing()[0]

    def are_all_listed(self) -> bool:
        return self._listing()[1]

    @per_stop
    def _listing(self) -> tuple[dict[int, Unmounted], bool]:
        found: dict[int, Unmounted] = {}
        if "currentContinuation" not in self._vm.blob.fields("J9VMThread"):
            return found, True
        from mixbt.runtimes.j9.virtual.continuations import are_listed
        from mixbt.runtimes.j9.virtual.threads import unmounted_threads

        try:
            if not (are_listed(self._vm) and self._vm.can_read(Part.VIRTUAL_THREADS)):
                return found, False
            for each in unmounted_threads(self._services):
                found[each.thread.address] = each
        except TargetError as error:
            self._target.report(f"unmounted virtual threads are missing: {error}")
            return found, False
        return found, True
