"""LLDB's own commands on managed frames, and what an editor gets."""

import re
import shutil

import pytest

from tests.support import album, cores, dap, java, tools
from tests.support.album import AT_THE_CRASH, line_of
from tests.support.ark import Capture
from tests.support.frontends import LLDB19, LLDB22
from tests.support.subjects import Launch

SOURCES = f'settings set target.source-map . "{album.FOLDER}"'
CRASH_LINE = line_of("= crash(rows)")
VARIABLES = {
    "path": '"cat.png"',
    "rows": "480",
    "widths": "int[3] {3, 4, 5}",
    "page": 'Album$Page {number = 4, title = "größe"}',
}


def variables(text):
    return dict(re.findall(r"^(?:\(.*?\) )?(\w+) = (.*)$", text, re.MULTILINE))


def shown(lldb, text):
    (frame,) = lldb.parse_stack(text).frames
    return frame.number, *frame.brief


def test_selecting_a_frame_shows_it_with_its_source_and_variables(lldb):
    commands = ("frame select 2", "frame variable", "p rows", "source list", "up 2", "frame info", "down")
    selected, values, printed, listing, outer, info, back, backtrace = lldb.run_each(
        album.launch(), *commands, "bt 5", before=[SOURCES]
    )

    assert shown(lldb, selected) == (2, *AT_THE_CRASH[1])
    assert '(path="cat.png", rows=480)' in selected
    assert re.search(rf"^-> {CRASH_LINE}\s+int result = crash\(rows\);$", selected, re.MULTILINE)
    assert variables(values) == VARIABLES
    assert len(values.splitlines()) == len(VARIABLES)
    assert printed.endswith(" 480\n")
    assert "static int turn(int page)" in listing
    # All three are at one address, in the interpreter.
    assert shown(lldb, outer) == shown(lldb, info) == (4, *AT_THE_CRASH[3])
    assert shown(lldb, back) == (3, *AT_THE_CRASH[2])
    assert re.findall(r"\* frame #(\d+)", backtrace) == ["3"]


@pytest.mark.parametrize("options", [(), ("-Xcomp", "-XX:CompileOnly=Album::*")], ids=["interpreted", "jit"])
def test_native_frames_beyond_managed_ones_have_their_variables(lldb, options):
    launch = album.launch(*options)
    number = lldb.parse_stack(lldb.run(launch, "bt")).functions.index("Java_Album_visit")
    selected, doubled, evaluated, after, caller = lldb.run_each(
        launch, f"f {number}", "frame variable doubled", "p doubled + (int)getpid() * 0", "bt", "up"
    )

    assert "pages=2)" in selected
    assert (doubled, evaluated) == ("(int) doubled = 4\n", "(int) 4\n")
    assert [frame.brief for frame in lldb.parse_stack(after).managed] == AT_THE_CRASH
    assert re.findall(r"\* frame #(\d+)", after) == [str(number)]
    assert shown(lldb, caller) == (number + 1, *AT_THE_CRASH[4])


def test_backtraces_of_every_extent_agree_and_off_is_untouched(lldb):
    whole, first, page, _, off, _, again = lldb.run_each(
        album.launch(), "bt", "bt 3", "bt -c 2 -s 3", "mixbt off", "bt", "mixbt on", "bt"
    )

    lines = whole.splitlines()
    assert [frame.number for frame in lldb.parse_stack(whole).frames] == list(range(len(lines) - 1))
    assert (first.splitlines(), page.splitlines()[1:], again) == (lines[:4], lines[4:6], whole)
    assert "hotspot" not in off
    assert "managed" not in off
    assert lldb.parse_stack(off).functions[:2] == ["Java_Album_crash", None]


def test_with_providers_the_frames_are_the_threads_own():
    names = "script print([(frame.idx, frame.name) for frame in lldb.thread], flush=True)"
    own, replaced, listed, modules = LLDB22.run_each(
        album.launch(), "thread backtrace", "bt", names, "script print(lldb.target.executable, flush=True)"
    )

    def frames(text):
        return [
            (frame.number, frame.pc, frame.arguments, *frame.brief)
            for frame in LLDB22.parse_stack(text).frames
        ]

    assert frames(own) == frames(replaced)
    assert [frame.brief for frame in LLDB22.parse_stack(own).managed] == AT_THE_CRASH
    assert "(3, '[hotspot] Album.turn (page=1)'), (4, '[hotspot] Album.turn (page=2)')" in listed
    assert modules.endswith("/java\n")


def test_without_providers_lldbs_own_list_marks_each_stretch():
    _, own = LLDB19.run_each(album.launch(), "bt", "thread backtrace")
    functions = LLDB19.parse_stack(own).functions
    assert functions[:2] == ["Java_Album_crash", "<managed frames>"]
    assert functions[functions.index("Java_Album_visit") + 1] == "<managed frames>"


def test_the_selection_outlasts_a_call_and_managed_registers_are_not_changed(lldb):
    commands = ("f 3", "p (int)getpid()", "frame info", "frame variable", "expression (int)getpid()", "up")
    *_, info, values, _, caller, refusal, _, _, returned = lldb.run_each(
        album.launch(), *commands, "thread return", "f 0", "thread return 7", "bt 2"
    )
    assert (shown(lldb, info), variables(values)) == ((3, *AT_THE_CRASH[2]), {"page": "1"})
    assert shown(lldb, caller) == (4, *AT_THE_CRASH[3])
    assert refusal.startswith("error: mixbt: the registers of managed frames cannot be changed")
    assert [frame.brief for frame in lldb.parse_stack(returned).frames] == AT_THE_CRASH[:2]


def test_a_library_that_is_only_under_the_sysroot_is_used(lldb, tmp_path):
    folder, sysroot = tmp_path / "my libraries", tmp_path / "sys root"
    folder.mkdir()
    *argv, library, null_checks = album.launch().argv
    core = cores.kernel_core(Launch([*argv, shutil.copy(library, folder), null_checks]))
    shutil.copytree(folder, sysroot / folder.relative_to("/"))
    shutil.rmtree(folder)

    absent, supplied = (lldb.stacks(each).stopped for each in (core, core._replace(sysroot=sysroot)))

    assert (
        [frame.brief for frame in absent.managed]
        == [frame.brief for frame in supplied.managed]
        == AT_THE_CRASH
    )
    # The core itself holds the library's names and unwind tables, but no lines or variables.
    bare, whole = (stack.frames[stack.functions.index("Java_Album_visit")] for stack in (absent, supplied))
    assert (bare.line, whole.line) == (None, line_of("CallStaticIntMethod", album.FOLDER / "album.c"))
    assert whole.arguments.endswith("pages=2")


def test_thread_backtrace_gives_the_notes_too():
    core = Capture("7.0-asm-callbacks").core(standin=False)
    replaced, own = LLDB22.run_each(core, "bt", "thread backtrace")
    notes = LLDB22.parse_stack(replaced.partition("thread #1")[2]).notes
    assert notes
    assert re.findall(r"mixbt: thread #1, after frame #\d+: (.*)", own) == notes
    assert LLDB22.parse_stack(own).managed[0].brief == LLDB22.parse_stack(replaced).managed[0].brief


def test_why_a_line_is_left_out_shows_in_every_backtrace(lldb):
    options = [
        f"-XX:CompileCommand={each}" for each in ("dontinline,Faults::record", "exclude,Faults::misuse*")
    ]
    core = cores.kernel_core(Launch(java.launch(25, "Faults", "inlined-unsafe", options=options).argv))
    replaced, own = lldb.run_each(core, "bt", "thread backtrace")

    ((number, note),) = re.findall(r"#(\d+): .* Faults.readBetweenCalls .*\nmixbt: (.*)", replaced)
    assert note.startswith("the JIT has recorded no place here")
    assert re.findall(r"mixbt: thread #\d+, after frame #(\d+).*?: (.*)", own) == [(number, note)]


def test_dap_gives_frames_sources_and_variables():
    program, *arguments = map(str, album.launch().argv)
    settings = ["settings set symbols.enable-external-lookup false", LLDB22.load_plugin]
    with dap.serving(tools.with_own_python([tools.lldb(22, "lldb-dap")])) as client:

        def stack_trace():
            return client.request("stackTrace", threadId=thread)["stackFrames"]

        def local_variables(frame):
            scope = client.request("scopes", frameId=frame["id"])["scopes"][0]
            found = client.request("variables", variablesReference=scope["variablesReference"])["variables"]
            return {variable["name"]: variable["value"] for variable in found}

        client.request("initialize", adapterID="lldb-dap", linesStartAt1=True)
        sources = [[".", str(album.FOLDER)]]
        client.send("launch", program=program, args=arguments, initCommands=settings, sourceMap=sources)
        client.event("initialized")
        client.request("setFunctionBreakpoints", breakpoints=[{"name": "Java_Album_count"}])
        client.request("configurationDone")
        thread = client.event("stopped")["threadId"]
        client.request("stepOut", threadId=thread)
        client.event("stopped")
        returned = stack_trace()
        client.request("continue", threadId=thread)
        client.event("stopped")
        frames = stack_trace()
        managed_values = local_variables(frames[2])
        (visit,) = (frame for frame in frames if frame["name"] == "Java_Album_visit")
        native_values = local_variables(visit)
        client.request("evaluate", expression="(int)getpid()", frameId=frames[0]["id"], context="watch")
        after_a_call = stack_trace()

    def managed(trace):
        named = [(re.match(r"\[hotspot\] (\S+)", frame["name"]), frame) for frame in trace]
        return [
            (name[1], frame.get("source", {}).get("path"), frame["line"]) for name, frame in named if name
        ]

    assert [name for name, _, _ in managed(returned)] == ["Album.count", "Album.main"]
    assert len({frame["id"] for frame in frames}) == len(frames)
    assert [name for name, _, _ in managed(frames)] == [name for name, _, _ in AT_THE_CRASH]
    with_lines = [(name, str(album.SOURCE), line) for name, _, line in AT_THE_CRASH if line]
    assert [place for place in managed(frames) if place[2]] == with_lines
    assert managed_values == VARIABLES
    assert (native_values["pages"], native_values["doubled"]) == ("2", "4")
    assert after_a_call == frames


@pytest.mark.parametrize("moment", ["initCommands", "console"])
def test_dap_attached_shows_every_thread(moment):
    settings = ["settings set symbols.enable-external-lookup false"]
    early = [LLDB22.load_plugin] if moment == "initCommands" else []
    with (
        java.running(17, "Threads", "3", "10") as process,
        dap.serving(tools.with_own_python([tools.lldb(22, "lldb-dap")])) as client,
    ):
        client.request("initialize", adapterID="lldb-dap")
        client.send("attach", pid=process.pid, stopOnEntry=True, initCommands=[*settings, *early])
        client.event("initialized")
        client.request("configurationDone")
        client.event("stopped")
        if not early:
            client.request("evaluate", expression=f"`{LLDB22.load_plugin}", context="repl")
        workers = [each["id"] for each in client.request("threads")["threads"] if "worker-" in each["name"]]
        traces = [client.request("stackTrace", threadId=worker)["stackFrames"] for worker in workers]

    names = [[frame["name"] for frame in trace] for trace in traces]
    assert [sum(name.startswith("[hotspot] ") for name in each) for each in names] == [10] * 3
