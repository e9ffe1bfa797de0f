"""Finds the debuggers, runtimes and compilers that scripts/install_tools.py installs."""

import os
import shutil
from pathlib import Path

import pytest

from scripts.prefixes import FINISHED_MARK, tools_directory

CHECKOUT = Path(__file__).resolve().parents[2]
TEST_PROGRAMS = CHECKOUT / "test_programs"
DEBIAN_JVMS = Path("/usr/lib/jvm")

DOTNET_VERSIONS = (8, 9, 10)
JDK_VERSIONS = (8, 11, 17, 21, 25)
# Only the exhaustive tests run these.
UNSTABLE_JDK_VERSIONS = (26, 27)


def unavailable(reason):
    """Skip the test, except in CI, where everything must be there."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def _missing(name):
    unavailable(f"{name} is not installed: run `make tools`")


def program(name):
    """A program on PATH, such as gcc, eu-stack or gdb-multiarch."""
    return Path(shutil.which(name) or _missing(name))


def prefix(name):
    """The folder of a tool that came from conda-forge."""
    folder = tools_directory() / name
    return folder if (folder / FINISHED_MARK).exists() else _missing(name)


def gdb(version=None):
    """The system's GDB, or the given major version."""
    return prefix(f"gdb{version}") / "bin/gdb" if version else program("gdb")


def lldb(version, name="lldb"):
    """LLDB of a major version, or its lldb-dap or lldb-server."""
    return Path(shutil.which(f"{name}-{version}") or prefix(f"lldb{version}") / "bin" / name)


def with_own_python(argv):
    """A debugger's command line, changed so that it finds its own Python library.

    LLDB takes the library of the first `python3` on PATH, which may be another build of its version.
    """
    return ["env", f"PATH={Path(argv[0]).parent}:{os.environ['PATH']}", *argv]


def llvm(name):
    """clang, llc, llvm-readobj and the like, from the system's default release."""
    return program(name)


def dotnet_root(version):
    """The folder that holds `dotnet` and shared/. Only version 10 has sdk/."""
    return prefix(f"dotnet{version}") / "lib/dotnet"


def dotnet(version):
    return dotnet_root(version) / "dotnet"


def dotnet_runtime(version):
    """The folder that holds libcoreclr.so, createdump and the class library."""
    (library,) = prefix(f"dotnet{version}").glob("*/**/libcoreclr.so")
    return library.parent


def jdk(version):
    """JAVA_HOME of a JDK: Debian's for 17 where there is one, otherwise conda-forge's."""
    if version in UNSTABLE_JDK_VERSIONS:
        return (
            next(prefix(f"jdk{version}").glob("usr/lib/jvm/java-*-openjdk-*/bin/java")).parents[1].resolve()
        )
    if version == 17 and (javac := next(DEBIAN_JVMS.glob("java-17-openjdk-*/bin/javac"), None)):
        return javac.parents[1]
    return (prefix(f"jdk{version}") / "bin/javac").resolve().parents[1]


def zero_jdk():
    """JAVA_HOME of the Debian JDK whose `java -zero` runs the Zero VM."""
    library = next(DEBIAN_JVMS.glob("java-*-openjdk-*/lib/zero/libjvm.so"), None) or _missing("The Zero VM")
    return library.parents[2].resolve()
