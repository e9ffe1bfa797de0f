"""A zip file of sources: a JDK's `src.zip`, or a `-sources.jar`."""

from __future__ import annotations

from zipfile import ZipFile, ZipInfo

from mixbt.formats.stored_file import open_member, reading_zip


class SourceArchive:
    def __init__(self, path: str) -> None:
        self._failure = f"cannot read {path}"
        with reading_zip(self._failure):
            self._zip = ZipFile(path)
        self._by_file_name: dict[str, list[ZipInfo]] = {}
        for member in self._zip.infolist():
            self._by_file_name.setdefault(member.filename.rpartition("/")[2], []).append(member)

    def read_all(self, path: str, limit: int) -> list[tuple[str, bytes]]:
        """The name and first `limit` bytes of each member that may be the file.

        It may lie under a module's folder, and a Kotlin file need not lie in its package's.
        """
        name = path.rpartition("/")[2]
        members = self._by_file_name.get(name, [])
        in_place = [each for each in members if f"/{each.filename}".endswith(f"/{path}")]
        if in_place or name.endswith(".java"):
            members = in_place
        found = []
        with reading_zip(self._failure):
            for member in members:
                with open_member(self._zip, member) as file:
                    found.append((member.filename, file.read(limit)))
                limit -= len(found[-1][1])
        return found
