"""test_programs/debugging/: a small Java and C program for using a debugger's own commands."""

from tests.support import java, processes, programs, scratch, tools
from tests.support.subjects import Launch

FOLDER = tools.TEST_PROGRAMS / "debugging"
SOURCE = FOLDER / "Album.java"


def launch(*options, null_checks=0, vm=17):
    """It catches so many null dereferences, counts in C, and crashes in C under two callbacks."""
    javac = [tools.jdk(17) / "bin/javac", "-encoding", "UTF-8", "-g", SOURCE, "-d"]
    classes = scratch.once("album", lambda folder: processes.run([*javac, folder]), key=javac)
    library = programs.compile_library("debugging/album.c", flags=java.jni_flags())
    return Launch([*java.launcher(vm), "-Xmx32m", *options, "-cp", classes, "Album", library, null_checks])


def line_of(text, file=SOURCE):
    return programs.line_of(text, file)


AT_THE_CRASH = [
    ("Album.crash", "Album.java", None),
    ("Album.décode", "Album.java", line_of("= crash(rows)")),
    ("Album.turn", "Album.java", line_of('décode("cat.png"')),
    ("Album.turn", "Album.java", line_of("turn(page - 1)")),
    ("Album.visit", "Album.java", None),
    ("Album.main", "Album.java", line_of("visit(2)")),
]
"""The managed frames, as Frame.brief gives them."""
COUNTING = [("Album.count", "Album.java", None), ("Album.main", "Album.java", line_of('"counts"'))]
"""The same while it counts in C."""
