"""Source files of the JVM's languages: their packages, and the archives that hold them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from mixbt.model.frames import Site
from mixbt.process.arguments import start_strings
from mixbt.process.files import open_files
from mixbt.process.target import Target

_SUFFIXES = (".java", ".kt", ".groovy")
# One that is never closed ends with its line. Otherwise each quote in it would begin another search.
_STRING = r'"(?:[^"\\\n]|\\.)*"?'
_NAME = r"(?:`[^`\n]+`|[\w$]+)"
_VM_IN_JDK = r"(?:(.*)/jre/lib/[^/]+|(.*/lib))/[^/]+/libjvm\.so"
"""Captures the folder of `src.zip`: the JDK's own up to Java 8, and its `lib` since."""
_HEAD_SIZE = 1 << 16


def package_of(site: Site) -> str | None:
    """The package of the site's class, if its language is one whose files each declare one."""
    path = site.source_path
    if not path or not path.endswith(_SUFFIXES) or os.path.isabs(path):
        return None
    return path.rpartition("/")[0].replace("/", ".")


def declared_package(text: bytes) -> str:
    """The package that a file declares; empty for the unnamed one."""
    head = text[:_HEAD_SIZE].decode(errors="replace")
    code = re.sub(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", " ", head, flags=re.DOTALL)
    found = re.search(rf"(?<![\w$.`])package\s+({_NAME}(?:\s*\.\s*{_NAME})*)", code)
    return re.sub(r"[\s`]", "", found[1]) if found else ""


def archives_of(target: Target) -> list[str]:
    """The paths on this machine of the JDK's `src.zip`, and of each `-sources.jar` beside a jar in use."""
    wanted = [*_jdk_archives(target), *(jar.removesuffix(".jar") + "-sources.jar" for jar in _jars(target))]
    found = (target.find_file(path) for path in dict.fromkeys(wanted))
    return list(dict.fromkeys(path for path in found if path))


def _jdk_archives(target: Target) -> Iterator[str]:
    """Nothing if the VM's file is missing or has been replaced, as the sources then have been too."""
    for module in target.modules:
        found = re.fullmatch(_VM_IN_JDK, module.path)
        if found and module.file:
            yield f"{found[1] or found[2]}/src.zip"


def _jars(target: Target) -> Iterator[str]:
    """The jars that the process has open or mapped, and those that its arguments or CLASSPATH name."""
    paths = [*open_files(target.source.roots), *(mapping.path for mapping in target.mappings)]
    strings = start_strings(target)
    folder = next((each.removeprefix("PWD=") for each in strings if each.startswith("PWD=/")), "/")
    for string in strings:
        if ".jar" in string or string.endswith("*") or "*:" in string:
            paths += [os.path.join(folder, entry) for entry in re.split("[:=]", string)]
    for path in paths:
        if path.endswith(".jar"):
            yield path
        elif path.endswith("/*"):
            yield from _jars_in(target, path.removesuffix("*"))


def _jars_in(target: Target, folder: str) -> Iterator[str]:
    for root in target.source.roots:
        with suppress(OSError):
            yield from (folder + name for name in sorted(os.listdir(root + folder)) if name.endswith(".jar"))
