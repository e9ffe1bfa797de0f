"""Starts the program that the tests and the benchmark of sampling share."""

from tests.support import java, processes, programs, scratch, tools


def split(*words):
    """Runs test_programs/sampling/Split.java for a `with` block."""
    library = programs.compile_library("sampling/split.c", flags=java.jni_flags())
    javac = [tools.jdk(17) / "bin/javac", "-g", "-d", ".", tools.TEST_PROGRAMS / "sampling/Split.java"]
    classes = scratch.once("classes", lambda folder: processes.run(javac, cwd=folder), key=javac)
    paths = (f"-Djava.library.path={library.parent}", "-cp", classes)
    return processes.running([*java.launcher(17), *java.OPTIONS, *paths, "Split", *words])


def send(process, line):
    process.popen.stdin.write(f"{line}\n".encode())
    process.popen.stdin.flush()
