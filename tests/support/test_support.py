"""The harness itself: what it reads from each debugger, with no plugin loaded, and when it fails a test."""

import pytest

from tests.support import cores, frontends, processes, programs, scratch
from tests.support.stacks import Frame, parse_frame
from tests.support.subjects import Launch

SOURCE = r"""#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void stop(const char *how) { if (*how == 'c') *(volatile int *)0 = 0; else for (;;) pause(); }
int main(int argc, char **argv) {
    printf("ready %s\n", getenv("GREETING"));
    fflush(stdout);
    stop(argv[1]);
}
"""
ENVIRONMENT = {"GREETING": "two words"}
DEBUGGERS = (frontends.GDB, frontends.GDB18, frontends.GDB_MULTIARCH, frontends.LLDB22, frontends.LLDB19)


@pytest.fixture(scope="module")
def program():
    folder = scratch.once("harness", lambda folder: (folder / "stop.c").write_text(SOURCE))
    return programs.compile_program(folder / "stop.c")


@pytest.fixture(scope="module", params=["launch", "kernel-core", "attach", "gcore"])
def subject(request, program):
    crash = Launch([program, "crash (now)"], ENVIRONMENT, passed_signals=["SIG34"])
    if request.param == "launch":
        yield crash
    elif request.param == "kernel-core":
        yield cores.kernel_core(crash)
    else:
        with processes.running([program, "wait"], ENVIRONMENT) as process:
            yield process.subject if request.param == "attach" else cores.gcore(process)


@pytest.mark.parametrize("debugger", DEBUGGERS)
def test_every_debugger_reads_every_subject(debugger, subject):
    stacks = debugger.stacks(subject, plugin=False)

    in_source = [frame.brief for frame in stacks.stopped.frames if frame.line]
    assert in_source == [("stop", "stop.c", 4), ("main", "stop.c", 8)]
    assert stacks.program_output == "ready two words\n"


@pytest.mark.parametrize("debugger", DEBUGGERS)
def test_outputs_are_kept_apart_and_an_error_does_not_end_the_run(debugger):
    commands = debugger.echo("one"), "no-such-command", debugger.echo("two")

    one, error, two = debugger.run_each(None, *commands, plugin=False)

    assert (one, two) == ("one\n", "two\n")
    assert "no-such-command" in error


@pytest.mark.parametrize(
    ("debugger", "command"),
    [(frontends.GDB, "python 1/0"), (frontends.GDB18, "python 1/0"), (frontends.LLDB22, "script 1/0")],
)
def test_a_python_exception_fails_the_test(debugger, command):
    with pytest.raises(AssertionError, match="division by zero"):
        debugger.run(None, command, plugin=False)


def test_the_time_limit_fails_the_test():
    with pytest.raises(pytest.fail.Exception, match="still running"):
        processes.run(["sleep", "60"], timeout=0.1)


@pytest.mark.parametrize(
    ("line", "frame"),
    [
        (
            '#2  0x10 in [clr] A.B<int, C>.Run (s="x) at y", n=4) at My Dir/B.cs:27',
            Frame(2, "clr", "A.B<int, C>.Run", 's="x) at y", n=4', "My Dir/B.cs", 27, 16),
        ),
        ("#10 [hotspot] A.f () at A.java+bci_12", Frame(10, "hotspot", "A.f", "", "A.java", offset="bci_12")),
        ("#3  0x10 in <clr stub: call count> ()", Frame(3, "clr", "call count", "", pc=16, kind="stub")),
        ("#4  0x10 in ?? () from /lib/libc.so.6", Frame(4, arguments="", pc=16, module="/lib/libc.so.6")),
        ("#4  0x10 in  () at /lib/libc.so.6", Frame(4, arguments="", pc=16, module="/lib/libc.so.6")),
        ("#4  [hotspot] A.f () at bci_4", Frame(4, "hotspot", "A.f", "", offset="bci_4")),
        ("#5  <signal handler called>", Frame(5, function="<signal handler called>")),
        ("#6  f(void (*)()) (g=0x0) at f.cc:3", Frame(6, "native", "f(void (*)())", "g=0x0", "f.cc", 3)),
        ("Backtrace stopped: frame did not save the PC", None),
    ],
)
def test_frame_lines(line, frame):
    assert parse_frame(line) == frame
