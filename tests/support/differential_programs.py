"""test_programs/differential/: the same C code under Java, C# and Python, and alone."""

import functools

from tests.support import dotnet, java, processes, programs, python, scratch, tools
from tests.support.subjects import Launch

FOLDER = tools.TEST_PROGRAMS / "differential"
WORK = FOLDER / "work.c"
HOSTS = ("jni", "pinvoke", "plain")
# What a user with no plugin passes by hand.
OWN_SIGNALS = {"jni": ("SIGSEGV", "SIGILL"), "pinvoke": ("SIGSEGV", "SIG34"), "plain": (), "ctypes": ()}


def launch(host):
    if host == "plain":
        return Launch([programs.compile_program(FOLDER / "plain.c", WORK)])
    if host == "ctypes":
        return Launch([python.interpreter(12), "-S", FOLDER / "rounds.py", programs.compile_library(WORK)])
    if host == "jni":
        javac = [tools.jdk(17) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-g", FOLDER / "Rounds.java", "-d"]
        classes = scratch.once("rounds", lambda folder: processes.run([*javac, folder]), key=javac)
        library = programs.compile_library(WORK, FOLDER / "jni.c", flags=java.jni_flags())
        options = ("-Xint", "-Xmx32m", "-XX:+UseSerialGC", "-XX:-UsePerfData")
        return Launch([*java.launcher(17), *options, "-cp", classes, "Rounds", library])
    assembly = dotnet.application(FOLDER / "Rounds.cs", programs.compile_library(WORK), "-optimize-")
    return Launch([tools.dotnet(dotnet.NEWEST), assembly], dotnet.ENVIRONMENT)


@functools.cache
def undebugged(host):
    """The exit status and the output of the program when it runs by itself."""
    subject = launch(host)
    return processes.run(subject.argv, subject.env, check=False)
