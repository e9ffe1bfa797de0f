"""test_programs/debugging/Hazards.java: ordinary signals, and then a fault for which no handler runs."""

from tests.support import album, java, processes, programs, scratch, tools
from tests.support.subjects import Launch

HAZARDS = album.FOLDER / "Hazards.java"
LENGTH_LINE = programs.line_of("values.length", HAZARDS)


def hazards(fault):
    javac = [tools.jdk(17) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-g", HAZARDS, "-d"]
    classes = scratch.once("hazards", lambda folder: processes.run([*javac, folder]), key=javac)
    library = programs.compile_library("debugging/hazards.c")
    return Launch([*java.launcher(17), "-Xint", "-Xmx32m", "-cp", classes, "Hazards", library, fault])
