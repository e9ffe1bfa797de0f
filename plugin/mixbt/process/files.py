"""Finding the files that the target names, on this machine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from mixbt.process.maps import DELETED
from mixbt.process.source import Mapping

SANDBOX = "/data/storage/el1/bundle/"
"""Where an OpenHarmony application sees its own files."""
_INSTALLED = "/data/app/el1/bundle/public"
"""Where the device's shell sees them, in a folder for each application."""
_MAX_SYMLINKS = 40  # MAXSYMLINKS in Linux's include/linux/namei.h
_MAX_PATH = 4096  # PATH_MAX in Linux's include/uapi/linux/limits.h


def resolve_under(root: str, path: str) -> str | None:
    """Follows links as if `root` were `/`, so that neither an absolute link nor `..` leads out of it."""
    resolved: list[str] = []
    pending = path.split("/")[::-1]
    links = 0
    while pending:
        part = pending.pop()
        if part == "..":
            del resolved[-1:]
        elif part not in ("", "."):
            try:
                link = os.readlink(os.path.join(root, *resolved, part))
            except OSError:
                resolved.append(part)
                continue
            links += 1
            if links > _MAX_SYMLINKS:
                return None
            if link.startswith("/"):
                resolved.clear()
            pending.extend(link.split("/")[::-1])
    return os.path.join(root, *resolved)


def under_roots(roots: Sequence[str], path: str) -> Iterator[str]:
    """Every regular file that `path` names under one of the roots."""
    if "\0" in path or len(path) > _MAX_PATH:
        return
    if os.sep != "/":
        # Windows would take the start of such a path for a drive, or for another machine.
        path = path.replace(os.sep, "/")
        if ":" in path or path.startswith("//"):
            return
    for root in roots:
        try:
            local = resolve_under(root, path) if root.strip("/") else path
        except UnicodeEncodeError:
            return
        if local is not None and os.path.isfile(local):
            yield local
        elif path.startswith(SANDBOX) and root.strip("/"):
            yield from _outside_sandbox(root, path.removeprefix(SANDBOX))


def _outside_sandbox(root: str, tail: str) -> list[str]:
    """The file in a copy of the device's own folders, if only one application there has it."""
    try:
        applications = os.listdir(resolve_under(root, _INSTALLED) or "")
    except OSError:
        return []
    paths = (resolve_under(root, f"{_INSTALLED}/{application}/{tail}") for application in applications)
    found = [path for path in paths if path is not None and os.path.isfile(path)]
    return found if len(found) == 1 else []


def process_roots(pid: int) -> tuple[str, ...]:
    """The folders under which a process's files are: its own root; and ours if we share mounts, as a chrooted
    process's paths are shown from our root.
    """
    try:
        same_mounts = os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt")
        if same_mounts and os.readlink(f"/proc/{pid}/root") == "/":
            return ("", f"/proc/{pid}/root")
    except OSError:
        same_mounts = True
    return (f"/proc/{pid}/root", "") if same_mounts else (f"/proc/{pid}/root",)


def process_directories(roots: Sequence[str]) -> list[str]:
    """A root of /proc/PID/root says that the target is a process on this machine."""
    return [os.path.dirname(root) for root in roots if re.fullmatch(r"/proc/\d+/root", root)]


def ended_process(roots: Sequence[str]) -> int | None:
    """The id of a local process whose threads have all let go of its memory, and with it of its program."""
    for directory in process_directories(roots):
        with suppress(OSError):
            if not _has_program(directory):
                tasks = os.listdir(f"{directory}/task")
                if not any(_has_program(f"{directory}/task/{tid}") for tid in tasks):
                    return int(os.path.basename(directory))
    return None


def _has_program(directory: str) -> bool:
    try:
        os.readlink(f"{directory}/exe")
    except FileNotFoundError:
        return False
    return True


def is_in_inner_namespace(roots: Sequence[str]) -> bool:
    """Whether the threads of a local process know themselves by other ids than we do."""
    for directory in process_directories(roots):
        with suppress(OSError), open(f"{directory}/status", "rb") as status:
            return re.search(rb"^NSpid:\t\d+\t", status.read(), re.MULTILINE) is not None
    return False


def own_thread_id(roots: Sequence[str], tid: int) -> int:
    """NSpid lists a thread's id in each PID namespace, its own last."""
    for directory in process_directories(roots):
        with suppress(OSError), open(f"{directory}/task/{tid}/status", "rb") as status:
            if found := re.search(rb"^NSpid:.*\t(\d+)$", status.read(), re.MULTILINE):
                return int(found[1])
    return tid


def open_files(roots: Sequence[str]) -> Iterator[str]:
    """The paths of the files that a local process has open."""
    for directory in process_directories(roots):
        with suppress(OSError):
            for number in os.listdir(f"{directory}/fd"):
                with suppress(OSError):
                    yield os.readlink(f"{directory}/fd/{number}")


def held_open(roots: Sequence[str], mapping: Mapping) -> Iterator[str]:
    """The very file that a local process has mapped, even if it is deleted. map_files needs privileges."""
    for directory in process_directories(roots):
        for link in (f"{directory}/map_files/{mapping.start:x}-{mapping.end:x}", f"{directory}/exe"):
            try:
                if os.readlink(link) == mapping.path and os.path.isfile(link):
                    yield link
            except OSError:
                continue


def local_copies(roots: Sequence[str], mapping: Mapping, will_be_checked: bool = False) -> Iterator[str]:
    """What may be the mapped file. What now has a deleted file's name is not, except under a sysroot."""
    path = mapping.path.removesuffix(DELETED)
    if path == mapping.path:
        yield from under_roots(roots, path)
    yield from held_open(roots, mapping)
    if path != mapping.path:
        sysroots = [root for root in roots if root.strip("/") and not process_directories([root])]
        yield from under_roots(roots if will_be_checked else sysroots, path)


def sysroot_remedy(path: str, wanted: str = "the target's copy") -> str:
    """The remedy at the end of a message about a file that is missing or is another build."""
    return f"put {wanted} at DIR/{path.lstrip('/')} and use DIR as the sysroot"
