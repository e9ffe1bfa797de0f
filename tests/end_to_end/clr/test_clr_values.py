"""Known values and objects, passed through a real .NET program and read back."""

import functools
import re

import pytest

from tests.support import cores, dotnet, stacks
from tests.support.dotnet_checks import own_views, select_thread
from tests.support.frontends import CLI, GDB

HANDLED = "handled"
ARGUMENTS = {
    "integers": "a=-8, b=250, c=-16000, d=65000, e=-32, f=4000000000, "
    "g=-9223372036854775808, h=18446744073709551615",
    "others": "flag=true, letter='é', single=0.1, precise=-2.5e+100, text=\"tab\\there 測\", "
    "colour=Green, day=Friday, pointer=0x1230, pointers=System.Int32*[1] {0x40}",
    "structs": "small=Values.Point {X = 3, Y = -4}, "
    'large=Values.Label {Weight = 5, Text = "big", Scale = 1.5}, counter=41, some=7, none=null, '
    'pair=System.Collections.Generic.KeyValuePair`2[System.String,System.Int64] {key = "key", value = 9}',
    "struct method": "this=Values.Point {X = 5, Y = 6}",
    "objects": 'this=Values.Cat {legs = 4, Name = "Tom", Coat = Green, Home = Values.Point {...}, '
    "Friend = Values.Cat@}, boxed=12, nothing=null, numbers=System.Int32[3] {1, 2, 3}, "
    'words=System.String[2] {"one", null}, grid=System.Int32[2,2] {{1, 2}, {3, 4}}, '
    "list=System.Collections.Generic.List`1[System.Int32] "
    "(1) {6}",
    "generics": 'first="first", second=System.Double[1] {1.5}, count=2',
}
LOCALS = ["total = 45", 'caption = "seed 21"', "round = 3", "half = 1.5"]
ROOT = re.compile(r" +root \S+: 0x[0-9a-f]+ (?P<label>[^=]*?)(?: = (?P<value>.*))?")


def core_of(version):
    return cores.kernel_core(dotnet.launch("Values", "crash", version=version))


def tid_of(version, scene):
    return dotnet.traces(core_of(version).output)[scene].tid


@functools.cache
def full_report(version):
    """The text for each thread, by its id."""
    return own_views(CLI.run(core_of(version), "mixbt stacks --full"))


def innermost_method(text):
    return stacks.parse_stack(text).managed[0]


@pytest.mark.parametrize("version", dotnet.VERSIONS)
@pytest.mark.parametrize("scene", ARGUMENTS)
def test_arguments(version, scene):
    frame = innermost_method(full_report(version)[tid_of(version, scene)])

    assert re.sub("@0x[0-9a-f]+", "@", frame.arguments) == ARGUMENTS[scene]


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_locals_in_scope(version):
    text = full_report(version)[tid_of(version, "locals")]

    after_frame = text.partition("Values.Program.Locals (seed=21)")[2].split("\n#")[0]
    assert [line.strip() for line in after_frame.split("\n")[1:]] == LOCALS


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_variables_of_closures_and_async_methods_have_their_source_names(version):
    text = full_report(version)[tid_of(version, "hoisted")]

    _, *lines = text.partition("MoveNext (")[2].split("\n#")[0].split("\n")
    variables = dict(line.strip().split(" = ", 1) for line in lines)
    assert variables.pop("bump").startswith("System.Action {")
    assert variables == {"label": '"batch"', "captured": "2", "round": "7"}


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_shared_code_shows_its_exact_generic_arguments(version):
    frame = innermost_method(full_report(version)[tid_of(version, "generics")])

    assert frame.function == "Values.Box`1[System.String].Pair[System.Double[]]"


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_optimised_code_shows_what_lives_and_nothing_else(version):
    stack = stacks.parse_stack(full_report(version)[tid_of(version, "roots")])

    (frame,) = (frame for frame in stack.frames if frame.function == "Values.Program.Optimised")
    assert frame.arguments == 'kept="kkkk", dropped=<optimized out>, count=3'


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_current_exception(version):
    report = full_report(version)

    fields = '{Message = "outer \\x1b[31m", InnerException = System.FormatException@'
    assert (
        f"Current exception: System.InvalidOperationException {fields}"
        in report[tid_of(version, "exception")]
    )
    assert "Current exception" not in report[tid_of(version, HANDLED)]


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_threads_have_their_whole_managed_names(version):
    found = CLI.stacks(core_of(version))

    assert found[tid_of(version, HANDLED)].name == "a thread with a name longer than the kernel keeps"


def test_bt_full_in_gdb(gdb):
    version = dotnet.NEWEST
    commands = [
        step for scene in ("others", "locals") for step in (select_thread(tid_of(version, scene)), "bt -full")
    ]

    _, others, _, in_loop = gdb.run_each(core_of(version), *commands)

    assert innermost_method(others).arguments == ARGUMENTS["others"]
    assert [line.strip() for line in in_loop.partition("(seed=21)")[2].split("\n")[1:5]] == LOCALS


def test_full_stacks_in_every_debugger(debugger):
    version = dotnet.NEWEST

    text = debugger.run(core_of(version), f"mixbt stacks --full --thread {tid_of(version, 'structs')}")

    assert innermost_method(text).arguments == ARGUMENTS["structs"]


@functools.cache
def frames_with(option, version, scene):
    """The lines under each method of the program in `clr-frames`."""
    _, text = GDB.run_each(core_of(version), select_thread(tid_of(version, scene)), f"clr-frames {option}")
    blocks = re.findall(r"^#.*\[clr\] Values\.Program\.(\w+) .*\n((?: .*\n)*)", text, re.MULTILINE)
    return {method: body.splitlines() for method, body in blocks}


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_roots_are_the_objects_that_the_program_holds(version):
    frames = frames_with("--roots", version, "roots")

    def roots(method):
        return [ROOT.fullmatch(line) for line in frames[method]]

    assert sorted(root["value"] for root in roots("Many")) == [f'"mmm!?{letter}"' for letter in "abcdefg"]
    assert {root["label"]: root["value"] for root in roots("Optimised")} == {
        "kept": '"kkkk"',
        "made": '"mmm"',
    }
    assert {root["value"] for root in roots("Interruptible")} <= {'"mmm!"', '"mmm!?"'}
    assert {
        root["label"]: root["value"] for root in roots("Pinning") if "reference" not in root["label"]
    } == {"bytes, untracked": "System.Byte[2] {7, 8}"}
    assert ("reference, pinned untracked", "System.Byte[2] {7, 8}") in [
        root.groups() for root in roots("Pinning")
    ]


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_slots_cover_the_frame(version):
    lines = [line.split(maxsplit=2) for line in frames_with("--slots", version, "structs")["Structs"]]

    addresses = [int(address.rstrip(":"), 16) for address, _, _ in lines]
    words = {label: int(word, 16) for _, word, label in lines}
    assert addresses == list(range(addresses[0], addresses[-1] + 8, 8))
    assert [label for _, _, label in lines[-2:]] == ["saved rbp", "return address"]
    assert words["small = Values.Point {...}"] == (-4 & 0xFFFFFFFF) << 32 | 3
    assert words["some = 7"] & 0xFFFFFFFF000000FF == 7 << 32 | 1


def test_where_gives_the_method_its_rule_and_its_stack_map():
    version = dotnet.NEWEST
    stack = CLI.stacks(core_of(version))[tid_of(version, "roots")]
    (frame,) = (frame for frame in stack.frames if frame.function == "Values.Program.Optimised")

    text = GDB.run(core_of(version), f"mixbt where {frame.pc:#x}")

    assert "JIT code" in text
    assert f"Values.cs:{frame.line}" in text
    roots = frames_with("--roots", version, "roots")["Optimised"]
    assert re.findall(r"reference: (\w+)", text) == [line.split()[1].rstrip(":") for line in roots]
