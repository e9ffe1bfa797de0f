"""A .NET program that starts a JVM: C#, C and Java on one stack."""

import shutil

import pytest

from tests.support import dotnet, java, processes, programs, scratch, tools

OURS = ("Host.cs", "bridge.c", "Basket.java")


@pytest.fixture(scope="module")
def process():
    server = tools.jdk(21) / "lib/server"
    flags = [*java.jni_flags(), f"-L{server}", f"-Wl,-rpath,{server}", "-ljvm"]
    bridge = programs.compile_library("hotspot/bridge.c", flags=flags)

    def build(folder):
        command = dotnet.compiler_command(folder / "Host.dll", [java.SOURCES / "Host.cs"], "-optimize-")
        processes.run(command, dotnet.ENVIRONMENT)
        shutil.copy(
            dotnet.assembly("Threads").with_suffix(".runtimeconfig.json"), folder / "Host.runtimeconfig.json"
        )
        shutil.copy(bridge, folder)

    host = scratch.once("two-runtimes", build) / "Host.dll"
    argv = [tools.dotnet(dotnet.NEWEST), host, *java.OPTIONS, f"-Djava.class.path={java.classes()}"]
    with dotnet.running(dotnet.command(argv)) as started:
        yield started


def test_frames_of_both_runtimes_are_in_their_places(frontend, process):
    stack = frontend.stacks(process.subject).containing("print_receipt")

    assert [(frame.runtime, *frame.brief) for frame in stack.frames if frame.brief[1] in OURS] == [
        ("native", "print_receipt", "bridge.c", 38),
        ("clr", "Host.Checkout", "Host.cs", 23),
        ("clr", "Host.OnTotal", "Host.cs", 17),
        ("native", "report", "bridge.c", 14),
        ("hotspot", "Basket.report", "Basket.java", None),
        ("hotspot", "Basket.add", "Basket.java", 6),
        ("hotspot", "Basket.fill", "Basket.java", 10),
        ("native", "run_java", "bridge.c", 31),
        ("clr", "Host.Main", "Host.cs", 28),
    ]
    assert "coreclr_execute_assembly" in stack.functions
    assert stack.notes == []
