"""Under GDB the plugin never loses the process, and gives no wrong value."""

import contextlib
import re

import pytest

from tests.support import (
    album,
    dap,
    differential_programs,
    mi,
    programs,
    terminals,
)
from tests.support.frontends import GDB, GDB12, GDB14, GDB18
from tests.support.gdb_differential import comparable
from tests.support.gdb_frontend import SETTINGS
from tests.support.hazards import LENGTH_LINE, crowd, hazards

CANNOT_BE_SET = re.compile(r"mixbt: breakpoint \d+ cannot be set: (\S+) is managed code")
PENDING = "python print([point.pending for point in gdb.breakpoints() if point.location])"


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def values(outputs):
    return [re.sub(r"^\$\d+ = ", "", output).strip() for output in outputs]


@pytest.mark.parametrize(
    ("gdb", "fault", "function"),
    [
        (GDB, "overflow", "Java_Hazards_overflow"),
        (GDB18, "blocked", "Java_Hazards_faultWhileBlocked"),
        (GDB12, "default", "[hotspot] Hazards.length"),
        exhaustive(GDB18, "overflow", "Java_Hazards_overflow"),
        exhaustive(GDB14, "blocked", "Java_Hazards_faultWhileBlocked"),
        exhaustive(GDB18, "default", "[hotspot] Hazards.length"),
    ],
)
def test_ordinary_signals_pass_and_a_fault_with_no_handler_reaches_an_editor(gdb, fault, function):
    transcript = mi.transcript(gdb, hazards(fault))

    assert transcript.program_output == "outlived a broken pipe\nwoke a reader\n"
    stops = re.findall(r'\*stopped,reason="([\w-]+)",signal-name="(\w+)".*?func="(.*?)"', transcript.loading)
    assert stops == [("signal-received", "SIGSEGV", function)]


def test_the_stop_names_the_method_and_print_is_right_or_refuses(gdb):
    right = {
        "print zero": "0.0",
        "print no": "false",
        "print values": "null",
        "print zero ? 1 : 2": "2",
        "print no ? 1 : 2": "2",
        "print values ? 1 : 2": "2",
        "print zero + 0.5": "0.5",
        "python print(bool(gdb.selected_frame().read_var('no')))": "False",
    }
    disturbances = (
        "break exit",
        "info threads",
        "x/i 0",
        "frame 99",
        "bt -no-filters",
        "until nowhere",
        "next",
    )
    commands = [*right, *(step for each in disturbances for step in (each, "output zero"))]
    with_display = ("display 1", "output zero", "print zero == 0", "info args")
    transcript = gdb.transcript(hazards("default"), *commands, *with_display)

    assert re.search(rf"in \[hotspot\] Hazards.length \(values=null, .*:{LENGTH_LINE}\n", transcript.loading)
    assert values(transcript.outputs[: len(right)]) == list(right.values())
    *after_each, _, beside_display, printed, arguments = transcript.outputs[len(right) :]
    assert after_each[1::2] == ["0.0"] * len(disturbances)
    assert beside_display == "0.0"
    assert values([printed]) == ["1"]
    assert arguments == "values = null\nno = false\nzero = 0.0\n"


def test_examining_memory_takes_no_managed_name_for_a_c_symbol(gdb):
    commands = ("display 1", "x/d &counter", "up 3", "x/d &counter", "output counter")
    _, in_c, _, refused, value = gdb.run_each(
        differential_programs.launch("jni"), *commands, before=["break inner"]
    )

    assert "<counter>:" in in_c
    assert re.match(r"mixbt: `\w+` would be taken for a C symbol here", refused)
    assert value == "1"


def test_references_are_true_and_never_compared_by_their_handles(gdb):
    commands = ("print path ? 1 : 2", "print page == widths", "print path != null", "output path == widths")
    _, *outputs, strings = gdb.run_each(album.launch(), "frame 2", *commands, "print path == page.title")
    assert values(outputs) == ["1", "0", "1", "Attempt to take address of value not located in memory."]
    assert "`path` is a string, so it can only be printed" in strings


def test_the_selected_frame_has_its_true_address(gdb):
    look = ("print/x $pc", "x/i $pc", "disassemble")
    backtrace, shown, *outputs = gdb.run_each(
        album.launch(), "bt", "frame 3", *look, "display 1", "up", *look, "frame apply 5 -q print/x $pc"
    )

    frames = gdb.parse_stack(backtrace).frames
    pc = frames[3].pc
    assert frames[2].pc == frames[4].pc == gdb.parse_stack(shown).frames[0].pc == pc
    assert gdb.parse_stack(outputs[4]).frames[0].pc == pc
    for printed, instruction, function in (outputs[:3], outputs[5:8]):
        assert printed.endswith(f" {pc:#x}\n")
        assert instruction.startswith(f"=> {pc:#x}")
        assert function == "No function contains program counter for selected frame.\n"
    assert re.findall(r"0x\w+", outputs[8]) == [hex(frame.pc) for frame in frames[:5]]


@pytest.mark.parametrize("host", ["jni", "pinvoke"])
def test_no_breakpoint_binds_to_managed_code(gdb, host):
    file, method = ("Rounds.java", "Rounds.callback") if host == "jni" else ("Rounds.cs", "Rounds.Callback")
    line = programs.line_of("round < 0", differential_programs.FOLDER / file)
    places = (f"{file}:{line}", method)
    transcript = mi.transcript(
        gdb,
        differential_programs.launch(host),
        f"up {3 if host == 'jni' else 2}",
        "frame",
        f"-break-insert -f {places[1]}",
        "watch round",
        PENDING,
        "delete 1",
        "-exec-continue",
        before=["break inner", f"break {places[0]}"],
    )

    assert f"{method} (round=0) at {file}:{line}" in transcript.outputs[1]
    assert tuple(CANNOT_BE_SET.findall(transcript.loading + transcript.outputs[2])) == places
    assert "cannot be set on a managed variable" in transcript.outputs[3]
    assert transcript.outputs[4].startswith("[False, True, True]\n")
    assert re.findall(r'\*stopped,reason="(\w+)"', transcript.outputs[6]) == ["exited"]
    assert transcript.program_output == differential_programs.undebugged(host).output


def test_a_breakpoint_at_the_pc_of_a_managed_frame_stays_there(gdb):
    launch = differential_programs.launch("pinvoke")
    _, _, _, variable, _, _, stop = gdb.run_each(
        launch,
        *("delete", "up 2", "hbreak *$pc", "print counter", "down", "up", "continue"),
        before=["break inner"],
    )
    assert values([variable]) == ["1"]
    assert "[clr] Rounds.Callback (round=0)" in stop


def test_a_condition_is_right_or_refused(gdb):
    conditions = "python print([point.condition for point in gdb.breakpoints() if point.location])"
    _, _, by_name, _, later, _, kept, _, stop, _, failed = gdb.run_each(
        differential_programs.launch("pinvoke"),
        *("delete", "up 2", "hbreak *$pc if counter == 1", "hbreak *$pc", "condition $bpnum counter == 1"),
        *("frame", conditions, 'condition $bpnum $mixbt("round") == 3', "continue"),
        *('condition $bpnum $mixbt("round.x")', "continue"),
        before=["break inner"],
    )
    assert "cannot use the managed variable `counter`" in by_name
    assert "cannot use the managed variable `counter`" in later
    assert kept == "[None]\n"
    assert "[clr] Rounds.Callback (round=3)" in stop
    assert "Error in testing" in failed
    assert "[clr] Rounds.Callback (round=4)" in failed


def test_a_watchpoint_in_a_managed_frame_is_refused_only_for_a_managed_name(gdb):
    native, managed = ("::counter", "'work.c'::counter", "-l tally.sum"), ("counter", "tally.sum>counter")
    managed += ('$mixbt("round")',)
    watches = (f"watch {each}" for each in (*native, *managed))
    watched = "python print([point.expression for point in gdb.breakpoints() if point.expression])"
    *_, kept = gdb.run_each(
        differential_programs.launch("pinvoke"), "up 2", *watches, "frame", watched, before=["break inner"]
    )
    assert kept == f"{[each.replace('-l ', '-location ') for each in native]}\n"


@pytest.mark.parametrize("gdb", [GDB, GDB18, exhaustive(GDB12)])
def test_list_and_break_keep_their_place_while_symbols_come_and_go(gdb):
    visit = "frame apply all -q -s print nothing"
    commands = ("list", visit, "list", "list jni.c:1", visit, "list", visit, "break 5")
    commands += ("frame 0", visit, "list")
    launch = differential_programs.launch("jni")
    alone = launch._replace(passed_signals=differential_programs.OWN_SIGNALS["jni"])
    ours = gdb.run_each(launch, *commands, before=["break inner"])
    expected = gdb.run_each(alone, *commands, plugin=False, before=["break inner"])
    assert list(map(comparable, ours)) == list(map(comparable, expected))


def test_an_editor_keeps_the_place_after_the_program_has_exited(gdb):
    commands = ("delete", "-exec-continue", "print tally", "break 5")
    launch = differential_programs.launch("jni")
    alone = launch._replace(passed_signals=differential_programs.OWN_SIGNALS["jni"])
    before = ["set confirm off", "break inner"]
    ours = mi.transcript(gdb, launch, *commands, before=before).outputs
    expected = mi.transcript(gdb, alone, *commands, plugin=False, before=before).outputs
    assert list(map(comparable, ours)) == list(map(comparable, expected))


@pytest.mark.parametrize("host", ["jni", "pinvoke"])
def test_a_breakpoint_at_a_callers_pc_stays_there_while_symbols_come_and_go(gdb, host):
    commands = ("up", "break *$pc", "frame apply all -q -s print nothing", "delete 1", "-exec-continue")
    launch = differential_programs.launch(host)
    alone = launch._replace(passed_signals=differential_programs.OWN_SIGNALS[host])
    before = ["set confirm off", "break leaf"]
    ours = mi.transcript(gdb, launch, *commands, before=before).outputs
    expected = mi.transcript(gdb, alone, *commands, plugin=False, before=before).outputs
    assert comparable(ours[-1]) == comparable(expected[-1])


def test_a_refused_step_leaves_finish_as_it_was(gdb):
    launch = differential_programs.launch("pinvoke")
    *_, refusal, _, top = gdb.run_each(
        launch, "delete", "finish", "step", "finish", "bt 1", before=["break inner"]
    )
    assert refusal == "Cannot find bounds of current function\n"
    assert gdb.parse_stack(top).functions == ["Rounds.Callback"]


def test_a_step_from_an_editor_stops_where_c_returns_into_managed_code(gdb):
    last_line = album.line_of("count_once(step);", album.FOLDER / "album.c") + 1
    (stop,) = mi.transcript(gdb, album.launch(), "-exec-step", before=[f"break album.c:{last_line}"]).outputs
    assert re.findall(r'reason="([\w-]+)".*?func="(.*?)"', stop) == [
        ("end-stepping-range", "[hotspot] Album.count")
    ]


@pytest.mark.parametrize("rest_millis", [0, 10])
def test_a_call_outlives_other_threads_signals_and_the_process_a_real_fault(gdb, rest_millis):
    transcript = gdb.transcript(
        crowd("end", rest_millis),
        *("delete", "print Java_Crowd_pause()", "print Java_Crowd_crash()", "bt 1", "return 0", "continue"),
        before=["break Java_Crowd_pause", "set confirm off"],
    )
    _, returned, crashed, top, _, ended = transcript.outputs

    assert values([returned]) == ["1"]
    assert crashed.count("received signal SIGSEGV") == 1
    assert gdb.parse_stack(top).functions == ["Java_Crowd_crash"]
    assert (transcript.program_output, "exited normally" in ended) == ("finished\n", True)


@pytest.mark.parametrize("rest_millis", [0, 10])
def test_a_crash_among_other_threads_signals_reaches_an_editor_as_the_one_signal(gdb, rest_millis):
    transcript = mi.transcript(gdb, crowd("crash", rest_millis), "show scheduler-locking")
    stops = re.findall(r'\*stopped,(.*?),.*?func="(.*?)"', transcript.loading)
    assert stops == [('reason="signal-received"', "Java_Crowd_crash")]
    assert '"replay"' in transcript.outputs[0]


@pytest.mark.parametrize("rest_millis", [0, 10])
def test_a_crash_among_other_threads_signals_is_a_signal_on_the_command_line(gdb, rest_millis):
    listen = "python gdb.events.stop.connect(lambda event: print('event:', type(event).__name__))"
    transcript = gdb.transcript(
        crowd("crash", rest_millis), "show scheduler-locking", "bt 1", before=[listen]
    )
    assert gdb.parse_stack(transcript.outputs[1]).functions == ["Java_Crowd_crash"]
    assert re.findall(r"event: (\w+)", transcript.loading) == ["SignalEvent"]
    assert re.findall(r"received signal (\w+).*\n(?:\[.*\n)?.*?(\w+) \(", transcript.loading) == [
        ("SIGSEGV", "Java_Crowd_crash")
    ]
    assert '"replay"' in transcript.outputs[0]


def test_in_non_stop_mode_only_the_crashed_thread_stops(gdb):
    list_stopped = "python print([t.num for t in gdb.selected_inferior().threads() if t.is_stopped()])"
    with mi.session(gdb, None, before=["set non-stop on", "set mi-async on"]) as (client, _):
        for command in gdb.load_subject(crowd("crash", 10), "/dev/null")[:-1]:
            client.send(command)
        client.send("-exec-run", wait=False)
        stop, stopped = client.wait_for_stop(), client.send(list_stopped, wait=False)
    assert re.findall(r'\*stopped.*?func="(.*?)"', stop) == ["Java_Crowd_crash"]
    assert "[2]\n" in stopped


def test_c_frames_keep_all_that_gdb_alone_shows(gdb):
    launch = hazards("overflow")
    commands = ("bt 3", "bt -full 2", "bt -frame-info source-and-location 2", "thread apply 2 -q bt 2")
    alone = launch._replace(passed_signals=("SIGPIPE", "SIG62"))
    before = ["break Java_Hazards_overflow", "ignore 1 3", "handle SIGSEGV nostop noprint pass"]

    def without_junk(outputs):
        return [re.sub(r"room = .*", "", output) for output in outputs]

    expected = gdb.run_each(alone, *commands, plugin=False, before=before)
    assert without_junk(gdb.run_each(launch, *commands, before=before)) == without_junk(expected)


@contextlib.contextmanager
def stopped_under_dap(launch):
    program, *arguments = map(str, launch.argv)
    settings = ("set auto-load off", "set debug-file-directory", GDB18.load_plugin, f"dir {album.FOLDER}")
    options = [word for setting in settings for word in ("-iex", setting)]
    with dap.serving([GDB18.program, "-nx", "-q", *options, "--interpreter=dap"]) as client:
        client.request("initialize", adapterID="gdb")
        client.send("launch", program=program, args=arguments)
        client.request("configurationDone")
        yield client, client.event("stopped")


def test_dap_is_told_of_a_crash_among_other_threads_signals():
    with stopped_under_dap(crowd("crash", 0)) as (client, stop):
        frames = client.request("stackTrace", threadId=stop["threadId"])["stackFrames"]
    assert (stop["reason"], frames[0]["name"]) == ("signal", "Java_Crowd_crash")


def test_dap_evaluates_in_managed_frames_and_verifies_no_managed_breakpoint():
    with stopped_under_dap(album.launch()) as (client, stop):
        frames = client.request("stackTrace", threadId=stop["threadId"])["stackFrames"]

        def evaluate(level, context, expression):
            request = {"expression": expression, "frameId": frames[level]["id"], "context": context}
            return client.request("evaluate", **request)["result"]

        results = [
            evaluate(3, "hover", "page"),
            evaluate(4, "watch", "page + 1"),
            evaluate(0, "hover", "rows"),
            evaluate(2, "hover", "path"),
            evaluate(2, "hover", "page.title"),
            evaluate(2, "watch", "widths[1] * page.number"),
        ]
        source = {"path": str(album.SOURCE)}
        reply = client.request("setBreakpoints", source=source, breakpoints=[{"line": frames[2]["line"]}])

    assert stop["reason"] == "signal"
    assert results == ["1", "3", "480", '"cat.png"', '"größe"', "16"]
    assert [point["verified"] for point in reply["breakpoints"]] == [False]


@pytest.mark.parametrize("gdb", [GDB, GDB18])
def test_on_a_terminal_bt_has_its_colours_and_enter_repeats_up(gdb):
    commands = [*SETTINGS, gdb.load_plugin, *gdb.load_subject(album.launch(), "/dev/null")]
    argv = [gdb.program, "-nx", "-q", *(word for command in commands for word in ("-ex", command))]
    with terminals.running(argv, prompt=r"nowhere \+ rows;\n.*\(gdb\) ") as terminal:
        terminal.type("bt 2\n", r"follow...\)\n.*\(gdb\) ")
        coloured = re.findall(rb"\x1b\[33[\d;]*m(.*?)\x1b", terminal.last_output)
        terminal.type("frame 99\n", r"No frame at level 99.\n.*\(gdb\) ")
        terminal.type("up\n", r"#1 .*Album.crash")
        repeated = terminal.type("\n", r"#2 .*\n")
    assert coloured == [b"Java_Album_crash", b"[hotspot] Album.crash"]
    assert "Album.décode" in repeated
