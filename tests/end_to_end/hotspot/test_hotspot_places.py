"""Lines, inlined frames and stubs where the VM's own trace is no guide, and the source is."""

import re
import shutil
import struct

import pytest

from mixbt.formats.java.class_file import SMAP_ATTRIBUTE, read_class_file
from mixbt.runtimes.hotspot.code import between_safepoints
from tests.support import cores, frontends, java, java_ledger, processes, scratch, symbols, tools
from tests.support.java import NEWEST, ZERO
from tests.support.subjects import Launch

FAULTS = (java.SOURCES / "Faults.java").read_text(encoding="utf-8").split("\n")
# The faulting method is compiled, with all but one of its callees inlined.
INLINING = [
    f"-XX:CompileCommand={each}" for each in ("quiet", "dontinline,Faults::record", "exclude,Faults::misuse*")
]
PROFILED = "-XX:+DebugNonSafepoints"


def line_of(text):
    (number,) = [number for number, row in enumerate(FAULTS, 1) if row.strip().startswith(text)]
    return number


def crash(vm, how, *options):
    return cores.kernel_core(Launch(java.launch(vm, "Faults", how, options=options).argv))


def places(stack):
    return [(frame.function, frame.line) for frame in stack.managed]


@pytest.mark.parametrize("vm", [8, 25, *NEWEST])
def test_a_crash_between_two_calls_is_blamed_on_neither(frontend, vm):
    stack = frontend.stacks(crash(vm, "inlined-unsafe", *INLINING)).stopped

    assert places(stack) == [
        ("Faults.readBetweenCalls", None),
        ("Faults.handle", line_of("readBetweenCalls(")),
        ("Faults.misuseUnsafe", line_of("handle(")),
        ("Faults.main", line_of("misuseUnsafe(")),
    ]


def test_what_is_left_out_has_a_note(frontend):
    text = frontend.run(crash(25, "inlined-unsafe", *INLINING), "mixbt stacks")

    assert re.findall(r"(Faults\.\w+) .*\nmixbt: (.*)", text) == [
        (
            "Faults.readBetweenCalls",
            "the JIT has recorded no place here, so the line and any methods inlined at it are left out",
        )
    ]


@pytest.mark.parametrize("how", ["inlined-unsafe", "checksum"])
def test_the_records_that_profilers_ask_for_change_no_place(how):
    plain, profiled = (
        frontends.CLI.stacks(crash(17, how, *INLINING, *options)).stopped for options in ((), [PROFILED])
    )

    assert [frame.brief[1:] for frame in profiled.managed] == [frame.brief[1:] for frame in plain.managed]


@pytest.mark.parametrize("vm", [8, 21, *NEWEST])
def test_a_stub_has_the_name_that_hs_err_gives(frontend, vm):
    core = crash(vm, "checksum")

    stack = frontend.stacks(core).stopped

    stubs = [frame.function for frame in stack.frames if frame.kind == "stub"]
    assert stubs == [
        re.search(r"^# v +~(StubRoutines::.+?)( 0x\w+)?$", core.output, re.MULTILINE)[1],
        "call_stub",
    ]
    assert places(stack)[-1] == ("Faults.main", line_of("useTruncated(20_000, Faults::checksum"))


def kotlin_jar(name):
    return next(tools.prefix("kotlin").rglob(f"kotlin-{name}.jar"))


def compiled_kotlin(*options):
    compiler = [*java.launcher(21), "-XX:TieredStopAtLevel=1", "-jar", kotlin_jar("compiler")]
    argv = [*compiler, *options, *sorted(java.SOURCES.glob("*.kt")), "-d", "."]
    return scratch.once("kotlin", lambda folder: processes.run(argv, cwd=folder), key=argv)


def kotlin_places(vm, classes, once_running=lambda: None):
    class_path = f"{classes}:{kotlin_jar('stdlib')}"
    with processes.running([*java.launcher(vm), "-Xmx32m", "-cp", class_path, "WaiterKt"]) as process:
        once_running()
        return java.briefs(frontends.CLI.stacks(process.subject).containing("WaiterKt.serve"))[-3:-1]


@pytest.mark.exhaustive
@pytest.mark.parametrize("vm", [8, 17, 25])
@pytest.mark.parametrize("map_is_in", ["the pool", "a folder", "a jar", "a changed file"])
def test_a_kotlin_inline_function_has_its_own_line_or_none(tmp_path, vm, map_is_in):
    options = () if map_is_in == "the pool" else ("-Xno-source-debug-extension",)
    classes = shutil.copytree(compiled_kotlin(*options), tmp_path / "my classes")
    file = classes / "WaiterKt.class"
    if map_is_in == "a jar":
        classes = shutil.make_archive(tmp_path / "app", "zip", classes)

    def rebuild():
        if map_is_in in ("the pool", "a changed file"):
            file.write_bytes(file.read_bytes().replace(b"served", b"dished"))

    place = ("Waiter.kt", None) if map_is_in == "a changed file" else ("Retrying.kt", 4)
    assert kotlin_places(vm, classes, rebuild) == [
        ("WaiterKt.serve", *place),
        ("WaiterKt.main", "Waiter.kt", 6),
    ]


@pytest.mark.exhaustive
@pytest.mark.parametrize("vm", [8, 25])
def test_kotlins_unsigned_numbers_never_show_as_signed_alone(vm):
    class_path = f"{compiled_kotlin()}:{kotlin_jar('stdlib')}"
    with processes.running([*java.launcher(vm), "-Xmx32m", "-cp", class_path, "Counters"]) as process:
        text = frontends.CLI.run(process.subject, "mixbt stacks --full")
        fields = [
            symbols.mixbt("print", process.pid, path).output for path in ("tally.total", "balance.cents")
        ]

    count, listen = (
        re.search(rf"Counters\.{name}-\S+ \(this=.*?, (.*)\) at", text)[1] for name in ("count", "listen")
    )
    assert count == 'big=4000000000, debt=-5, huge=18446744073709551615, tiny=200, small=65000, note="all"'
    assert listen.startswith("port=-536 (65000 if unsigned), ")
    assert listen.endswith("boxed=4000000000")
    assert re.findall(r"^ +(?:local|few) = (.*)", text, re.MULTILINE) == [
        "-294967295 (4000000001 if unsigned)",
        "7",
    ]
    assert fields == ["-294967296 (4000000000 if unsigned)\n", "-5\n"]


def test_a_page_has_its_own_line(tmp_path):
    """The class is given a map as Tomcat's compiler gives it: as one more attribute, at the end."""
    # The parameter puts the attribute's name in the constant pool.
    source = "class cart_jsp { public static void main(String[] SourceDebugExtension) {\n\n"
    source += "Natives.finish(new String[0]); } }"
    (tmp_path / "cart_jsp.java").write_text(source)
    processes.run([tools.jdk(17) / "bin/javac", "-g", "-cp", java.classes(), "cart_jsp.java"], cwd=tmp_path)
    file = tmp_path / "cart_jsp.class"
    data = file.read_bytes()
    name = next(index for index, text in read_class_file(data).texts.items() if text == SMAP_ATTRIBUTE)
    smap = b"SMAP\ncart_jsp.java\nJSP\n*S JSP\n*F\n+ 0 cart.jsp\nshop/cart.jsp\n*L\n41,2:2\n*E\n"
    # javac has written one attribute, SourceFile, of eight bytes.
    file.write_bytes(data[:-10] + struct.pack(">H8sHI", 2, data[-8:], name, len(smap)) + smap)

    argv = [*java.launcher(17), f"-Djava.library.path={java.native_library().parent}"]
    with processes.running([*argv, "-cp", f"{tmp_path}:{java.classes()}", "cart_jsp"]) as process:
        stack = frontends.CLI.stacks(process.subject).containing("cart_jsp.main")
        file.unlink()
        without_file = frontends.CLI.run(process.subject, "mixbt stacks")

    assert java.briefs(stack)[-1] == ("cart_jsp.main", "cart.jsp", 42)
    assert (
        " at cart_jsp.java:3\nmixbt: this code was generated from a page, whose line is left" in without_file
    )


@pytest.mark.parametrize(
    ("vm", "mode", "options"),
    [
        (8, "C1", ""),
        (17, "tiered", f"-XX:+UnlockDiagnosticVMOptions {PROFILED}"),
        (21, "interpreted", "-XX:+UseZGC"),
        (25, "tiered", "-XX:+UseZGC"),
        (ZERO, "interpreted", ""),
        *(pytest.param(vm, "tiered", "", marks=pytest.mark.exhaustive) for vm in tools.UNSTABLE_JDK_VERSIONS),
    ],
)
def test_lines_and_values_at_random_stops(vm, mode, options):
    verdicts = java_ledger.campaign(vm, mode, 80, options.split())

    counts = verdicts.counts
    assert verdicts.wrong == []
    assert min(counts["lines"], counts["values"] - counts["values withheld"]) > 40


def test_the_random_stops_catch_a_reader_that_shows_the_next_safepoint(monkeypatch):
    def next_safepoint(body, at):
        return body.reached_after(at)[0]

    monkeypatch.setattr(between_safepoints._Body, "own_record", next_safepoint)

    assert java_ledger.campaign(17, "tiered", 150, ["-XX:+DisableExplicitGC"]).wrong
