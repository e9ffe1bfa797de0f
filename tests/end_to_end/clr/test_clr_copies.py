""".NET code beside the one runtime that is read: a second CoreCLR, or a NativeAOT library."""

import pytest

from tests.support import cores, dotnet, programs, tools
from tests.support.dotnet_checks import expected, shown
from tests.support.frontends import CLI, GDB
from tests.support.subjects import Launch


def with_two_runtimes(how, first=8, second=10):
    host = programs.compile_program("clr/two_hosts.c", flags=["-rdynamic"])
    folders = map(tools.dotnet_runtime, (first, second))
    return cores.kernel_core(dotnet.command([host, how, *folders, dotnet.assembly("Crashes"), "null call"]))


@pytest.mark.parametrize(("how", "first", "second"), [("load", 8, 10), ("start", 8, 10), ("start", 10, 9)])
def test_the_runtime_of_the_crashed_thread_is_read(how, first, second):
    core = with_two_runtimes(how, first, second)

    found = CLI.stacks(core)

    assert shown(found.stopped) == expected(dotnet.traces(core.output)["crash"])
    assert f"a second .NET runtime is loaded, {tools.dotnet_runtime(second)}/libcoreclr.so" in found.text
    assert "damaged" not in found.text


@pytest.mark.parametrize("reader", [CLI, GDB])
def test_frames_of_the_other_runtime_are_called_that(reader):
    core = with_two_runtimes("nest")

    stack = reader.stacks(core).stopped

    assert shown(stack) == [*expected(dotnet.traces(core.output)["crash"]), ("<unknown method>", None)]
    assert stack.notes == ["backtrace stopped: this code belongs to a second .NET runtime, which is not read"]


def test_native_aot_library_gets_one_line(frontend):
    library = programs.compile_library("clr/native_aot.c", flags=["-s"])
    program = programs.compile_program("clr/native_aot.c", flags=["-DPROGRAM", library])

    transcript = frontend.transcript(cores.kernel_core(Launch([program])), frontend.backtrace_all)

    text = transcript.loading + transcript.outputs[0]
    assert text.count("libnative_aot.so: this is a NativeAOT library") == 1
    assert "main" in transcript.outputs[0]
