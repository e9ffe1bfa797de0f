"""Calls that go on on another stack: fibers, goroutines, new threads and vfork."""

import json
import re

import pytest

from tests.support import cores, dotnet, frontends, processes, programs, qemu, scratch, tools
from tests.support.subjects import Launch

INTO_GO = "runtime.cgocallbackg1 runtime.cgocallbackg runtime.cgocallbackg runtime.cgocallback crosscall2"
INTO_C = "runtime.asmcgocall runtime.cgocall"
GO_CRASH = f"main.crash _crash {INTO_GO} crash"
GO_ENTER = f"_Cfunc_call {INTO_C} main._Cfunc_call main.enter _enter {INTO_GO} enter"
GO_FAULT = f"_Cfunc_fault {INTO_C} main._Cfunc_fault {GO_CRASH}"
STACK_BASE = "this stack begins here: the return address X starts a function and follows no call"
FIBER_NOTES = {
    "context": [f"frames skipped: {STACK_BASE}"],
    "zero": ["the place of the remaining frames among the native ones is unknown"],
    "described": [],
}


def managed_core(library, env):
    return cores.kernel_core(dotnet.calling_back(library, env=env))


def shown(stack, last):
    """Without the hashes in cgo's names, the suffix that only symbol tables have, and inlined C."""
    names = [frame.function or "??" for frame in stack.frames if frame.kind != "stub"]
    names = [re.sub(r"^_cgo(exp)?_[0-9a-f]+|\.abi0$", "", name) for name in names[: names.index(last) + 1]]
    return [name for name in names if name.split()[-1] not in ("fault", "call")]


@pytest.mark.parametrize("place", ["high", "low"])
@pytest.mark.parametrize("kind", ["context", "zero", "described"])
@pytest.mark.parametrize("frontend", [frontends.CLI, frontends.GDB, frontends.LLDBS[-1]])
def test_a_callback_on_a_fiber(frontend, kind, place):
    core = managed_core(
        programs.compile_library("native/fibers.c"), {"FIBER_KIND": kind, "FIBER_STACK": place}
    )

    stack = frontend.stacks(core).stopped

    names = shown(stack, "Foreign.Work")
    notes = [re.sub("0x[0-9a-f]+", "X", note) for note in stack.notes]
    if kind == "context":
        del names[3]  # The C library's, with a name only where its debug file is installed.
    switch = ["call_on", "enter"] if kind == "described" else []
    assert names == ["crash", "Foreign.Back", "on_fiber", *switch, "Foreign.Work"]
    assert notes == FIBER_NOTES[kind]


def go_library(prefix=""):
    env = {"CC": f"{prefix}gcc", "CGO_ENABLED": "1", "GOTOOLCHAIN": "local", "GOPROXY": "off"}
    env["GOARCH"] = "arm64" if prefix else "amd64"

    def build(folder):
        go = [tools.prefix("go") / "bin/go", "build", "-buildvcs=false", "-buildmode=c-shared"]
        own = {"GOCACHE": str(folder / "cache")}
        processes.run(
            [*go, "-o", folder / "libswitches.so"], env | own, cwd=tools.TEST_PROGRAMS / "native/go"
        )

    return scratch.once("go", build, key=prefix) / "libswitches.so"


@pytest.mark.exhaustive
def test_go_between_c_and_managed_code(frontend):
    stack = frontend.stacks(managed_core(go_library(), {})).stopped

    expected = f"{GO_FAULT} Foreign.Back {GO_ENTER} Foreign.Work"
    assert (shown(stack, "Foreign.Work"), stack.notes) == (expected.split(), [])


def go_core(prefix, env):
    sources = ["native/calls_back.c", *([qemu.KEEP_VDSO] if prefix else [])]
    program = programs.compile_program(*sources, flags=[go_library(prefix)], compiler=f"{prefix}gcc")
    env = {"GOTRACEBACK": "crash", **env}
    return qemu.crash_core([program], env) if prefix else cores.kernel_core(Launch([program], env))


@pytest.mark.exhaustive
@pytest.mark.parametrize("prefix", ["", qemu.CROSS])
def test_go_between_c_and_c(prefix):
    stack = frontends.CLI.stacks(go_core(prefix, {})).containing("main.crash")

    names, expected = shown(stack, "main"), f"{GO_FAULT} back {GO_ENTER} main"
    assert (names[names.index("_Cfunc_fault") :], stack.notes) == (expected.split(), [])


@pytest.mark.exhaustive
@pytest.mark.parametrize("prefix", ["", qemu.CROSS])
def test_a_go_panic_has_its_faulting_line_and_no_overwritten_frames(prefix):
    core = go_core(prefix, {"GO_FAULT": "1"})

    stack = frontends.CLI.stacks(core).containing("main.load")

    lines = [str(frame.line) for frame in stack.frames if frame.brief[1] == "switches.go"]
    assert lines == re.findall(r"switches\.go:(\d+)", core.output)[:2]
    assert stack.functions[-1] == "runtime.cgocallback"
    assert stack.notes[0].endswith("through which C called Go, is no longer on the stack")


def after_clone(condition):
    """The functions of the thread that is stopped just after the system call, where there is no table."""
    launch = Launch([programs.compile_program("native/spawns.c"), "thread"])
    commands = ("delete", f"break *$pc + 3 if {condition}", "continue", "mixbt stacks --json")

    report = frontends.GDB.run_each(launch, *commands, before=["catch syscall clone clone3"])[-1]

    thread = json.JSONDecoder().raw_decode(report, report.index("{"))[0]["threads"][0]
    assert thread["incomplete"] is None
    return [frame["function"] for frame in thread["frames"]]


def test_just_after_clone_only_the_parent_has_callers():
    parent, child = after_clone("$rax != 0"), after_clone("$rax == 0")

    assert (parent[parent.index("spawn") :][:2], child) == (["spawn", "main"], parent[:1])


def test_a_parent_that_waits_in_vfork():
    program = programs.compile_program("native/spawns.c", flags=["-O2"])

    with processes.running([program, "vfork"]) as process:
        stack = frontends.CLI.stacks(process.subject).containing("spawn")

    assert stack.functions[1:3] == ["spawn", "main"]
