"""`nameCache.json`, in which the obfuscator of a release build lists the names that it has replaced."""

from __future__ import annotations

import re

from mixbt.formats.ark.source_map import MAX_SIZE, json_object
from mixbt.formats.stored_file import StoredFile

# A function's key is `scope#name:first line:last line`. Bytecode obfuscation leaves both lines at 0.
_FUNCTION = re.compile(r"([^#]+):([0-9]{1,9}):([0-9]{1,9})")
_TABLES = ("MemberMethodCache", "IdentifierCache")


class NameCache:
    def __init__(self, data: bytes) -> None:
        self._files = json_object(data)

    def original(self, source_file: str, name: str, line: int | None) -> str | None:
        """What the function at this line of a source file was called. None unless only one name fits."""
        tables = self._files.get(source_file)
        if not isinstance(tables, dict):
            return None
        found = set()
        for table in (tables[each] for each in _TABLES if isinstance(tables.get(each), dict)):
            for key in (key for key, short_name in table.items() if short_name == name):
                function = _FUNCTION.fullmatch(key.rpartition("#")[2])
                if function is None:
                    continue
                first, last = int(function[2]), int(function[3])
                if line is None or not last or first <= line <= last:
                    found.add(function[1])
        return found.pop() if len(found) == 1 else None


def read_name_cache(file: StoredFile) -> NameCache:
    return NameCache(file.read(MAX_SIZE) or b"")
