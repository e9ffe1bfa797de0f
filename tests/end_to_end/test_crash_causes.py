"""What `mixbt why` says of crashes, against what each program and runtime has said of itself."""

import re
import signal

import pytest

import mixbt
from tests.support import cores, dotnet, j9_captures, java, programs, qemu, reports, tools
from tests.support.dotnet_checks import line_of
from tests.support.frontends import CLI
from tests.support.subjects import Attach, Core, Launch

FAULTS = tools.TEST_PROGRAMS / "native/faults.c"
# The signal, its si_code, and some text of the line that takes it.
NATIVE = {
    "unmapped": (signal.SIGSEGV, 1, "*)0x18"),
    "read-only": (signal.SIGSEGV, 2, "*)constant"),
    "division": (signal.SIGFPE, 1, "7 / zero"),
    "trap": (signal.SIGILL, 2, "__builtin_trap"),
}


def native(how, handler):
    return Launch([programs.compile_program(FAULTS), how, handler])


def why(subject, frontend=CLI):
    """The report, less what a runtime's other threads happened to wait for at that moment."""
    report = reports.report("why", subject, frontend)
    lasting = [finding for finding in report["findings"] if finding["kind"] not in ("contention", "stall")]
    return report | {"findings": lasting}


def taker(report, finding):
    thread = next(each for each in report["threads"] if each["tid"] == finding["threads"][0])
    return reports.place(thread["frames"][finding["frame"]])


@pytest.mark.parametrize("handler", ["none", "plain", "info"])
@pytest.mark.parametrize("how", NATIVE)
def test_the_first_signal_of_a_c_program(how, handler):
    number, code, source = NATIVE[how]
    core = cores.kernel_core(native(how, handler))

    report = why(core)

    (crash,) = report["findings"]
    assert (crash["kind"], crash["signal"], crash["code"]) == ("crash", number, code)
    assert taker(report, crash) == ("fail", str(FAULTS), programs.line_of(source, FAULTS))
    pc = report["threads"][0]["frames"][crash["frame"]]["pc"]
    assert crash["address"] == {"unmapped": "0x18", "read-only": core.output.strip()}.get(how, pc)
    assert report["threads"][0]["signal"] == (number if handler == "none" else signal.SIGABRT)


@pytest.mark.parametrize("handler", ["none", "plain", "info"])
def test_a_stack_overflow_in_c(handler):
    (overflow,) = why(native("overflow", handler))["findings"]

    assert (overflow["kind"], overflow["signal"]) == ("stack-overflow", signal.SIGSEGV)
    line = programs.line_of("descend(depth + 1)", FAULTS)
    assert overflow["details"][1:3] == ["This frame repeats:", f"  descend at {FAULTS}:{line} (faults)"]


@pytest.mark.parametrize(("how", "handler"), [("assertion", "none"), ("alarm", "plain"), ("alarm", "info")])
def test_an_abort_that_no_fault_has_caused(how, handler):
    (crash,) = why(native(how, handler))["findings"]

    assert (crash["signal"], crash["address"], crash["frame"]) == (signal.SIGABRT, None, 0)
    assert re.search(r"called from (fail|aborts\w*) at", crash["details"][0])
    line = programs.line_of("assert(zero)", tools.TEST_PROGRAMS / FAULTS)
    said = [each.rpartition(f"faults.c:{line}: ")[2] for each in crash["details"] if "library said" in each]
    assert said == ["fail: Assertion `zero' failed."] * (how == "assertion")


def test_a_call_through_a_null_pointer_names_the_caller():
    (crash,) = why(native("null-call", "none"))["findings"]

    line = programs.line_of('"null-call"', FAULTS)
    assert crash["details"] == [f"in ??, called from fail at {FAULTS}:{line} (faults)"]


def test_a_handler_that_returns_with_the_signal_raised_again_leaves_no_address():
    report = why(native("unmapped", "again"))

    (crash,) = report["findings"]
    assert (crash["signal"], crash["address"], taker(report, crash)[0]) == (signal.SIGSEGV, None, "fail")


def test_a_crash_under_a_debugger(frontend):
    (crash,) = why(native("unmapped", "none"), frontend)["findings"]

    assert (crash["signal"], crash["code"], crash["address"], crash["frame"]) == (
        signal.SIGSEGV,
        1,
        "0x18",
        0,
    )


def test_the_first_signal_on_aarch64():
    program = programs.compile_program(FAULTS, flags=[qemu.KEEP_VDSO], compiler=f"{qemu.CROSS}gcc")
    core = qemu.crash_core([program, "unmapped", "info"])

    with mixbt.open_core(core.path, exe=core.exe, sysroot=core.sysroot) as process:
        (crash,) = process.findings()

    assert (crash.fields["signal"], crash.fields["code"], crash.fields["address"]) == (
        signal.SIGSEGV,
        1,
        "0x18",
    )
    assert crash.details[0].startswith(f"in fail at {FAULTS}:{programs.line_of('*)0x18', FAULTS)}")


def dying(mode, version=dotnet.NEWEST):
    limit = {"DOTNET_GCHeapHardLimit": "2000000"} if mode == "memory" else {}
    argv = [tools.dotnet(version), dotnet.assembly("Causes", support=False), mode]
    return cores.kernel_core(dotnet.command(argv, limit))


@pytest.mark.parametrize("version", dotnet.VERSIONS)
@pytest.mark.parametrize("mode", ["wrapped", "async void", "aggregate", "null", "fail fast with cause"])
def test_dotnet_traces_equal_the_runtimes_own(mode, version):
    core = dying(mode, version)

    (finding,) = why(core)["findings"]

    assert finding["summary"].startswith("FailFast" if "fast" in mode else "Unhandled exception")
    assert finding["message"] == ("the ledger is corrupt" if "fast" in mode else None)
    assert reports.found_causes(finding) == reports.printed_causes(core.output)
    for cause in finding["causes"]:
        assert f"{cause['type']}: {cause['message']}" in core.output


@pytest.mark.parametrize("version", dotnet.VERSIONS)
@pytest.mark.parametrize(
    ("mode", "kinds", "start", "source"),
    [
        ("fail fast", ["exception"], 'FailFast: "the ledger is corrupt"', "Caught(Open);"),
        ("memory", ["exception"], "Out of memory: System.OutOfMemoryException", "hoard.Add"),
        ("overflow", ["stack-overflow"], "Stack overflow: SIGSEGV", "=> Pong("),
        ("wild", ["crash", "exception"], "Crash: SIGSEGV (SEGV_MAPERR) at address 0x123456789000", "*(int*)"),
        ("native", ["crash"], "Crash: SIGSEGV (SEGV_MAPERR) at address 0x18", '"native": strlen'),
        ("native in catch", ["crash"], "Crash: SIGSEGV (SEGV_MAPERR) at address 0x18", ") { strlen"),
    ],
)
def test_other_ends_of_dotnet(mode, kinds, start, source, version):
    findings = why(dying(mode, version))["findings"]

    assert [finding["kind"] for finding in findings] == kinds
    assert findings[0]["summary"].startswith(start)
    assert f"Causes.cs:{line_of(source, 'Causes.cs')}" in "\n".join(findings[0]["details"])


def test_the_stacks_report_has_the_first_signal_and_the_causes():
    heading = CLI.run(dying("wild"), "mixbt stacks").splitlines()[0]
    wrapped = CLI.run(dying("wrapped"), "mixbt stacks")

    assert heading.endswith(", SIGSEGV (SEGV_MAPERR) at address 0x123456789000:")
    assert (
        "\n  Caused by: System.IO.InvalidDataException: bad config\n      in [clr] Causes.Program.Load"
        in wrapped
    )


def jvm_core(vm, mode, *options):
    library = programs.compile_library("hotspot/causes.c", flags=java.jni_flags())
    return cores.kernel_core(java.launch(vm, "Causes", mode, library=library, options=options))


JVMS = [
    *(
        pytest.param(vm, marks=() if vm in (8, 17, 25) else pytest.mark.exhaustive)
        for vm in tools.JDK_VERSIONS
    ),
    *(pytest.param(vm, marks=pytest.mark.exhaustive) for vm in (*tools.UNSTABLE_JDK_VERSIONS, java.ZERO)),
]


@pytest.mark.parametrize("vm", JVMS)
@pytest.mark.parametrize("mode", ["untouched", "printed"])
def test_a_jvms_first_signal_and_pending_exception(mode, vm):
    core = jvm_core(vm, mode, "-XX:-ShowHiddenFrames")

    report = why(core)

    crash, pending = report["findings"]
    assert (crash["signal"], crash["address"]) == (signal.SIGSEGV, "0x18")
    assert report["threads"][0]["signal"] == signal.SIGABRT
    assert taker(report, crash)[0] == "Java_Causes_crashAfterCallback"
    assert "called from [hotspot] Causes.main at Causes.java:" in crash["details"][0]
    assert reports.found_causes(pending) == reports.printed_causes(core.output)
    assert [[cause["type"], cause["message"]] for cause in pending["causes"]] == reports.rows(
        core.output, "cause"
    )
    assert report["threads"][0]["causes"] == pending["causes"]
    assert [cause["relation"] for cause in pending["causes"]] == [None, "cause", "suppressed"]


@pytest.mark.parametrize("vm", JVMS)
def test_a_thread_in_its_handler_of_uncaught_exceptions(vm):
    with java.running(vm, "Causes", "uncaught", options=["-XX:-ShowHiddenFrames"]) as process:
        (finding,) = why(Attach(process.pid))["findings"]

    assert finding["summary"].startswith("Unhandled exception: java.lang.IllegalStateException")
    assert reports.found_causes(finding) == reports.printed_causes(process.output)


@pytest.mark.parametrize("vm", JVMS)
def test_a_jvm_that_aborts_for_want_of_memory(vm):
    (finding,) = why(jvm_core(vm, "memory", "-XX:+CrashOnOutOfMemoryError"))["findings"]

    assert finding["summary"].startswith('Out of memory: "Java heap space"')
    line = programs.line_of("hoard.add", java.SOURCES / "Causes.java")
    assert finding["details"] == [f"in [hotspot] Causes.main at Causes.java:{line}"]


def test_openj9s_trace_equals_the_vms_own():
    capture = j9_captures.Capture("pending-exception")
    printed = j9_captures.data.path(f"{capture.folder}/printStackTrace.txt").read_text(encoding="utf-8")
    expected = []
    for line in map(str.strip, printed.splitlines()):
        if line.startswith("at "):
            function, _, number = j9_captures.javacore_frame(line[3:].removeprefix("java.base/"))
            expected[-1][1].append((function, number))
        elif line.startswith("..."):
            expected[-1][1].extend(expected[0][1][-int(line.split()[1]) :])
        else:
            expected.append((re.sub("^(Suppressed|Caused by): ", "", line), []))

    findings = why(Core(capture.core))["findings"]

    (causes,) = (finding["causes"] for finding in findings if finding["kind"] == "exception")
    assert expected == [
        (
            f"{cause['type']}: {cause['message']}",
            [(each["function"], each["line"]) for each in cause["frames"]],
        )
        for cause in causes
    ]


def test_openj9s_own_dump_has_the_true_signal():
    findings = why(Core(j9_captures.Capture("vm-dump-sigfpe").core))["findings"]

    assert [(finding["kind"], finding["signal"]) for finding in findings] == [("crash", signal.SIGFPE)]
