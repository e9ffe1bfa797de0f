"""Starts the programs for the tests of sampling and of the page, and for the benchmark of sampling."""

from tests.support import java, processes, programs, scratch, tools


def java_program(source, *words, options=()):
    """Compiles one file under test_programs/, and runs it for a `with` block."""
    source = tools.TEST_PROGRAMS / source
    javac = [tools.jdk(17) / "bin/javac", "-g", "-d", ".", source]
    classes = scratch.once("classes", lambda folder: processes.run(javac, cwd=folder), key=javac)
    return processes.running(
        [*java.launcher(17), *java.OPTIONS, *options, "-cp", classes, source.stem, *words]
    )


def split(*words):
    library = programs.compile_library("sampling/split.c", flags=java.jni_flags())
    return java_program("sampling/Split.java", *words, options=[f"-Djava.library.path={library.parent}"])


def send(process, line):
    process.popen.stdin.write(f"{line}\n".encode())
    process.popen.stdin.flush()
