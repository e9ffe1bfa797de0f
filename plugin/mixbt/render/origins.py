"""Tells the program's own code from that of the runtimes and the C library. In doubt, it is the program's."""

from __future__ import annotations

import re
from collections.abc import Iterable

from mixbt.model.frames import NATIVE, STUB, Site
from mixbt.process.maps import DELETED, file_name
from mixbt.runtimes import KNOWN

_C_LIBRARY = re.compile(
    r"lib(c|pthread|dl|rt|m|gcc_s|stdc\+\+|c\+\+|c\+\+abi)(-[\d.]+)?\.so[\d.]*"
    r"|(ld-linux|ld-musl|libc\.musl)[\w-]*\.so[\d.]*|ld-[\d.]+\.so|\[vdso\]|linux-vdso\.so\.1"
)
_RUNTIME = re.compile("|".join(signs.binaries for signs in KNOWN))
_LIBRARY_PATH = re.compile("|".join(signs.library_paths for signs in KNOWN if signs.library_paths))
# A program may well have libraries of these names, so they count only in a JDK's own folder.
_JDK_LIBRARY = re.compile(r"lib(java|nio|net|zip|jimage|verify|management\w*|instrument)\.so")
_JDK_FOLDER = re.compile(r"(.*/)\w+/libjvm\.so")
_JAVA_PACKAGES = ("java.", "javax.", "jdk.", "sun.", "com.sun.")
_CLASS_LIBRARIES = {
    "clr": ("System.", "Internal.", "Interop.", "Interop+"),
    "hotspot": _JAVA_PACKAGES,
    "j9": (*_JAVA_PACKAGES, "openj9.", "com.ibm.oti.", "com.ibm.jit."),
}


class Origins:
    """Says whose code a frame is. It is made from the paths of the modules that the stacks pass through."""

    def __init__(self, modules: Iterable[str | None]) -> None:
        paths = {path for path in modules if path}
        jdks = {found[1] for path in paths if (found := _JDK_FOLDER.fullmatch(path.removesuffix(DELETED)))}
        self._c_library = {path for path in paths if _C_LIBRARY.fullmatch(file_name(path))}
        self._machinery = self._c_library | {
            path
            for path in paths
            if _RUNTIME.fullmatch(file_name(path))
            or _LIBRARY_PATH.fullmatch(path)
            or (_JDK_LIBRARY.fullmatch(file_name(path)) and path[: path.rfind("/") + 1] in jdks)
        }

    def is_c_library(self, site: Site) -> bool:
        return site.runtime == NATIVE and site.module in self._c_library

    def is_machinery(self, site: Site) -> bool:
        """Whether it is a stub, or native code of a runtime or of the C library."""
        return site.kind == STUB or (site.runtime == NATIVE and site.module in self._machinery)

    def is_programs(self, site: Site) -> bool:
        """Whether it is neither machinery nor a method of a runtime's class library."""
        if site.runtime != NATIVE and _LIBRARY_PATH.fullmatch(site.file or ""):
            return False
        return not (
            self.is_machinery(site) or site.function.startswith(_CLASS_LIBRARIES.get(site.runtime, ()))
        )
