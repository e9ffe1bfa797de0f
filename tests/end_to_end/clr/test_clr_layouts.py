"""Shifts each entry of the per-release tables in turn. Nothing may be wrong, or lost in silence."""

import functools
import json
import re
from unittest import mock

import pytest

from mixbt.api.processes import Process
from mixbt.commands.render_json import json_report
from mixbt.commands.report import take_snapshots
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.render.values import Limits
from mixbt.runtimes.clr.layout.releases import RELEASES
from mixbt.walk.session import Session
from tests.support import cores, dotnet, dotnet_ledger, tools

# An entry moves by its own width. The rest are words.
WIDTHS = {
    1: "ChunkIndex InternalCorElementType",
    2: "Flags3AndTokenRemainder MethodDesc.Flags FlagsAndTokenRange NumGenericArgs "
    "NumVirtuals NumDicts NumTypeArgs",
    4: "Flags NumUnwindInfos UnwindInfos LocalCount PatchpointInfo.! ExtendedFlags MTFlags BaseSize "
    "MTFlags2 Count Data Size MDImportIsRW PreemptiveGCDisabled State "
    "m_StringLength m_FirstChar m_NumComponents",
}
WITHHELD_NAMES = re.compile(r"<unknown method>|<dynamic method>|IL_STUB|.*!0x0[26]\w{6}.*")
NOTE = re.compile("known layout|the symbols in .* cannot be read")
# No check need fail for these, though nothing wrong may be shown. By type or by entry.
EXCUSED = {
    # These programs make none. tests/runtimes/clr/test_clr_frame_chain.py shifts them on laid-out memory.
    *("ResumableFrame", "HijackFrame", "HijackArgs", "FuncEvalFrame", "DebuggerEval"),
    *("FramedMethodFrame", "TransitionBlock"),
    # A neighbour serves as well: the size of the buffer, a mask of no bits, another view of the same file.
    *("CGrowableSymbolStream.Size", "ModuleLookupMap.SupportedFlagsMask", "PEImage.LoadedImageLayout"),
}
NOT_IN_RELEASE = {
    8: {"DynamicMetadata", "SoftwareExceptionFrame"},
    9: {"SoftwareExceptionFrame"},
    10: {"HelperMethodFrame"},
}


def width(entry):
    names = (entry, entry.partition(".")[2])
    return next((size for name in names for size, listed in WIDTHS.items() if name in listed.split()), 8)


@functools.cache
def programs(version):
    scenes = dotnet.launch("Scenes", "crash", version=version, env=dotnet.plugin_environment())
    return [cores.kernel_core(scenes), cores.kernel_core(dotnet.launch("Values", "crash", version=version))]


@functools.cache
def opened(core):
    """Native code is read only once, which is most of the work."""
    return Session(Target(CoreSource(str(core.path))), ())


def report(core):
    target = opened(core).target
    target.resumed()
    session = Session(target, ())
    session.lookup = opened(core).lookup
    process, problems = Process(lambda: session), []
    # Fields are compared, since a view that cannot be read gives way to them.
    no_views = mock.patch("mixbt.render.values.view_of", return_value=None)
    with mock.patch.object(target, "report", problems.append), no_views:
        taken = take_snapshots(process, None, Limits(width=None))
    stacks = [stack._replace(entries=list(snapshot.managed_frames())) for stack, snapshot in taken]
    return json.loads(json_report(process, stacks)) | {"problems": problems + session.problems()}


true_report = functools.cache(report)


def is_part_of(shown, truth):
    """Whether a value is the true one, with perhaps some parts of it left out."""
    if shown is None or truth is None:
        return shown is None
    known = re.split(r"<[a-z][a-z ]+>|\{\.\.\.\}|\{<fields>.*?\}", shown)
    # An enum whose type cannot be found shows as its number.
    pattern = re.sub(r"(?<==\\ )\d+\b", r"(\g<0>|[A-Z]\\w*(?: \\| \\w+)*)", ".*".join(map(re.escape, known)))
    return re.match(pattern, truth) is not None


def wrong_parts(frame, true_frames):
    truth = true_frames.get(frame["sp"])
    if truth is None:
        return [frame]
    wrong = [frame[key] for key in ("line", "offset") if frame[key] not in (None, truth[key])]
    name, true_name = frame["function"], truth["function"]
    if "__Canon" in name:
        name, true_name = map(dotnet.without_generics, (name, true_name))
    if name != true_name and not WITHHELD_NAMES.fullmatch(name):
        wrong.append(name)
    for kind in ("arguments", "locals"):
        values = {variable["name"]: variable["value"] for variable in truth.get(kind, ())}
        shown = [variable for variable in frame.get(kind, ()) if variable["name"] in values]
        wrong += [each for each in shown if not is_part_of(each["value"], values[each["name"]])]
    return wrong


def assert_nothing_wrong(core):
    """Returns whether a check failed."""
    shown, truth = report(core), true_report(core)
    true_threads = {thread["tid"]: thread for thread in truth["threads"]}
    for thread in shown["threads"]:
        true_thread = true_threads[thread["tid"]]
        true_frames = {frame["sp"]: frame for frame in true_thread["frames"]}
        methods = [frame for frame in thread["frames"] if frame["runtime"] == "clr"]
        assert [part for frame in methods for part in wrong_parts(frame, true_frames)] == []
        assert thread["name"] in (true_thread["name"], None, truth["threads"][0]["name"], "dotnet")
        assert is_part_of(thread["exception"], true_thread["exception"])
    has_note = any(map(NOTE.search, shown["problems"]))
    assert has_note or shown["threads"] == truth["threads"], shown["problems"]
    return has_note


def described(version):
    """The entries that a release's own descriptor overrides. .NET 8 has none."""
    library = (tools.dotnet_runtime(version) / "libcoreclr.so").read_bytes()
    found = re.search(rb'\{"version":[^\0]+', library)
    types = json.loads(found[0])["types"] if found else {}
    return {f"{name}.{field}" for name, fields in types.items() for field in fields}


def fails_its_check(version, table, entry, step):
    for core in programs(version):
        true_report(core)
    with mock.patch.dict(table, {entry: table[entry] + step}):
        return sum(map(assert_nothing_wrong, programs(version))) > 0


@pytest.mark.parametrize(
    ("version", "direction"),
    [
        pytest.param(
            version, direction, marks=() if (version, direction) == (8, 1) else pytest.mark.exhaustive
        )
        for version in RELEASES
        for direction in (1, -1)
    ],
)
def test_each_shifted_offset(version, direction, subtests):
    table = RELEASES[version].offsets
    for entry in sorted(table.keys() - described(version)):
        step = direction * width(entry)
        if table[entry] + step >= 0:
            with subtests.test(entry):
                assert fails_its_check(version, table, entry, step) or is_excused(version, entry)


def is_excused(version, entry):
    return not {entry, entry.partition(".")[0]}.isdisjoint(EXCUSED | NOT_IN_RELEASE[version])


@pytest.mark.parametrize("version", RELEASES)
def test_moved_globals_and_vtables_are_found(version):
    release = RELEASES[version]
    (core, _) = programs(version)
    truth = true_report(core)
    moved = release._replace(dac_globals={name: index + 1 for name, index in release.dac_globals.items()})
    if release.vtables_after_frames:
        moved = moved._replace(vtables_after_frames=release.vtables_after_frames + 1)

    with mock.patch.dict(RELEASES, {version: moved}):
        assert report(core) == truth
    assert truth["problems"] == []


@pytest.mark.parametrize("version", RELEASES)
def test_no_check_fails_at_any_moment_of_a_throw(version):
    program = dotnet.command([tools.dotnet(version), dotnet.assembly("Throwing", support=False)])
    stretches = 0

    with dotnet.running(program) as process:
        for session, _ in dotnet_ledger.whole_process(process.pid, 100):
            stretches += len(session.runtimes[0].unwound.all())
            assert list(filter(NOTE.search, session.problems())) == []

    assert stretches > 0
