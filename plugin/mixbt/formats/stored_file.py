"""A file on this machine, or a member of a zip archive such as a `.hap`."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, NamedTuple

from mixbt.formats.elf.file import open_regular
from mixbt.model.errors import TargetError

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MAX_MEMBER_SIZE = 2 << 30


class StoredFile(NamedTuple):
    path: str
    members: tuple[str, ...] = ()
    """The member of the archive at `path`, then that of the archive inside it, and so on."""

    def __str__(self) -> str:
        return " in ".join([*reversed(self.members), self.path])

    @property
    def name(self) -> str:
        """The file's name, less any folder. Archives that were made on Windows may have backslashes."""
        if not self.members:
            return os.path.basename(self.path)
        return self.members[-1].replace("\\", "/").rpartition("/")[2]

    def member(self, name: str) -> StoredFile:
        return StoredFile(self.path, (*self.members, name))

    def sibling(self, name: str) -> StoredFile:
        """Another member of the archive that holds this one."""
        return StoredFile(self.path, (*self.members[:-1], name))

    def read(self, limit: int = MAX_MEMBER_SIZE) -> bytes | None:
        """All of its bytes. None if the archive lacks this member."""
        with open_regular(self.path) as file:
            if not self.members:
                return read_at_most(file, limit)
            from zipfile import ZipFile

            archive: IO[bytes] = file
            with reading_zip():
                for depth, name in enumerate(self.members, 1):
                    try:
                        with ZipFile(archive) as opened, open_member(opened, opened.getinfo(name)) as member:
                            data = read_at_most(
                                member, limit if depth == len(self.members) else MAX_MEMBER_SIZE
                            )
                    except KeyError:
                        return None
                    archive = io.BytesIO(data)
            return data


def open_member(archive: ZipFile, member: ZipInfo) -> IO[bytes]:
    """The member as a stream. zipfile bounds what it unpacks at a time only for the two usual methods."""
    from zipfile import ZIP_DEFLATED, ZIP_STORED

    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise TargetError("only members that are stored or packed with deflate can be read")
    return archive.open(member)


def read_at_most(stream: IO[bytes], limit: int) -> bytes:
    """The rest of a stream, or TargetError if that is over the limit."""
    whole = io.BytesIO()
    while chunk := stream.read(1 << 20):
        whole.write(chunk)
        if whole.tell() > limit:
            raise TargetError(f"it is larger than {limit >> 20} MiB")
    return whole.getvalue()


@contextmanager
def reading_zip(failure: str = "the package is damaged") -> Iterator[None]:
    """Turns into TargetError the errors of many kinds that zipfile and its codecs raise on damaged input."""
    try:
        yield
    except TargetError:
        raise
    except Exception as error:
        raise TargetError(f"{failure} ({error})") from None
