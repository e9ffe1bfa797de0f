"""Known values and references, read back from interpreted, Zero, C1 and C2 frames."""

import json
import re
import shutil

import pytest

from tests.support import cores, frontends, java, java_ledger
from tests.support.java import NEWEST, VMS, ZERO
from tests.support.java_values import PRIMITIVES, REFERENCES, SCENES, UNKNOWN, variables

HELD = {
    '"two"',
    r'"tab\there"',
    '"π≈3"',
    "int[3] {10, 20, 30}",
    REFERENCES["words"],
    "GREEN",
    "Values@",
    "Values$Point@",
}


@pytest.mark.parametrize(
    ("vm", "options"),
    [
        *((vm, "") for vm in VMS),
        *(
            pytest.param(vm, options, marks=pytest.mark.exhaustive)
            for vm, options in ((26, ""), (27, ""), (27, "-XX:-UseCompactObjectHeaders"))
        ),
        (17, "-XX:-UseCompressedOops -XX:-UseCompressedClassPointers -XX:+UseSerialGC"),
        (21, "-XX:+UseShenandoahGC -XX:HeapBaseMinAddress=64g"),
        (25, "-XX:+UseCompactObjectHeaders -XX:+UseParallelGC"),
    ],
)
def test_values_of_every_kind_after_a_collection(vm, options):
    core = java.crash_core(vm, "Values", options=options.split())

    assert variables(core, "Values.hold") == dict.fromkeys(SCENES, PRIMITIVES | REFERENCES)


@pytest.mark.parametrize(("vm", "options"), java.ZGCS)
@pytest.mark.parametrize(
    "collections", [pytest.param("no-collection", marks=pytest.mark.exhaustive), "collect"]
)
def test_references_and_thread_names_under_zgc(vm, options, collections):
    with java.running(vm, "Values", collections, options=[*options.split(), "-Xmx256m"]) as process:
        found = variables(process.subject, "Values.hold")
        report = frontends.CLI.run(process.subject, "mixbt stacks --json")

    assert found == dict.fromkeys(SCENES, PRIMITIVES | REFERENCES)
    # The kernel cuts this name short.
    assert '"Reference Handler"' in report


@pytest.mark.parametrize(("vm", "options"), java.ZGCS)
def test_a_core_under_zgc(vm, options):
    # A collection that ZGC starts by itself as the VM crashes would leave references that are being moved.
    unprompted = ("-XX:+IgnoreUnrecognizedVMOptions", "-XX:+ZCollectionIntervalOnly")
    core = java.crash_core(vm, "Values", options=[*options.split(), "-Xmx64m", *unprompted])

    assert variables(core, "Values.hold") == dict.fromkeys(SCENES, PRIMITIVES | REFERENCES)


@pytest.mark.parametrize(("vm", "options"), java.ZGCS)
def test_waiting_threads_while_zgc_keeps_moving_their_objects(vm, options):
    right = {"text": "tab\there", "numbers": [10, 20, 30], "chosen": "two"}
    found = []
    with java.running(vm, "Values", "keep-collecting", options=[*options.split(), "-Xmx128m"]) as process:
        tids = [java.traces(process.output)[scene].tid for scene in SCENES]
        for stacks in java_ledger.stops(process.pid, tids, 30):
            for stack in stacks.values():
                hold = next(
                    each for each in java_ledger.managed(stack) if each.site.function == "Values.hold"
                )
                shown = dict([*hold.arguments(), *hold.local_variables()])
                found += [(name, java_ledger.plain(shown[name])) for name in right]

    known = [(name, value) for name, value in found if value is not None]
    assert [(name, value) for name, value in known if value != right[name]] == []
    assert len(known) > len(found) / 2


@pytest.mark.parametrize("vm", [8, 17, 25, *NEWEST])
def test_dead_constant_and_eliminated_values(vm):
    found = variables(java.crash_core(vm, "Values"), "Values.inner")

    whole = {"last": "true", "unused": "123457", "word": '"two"', "constant": "0.25", "pair": "int[2] {1, 2}"}
    compiled = whole | {"last": UNKNOWN, "unused": UNKNOWN}
    assert found == {"interpreted": whole, "c1": compiled, "c2": compiled | {"pair": "int[] {...}"}}


@pytest.mark.parametrize("vm", [11, 21])
def test_a_value_lost_in_deoptimisation_is_not_shown_as_zero(vm):
    found = variables(java.crash_core(vm, "Values"), "Values.surprised", ["deoptimised"])

    assert found == {"deoptimised": {"spent": UNKNOWN, "kept": "0", "last": UNKNOWN}}


C1_ALONE = ("-XX:TieredStopAtLevel=1", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*::load")


@pytest.mark.parametrize("vm", [8, 25])
def test_nor_is_one_that_c1_has_lost_though_it_leaves_no_profile(vm):
    core = java.crash_core(vm, "Discarded", options=C1_ALONE)

    (rare,) = variables(core, "Discarded.rare", ["discarded"]).values()
    (hot,) = variables(core, "Discarded.hot", ["discarded"]).values()
    (cold,) = variables(core, "Discarded.cold", ["cold"]).values()
    assert rare == {"spent": UNKNOWN, "last": UNKNOWN}
    assert hot == {"spent": UNKNOWN, "gone": UNKNOWN, "kept": "0", "last": UNKNOWN}
    assert cold == {"zero": "0", "nothing": "null"}


def test_an_argument_has_no_value_once_its_scope_has_ended(tmp_path):
    original = (
        shutil.copytree(java.classes(), tmp_path, dirs_exist_ok=True) / "Discarded.class"
    ).read_bytes()
    # The rows of the only method with two variables and six bytes of code: start, length, names and slot.
    rows = rb"(?s)(\0\x02\0\0\0)\x06(....\0\0\0\0\0\x06....\0\x01)"
    edited, count = re.subn(rows, b"\\1\x01\\2", original)
    (tmp_path / "Discarded.class").write_bytes(edited)
    launch = java.launch(17, "Discarded", "crash")
    argv = [tmp_path if word == java.classes() else word for word in launch.argv]

    core = cores.kernel_core(launch._replace(argv=argv))

    assert count == 1
    assert variables(core, "Discarded.optimised", ["cold"]) == {"cold": {"lapsed": UNKNOWN, "kept": "7"}}


@pytest.mark.parametrize("vm", [8, 25, ZERO, *NEWEST])
def test_without_a_variable_table_slots_are_typed_from_the_bytecode(vm):
    found = variables(java.crash_core(vm, "Values", debug="-parameters"), "Values.hold")

    for scene in SCENES:
        assert [found[scene][name] for name in ("this", "real", "slot18", "slot20")] == [
            REFERENCES["this"],
            "-2.5",
            PRIMITIVES["doubled"],
            '"two"',
        ]


def test_a_pending_exception_shows_with_its_message():
    report = frontends.CLI.run(java.crash_core(17, "Values"), "mixbt stacks --json")

    threads = json.JSONDecoder().raw_decode(report, report.index("{"))[0]["threads"]
    ((name, exception),) = [
        (thread["name"], thread["exception"]) for thread in threads if thread["exception"]
    ]
    assert (name, exception.split()[0]) == ("failed", "java.lang.IllegalStateException")
    assert 'detailMessage = "no paper"' in exception


def test_arguments_show_in_a_backtrace(debugger):
    core = java.crash_core(21, "Values")

    text = debugger.run(core, debugger.backtrace_all)

    assert text.count("small=-8, letter='é', medium=-300, number=123456, big=1099511627776, single=0.1") == 3


@pytest.mark.parametrize("vm", [*VMS, *NEWEST])
def test_roots_are_the_objects_that_the_program_holds(vm):
    views = java.own_views(
        frontends.GDB.run(java.crash_core(vm, "Values"), "hotspot-frames --all-threads --roots")
    )

    for scene in SCENES:
        frames = views[scene][: [frame.function for frame in views[scene]].index("Values.repeat")]
        held = {re.sub("(?<=@)0x.*", "", root.value) for frame in frames for root in frame.slots}
        assert held - {"null", "class Natives", "class Values", "int[2] {1, 2}"} == HELD, scene
    everything = [frame for frames in views.values() for frame in frames]
    assert [frame.notes for frame in everything if frame.notes] == []
    assert [root for frame in everything for root in frame.slots if root.value is None] == []


@pytest.mark.parametrize("vm", [8, 25])
def test_every_word_of_a_frame_is_labelled(debugger, vm):
    views = java.own_views(
        debugger.run(java.crash_core(vm, "Values"), "hotspot-frames --all-threads --slots")
    )

    interpreted, compiled = (
        {
            slot.label: slot
            for slot in next(frame for frame in views[scene] if frame.function == "Values.hold").slots
        }
        for scene in ("interpreted", "c1")
    )
    assert interpreted["local 9 (real)"].value == "-2.5"
    assert (interpreted["bcp"].value, interpreted["monitor 0"].value[:13]) == ("bci 27", "Values$Point@")
    assert int(interpreted["saved fp"].place, 16) - int(interpreted["method"].place, 16) == 24
    assert (compiled["doubled"].word, compiled["chosen, oop"].value) == (
        f"{1 << 41:#018x}",
        REFERENCES["chosen"],
    )
    assert list(compiled)[-2:] == ["saved fp", "return address"]


def test_where_gives_the_oop_map(gdb):
    core = java.crash_core(17, "Values")
    stack = frontends.CLI.stacks(core)[java.traces(core.output)["c1"].tid]
    hold = stack.frames[stack.functions.index("Values.hold")]

    place, roots = gdb.run_each(core, f"mixbt where {hold.pc:#x}", "hotspot-frames --all-threads --roots")

    frame = next(frame for frame in java.own_views(roots)["c1"] if frame.function == "Values.hold")
    mapped = {hold_sp(roots, hold.pc) + int(offset, 0) for offset in re.findall(r"\[rsp ?\+ ?(\w+)\]", place)}
    assert mapped == {int(root.place, 16) for root in frame.slots}


def hold_sp(listing, pc):
    return int(re.search(rf"sp=(\w+) pc={pc:#x}", listing)[1], 16)
