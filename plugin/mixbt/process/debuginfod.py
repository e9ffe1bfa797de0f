"""The cache that debuginfod's clients share, and downloads into it (elfutils: debuginfod-client-config.7)."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import IO

from mixbt.formats.elf.file import Elf
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped

DEBUG_INFO, EXECUTABLE = "debuginfo", "executable"
MAX_DOWNLOAD_SIZE = 16 << 30
_DEFAULT_TIMEOUT = 90
_NOT_FOUND = 404
_CHUNK_SIZE = 1 << 16


class Debuginfod:
    def __init__(self, report: Callable[[str], None], *, download: bool) -> None:
        self._report = report
        self._servers = os.environ.get("DEBUGINFOD_URLS", "").split() if download else []
        self._asked: set[str] = set()
        if download and not self._servers:
            report("nothing is downloaded, since DEBUGINFOD_URLS names no server")

    def cached(self, build_id: bytes) -> list[str]:
        """The cache's files for a build. An empty one only records that no server had it."""
        paths = (_cache_path(build_id, kind) for kind in (DEBUG_INFO, EXECUTABLE))
        return [path for path in paths if os.path.isfile(path) and os.path.getsize(path)]

    def download(self, build_id: bytes, kind: str, name: str) -> str | None:
        """The path of a file that has just been fetched. A server that cannot be reached is asked no more."""
        path = _cache_path(build_id, kind)
        if not self._servers or path in self._asked:
            return None
        self._asked.add(path)
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import urlopen

        timeout = _number_in("DEBUGINFOD_TIMEOUT") or _DEFAULT_TIMEOUT
        for server in list(self._servers):
            base = (server if "://" in server else f"http://{server}").rstrip("/")
            # A URL may hold a password, and reports get passed on.
            failure = f"cannot download the {kind} of {name} from {base.rpartition('@')[2]}"
            try:
                with urlopen(f"{base}/buildid/{build_id.hex()}/{kind}", timeout=timeout) as reply:
                    _save(reply, int(reply.headers.get("Content-Length") or 0), path, build_id, name)
                return path
            except HTTPError as error:
                if error.code != _NOT_FOUND:
                    self._report(f"{failure}: {error}")
            except TargetError as error:
                self._report(f"{failure}: {error}")
            except (OSError, ValueError, HTTPException) as error:
                self._report(f"{failure}: {getattr(error, 'reason', error)}")
                self._servers.remove(server)
        return None


def _cache_path(build_id: bytes, kind: str) -> str:
    folder = os.environ.get("DEBUGINFOD_CACHE_PATH")
    if not folder:
        folder = os.path.expanduser("~/.debuginfod_client_cache")
        if not os.path.exists(folder):
            caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
            folder = os.path.join(caches, "debuginfod_client")
    return os.path.join(folder, build_id.hex(), kind)


def _number_in(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def _save(reply: IO[bytes], size: int, path: str, build_id: bytes, name: str) -> None:
    """Saves a download in the cache.

    Only a whole file of the right build gets its name in the cache. `size` is 0 if it is not known.
    """
    from tempfile import TemporaryDirectory

    from tqdm import tqdm

    limit = _number_in("DEBUGINFOD_MAXSIZE") or MAX_DOWNLOAD_SIZE
    folder = os.path.dirname(path)
    os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        partial = os.path.join(scratch, "download")
        # With `disable=None`, the bar shows only on a terminal.
        bar = tqdm(
            desc=ascii(name)[1:-1], total=size or None, unit="B", unit_scale=True, leave=False, disable=None
        )
        with bar, open(partial, "wb") as file:
            while max(size, file.tell()) <= limit and (chunk := reply.read(_CHUNK_SIZE)):
                bar.update(file.write(chunk))
            received = file.tell()
        if max(size, received) > limit:
            raise TargetError(f"it is larger than {limit:,} bytes")
        if received < size:
            raise TargetError("the download was cut short")
        if _build_id_of(partial) != build_id:
            raise TargetError("the server's file is not of that build")
        os.replace(partial, path)


def _build_id_of(path: str) -> bytes | None:
    try:
        return Elf.open(path).build_id
    except TargetError as error:
        dropped(error)
        return None
