"""One cycle through a .NET monitor, a pthread mutex and a Java monitor."""

import re

import pytest

from tests.support import dotnet, java, planted, programs, reports, tools
from tests.support.subjects import Attach

EXHAUSTIVE = pytest.mark.exhaustive


def place(mark, file):
    return f"{file}:{programs.line_of(f'// wants the {mark}', planted.SOURCES / file)}"


@pytest.mark.parametrize(
    ("version", "jdk"),
    [(10, 21), *(pytest.param(*pair, marks=EXHAUSTIVE) for pair in ((8, 11), (9, 17), (10, 25)))],
)
def test_live_and_from_a_core(version, jdk):
    server = tools.jdk(jdk) / "lib/server"
    flags = [*java.jni_flags(), f"-L{server}", f"-Wl,-rpath,{server}", "-ljvm"]
    library = programs.compile_library("locks/ring.c", flags=flags)
    # The option only keeps apart the builds for each JDK.
    ring = dotnet.application(planted.SOURCES / "Ring.cs", library, f"-define:JDK{jdk}")
    options = (
        *java.OPTIONS,
        "-XX:CompressedClassSpaceSize=8m",
        f"-Djava.class.path={planted.java_classes()}",
    )

    with dotnet.running(dotnet.command([tools.dotnet(version), ring, *options])) as process:
        planted.wait_until(process.pid, lambda stop: [each.kind for each in stop.findings()] == ["deadlock"])
        subjects = [Attach(process.pid), dotnet.createdump(process, "full", version)]
        live, dumped = (reports.report("why", subject)["findings"] for subject in subjects)
        partial = dotnet.createdump(process, "heap", version)
    not_examined = reports.report("why", partial)["not_examined"]
    for core in (subjects[1], partial):
        core.path.unlink()

    # That kind of dump leaves out a C library's variables.
    assert any(line.endswith("the dump lacks the memory of the lock or event") for line in not_examined)
    (finding,) = live
    first, second, third = finding["threads"]
    assert dumped == live
    assert (finding["summary"], finding["certain"]) == ("Deadlock: 3 threads wait for each other.", True)
    assert [re.sub(r"0x\w+|(?<=holds) in Ring.lambda.*", "", line) for line in finding["details"]] == [
        f'{first} "holds C#" waits for the pthread mutex  <db_lock>, which {second} holds',
        f"    in lock_mutex ({place('mutex', 'ring.c')})",
        f'{second} "holds C" waits for the monitor of java.lang.Class@ (Ring.class), which {third} holds',
        f"    in Ring.audit ({place('class', 'Ring.java')})",
        f'{third} "holds Java" waits for the monitor of System.Object@, which {first} holds',
        f"    in Ring.Restock ({place('stock', 'Ring.cs')})",
    ]
