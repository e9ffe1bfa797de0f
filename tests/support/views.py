"""Builds and starts the programs of test_programs/views, which print each object that they hold."""

from tests.support import dotnet, java, processes, programs, scratch, tools

SOURCES = tools.TEST_PROGRAMS / "views"


def _library():
    return programs.compile_library("views/handles.c", flags=[*java.jni_flags(), "-g", "-O0"])


def running_dotnet(version):
    program = dotnet.application(SOURCES / "Views.cs", _library(), "-optimize-")
    return dotnet.running(dotnet.command([tools.dotnet(version), program]))


def running_java(vm, *options):
    javac = [tools.jdk(17) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]
    argv = [*javac, "-source", 8, "-target", 8, "-g", "-d", ".", SOURCES / "Views.java"]
    classes = scratch.once("classes", lambda folder: processes.run(argv, cwd=folder), key=argv)
    options = (*java.OPTIONS, "-Xmx256m", *options, "-cp", classes)
    return processes.running([*java.launcher(vm), *options, "shop.Views", _library()])


def printed(output):
    """What the program itself said of each object, by its key in the static map `all`."""
    return dict(row.split("\t")[1:] for row in output.splitlines() if row.startswith("view\t"))
