"""Runs the programs of test_programs/python on each CPython, and reads faulthandler's reports."""

import re

import pytest

from tests.support import dotnet, frontends, processes, programs, scratch, tools
from tests.support.subjects import Launch

SOURCES = tools.TEST_PROGRAMS / "python"
IN_CI = (12, 14)
ALL = (10, 11, 12, 13, 14)
RELEASES = [pytest.param(minor, marks=() if minor in IN_CI else pytest.mark.exhaustive) for minor in ALL]
FRONTENDS = [
    pytest.param(each, marks=pytest.mark.exhaustive if each in (frontends.GDB18, frontends.LLDB19) else ())
    for each in frontends.FRONTENDS
]
WITH_BRIDGES = 12
"""The release that has JPype and pythonnet."""
WITH_NUMPY = 13
WITH_GREENLET = (10, 11, 13)

THREAD = re.compile(r"(?m)^(?:Current thread|Thread) 0x.*\n((?:  File .*\n)+)")
FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')


def exhaustively(*choices):
    return [pytest.param(each, marks=pytest.mark.exhaustive) for each in choices]


def home(minor):
    return tools.prefix(f"python3{minor}")


def interpreter(minor):
    return (home(minor) / "bin/python3").resolve()


def library(**options):
    return programs.compile_library("python/parking.c", **options)


def launch(minor, script, *words):
    return Launch([interpreter(minor), "-B", SOURCES / script, library(), *words])


def stripped(minor, *arguments):
    """A launch of the interpreter with neither symbols nor debug info."""

    def strip(folder):
        processes.run([tools.program("strip"), "-o", folder / "python", interpreter(minor)])

    program = scratch.once("stripped-python", strip, key=minor) / "python"
    return Launch([program, *arguments], {"PYTHONHOME": home(minor), "LD_LIBRARY_PATH": home(minor) / "lib"})


def running(minor, script, *words, env=None):
    return processes.running(launch(minor, script, *words).argv, env)


def embedding(minor):
    """A C program that links libpython. It starts the interpreter only if it is given arguments."""
    folder = home(minor) / "lib"
    flags = [f"-I{home(minor)}/include/python3.{minor}", f"-L{folder}", f"-Wl,-rpath,{folder}"]
    return programs.compile_program("python/embeds.c", flags=[*flags, f"-lpython3.{minor}"])


def reported(output):
    """The (function, file name, line) of each frame that faulthandler printed, for each thread, sorted."""
    return sorted(
        [
            (name.encode().decode("unicode_escape"), path.rpartition("/")[2], int(line))
            for path, line, name in FRAME.findall(thread)
        ]
        for thread in THREAD.findall(output)
    )


def shown(stacks):
    """The same, from a front end."""
    lists = (
        [frame.brief for frame in stack.managed if frame.runtime == "python"] for stack in stacks.values()
    )
    return sorted(filter(None, lists))


def with_java(*words):
    """A running JPype program."""

    def build(folder):
        processes.run([tools.jdk(21) / "bin/javac", "-g", "-d", folder, SOURCES / "Shop.java"])

    jvm = tools.jdk(21) / "lib/server/libjvm.so"
    return running(WITH_BRIDGES, "with_java.py", jvm, scratch.once("jpype", build), *words)


def with_dotnet(*words):
    """A running pythonnet program."""

    def build(folder):
        command = dotnet.compiler_command(folder / "Books.dll", [SOURCES / "Shop.cs"], "-optimize-")
        processes.run(command, dotnet.ENVIRONMENT)

    root, folder = tools.dotnet_root(dotnet.NEWEST), scratch.once("pythonnet", build)
    return running(
        WITH_BRIDGES, "with_dotnet.py", folder, *words, env=dotnet.ENVIRONMENT | {"DOTNET_ROOT": root}
    )
