"""Java programs that raise signals of every kind."""

from tests.support import album, java, processes, programs, scratch, tools
from tests.support.subjects import Launch

HAZARDS = album.FOLDER / "Hazards.java"
LENGTH_LINE = programs.line_of("values.length", HAZARDS)


def hazards(fault):
    """Hazards.java: ordinary signals, and then a fault for which no handler runs."""
    javac = [tools.jdk(17) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-g", HAZARDS, "-d"]
    classes = scratch.once("hazards", lambda folder: processes.run([*javac, folder]), key=javac)
    library = programs.compile_library("debugging/hazards.c")
    return Launch([*java.launcher(17), "-Xint", "-Xmx32m", "-cp", classes, "Hazards", library, fault])


def crowd(ending, rest_millis, *options):
    """Crowd.java, whose threads take the runtime's signals all the time."""
    javac = [tools.jdk(17) / "bin/javac", "-J-XX:TieredStopAtLevel=1", album.FOLDER / "Crowd.java", "-d"]
    classes = scratch.once("crowd", lambda folder: processes.run([*javac, folder]), key=javac)
    library = programs.compile_library("debugging/crowd.c")
    launcher = [*java.launcher(17), "-Xint", "-Xmx32m", *options]
    return Launch([*launcher, "-cp", classes, "Crowd", library, ending, rest_millis])
