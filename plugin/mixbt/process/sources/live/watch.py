"""Cheap looks at a live process, for those who stop it many times a second."""

from __future__ import annotations

import os
import re
from contextlib import suppress

# Lines of /proc/PID/maps that have a name. The heap, the stack and .NET's own code are no modules.
_NAMED_MAPPING = re.compile(
    rb"^\S+ \S+ \S+ \S+ \S+ +(?!\[heap|\[stack|/memfd:doublemapper)\S.*", re.MULTILINE
)
_CODE_FILE = re.compile(rb"\S+ ..x. \S+ \S+ \S+ +(/.*)")


class ModuleWatch:
    """Tells whether a process's modules may have changed since it last looked."""

    def __init__(self, directory: str) -> None:
        self._root = os.fsencode(f"{directory}/root")
        self._maps = b""
        self._named: list[bytes] = []
        self._files: list[bytes] = []
        self._times: dict[bytes, int] = {}

    def has_changed(self, maps: bytes) -> bool:
        """Whether the modules have changed. `maps` is the text of /proc/PID/maps now."""
        before = self._named, self._times
        if maps != self._maps:
            self._maps, self._named = maps, _NAMED_MAPPING.findall(maps)
            if self._named != before[0]:
                self._files = list({found[1] for line in self._named if (found := _CODE_FILE.match(line))})
        # The maps do not show a library that was overwritten and loaded again at the same place.
        self._times = {}
        for path in self._files:
            with suppress(OSError):
                self._times[path] = os.stat(self._root + path).st_ctime_ns
        return (self._named, self._times) != before
