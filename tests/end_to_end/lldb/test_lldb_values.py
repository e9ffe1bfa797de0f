"""Paths at the Tab key and in an editor, and a Python frame that is frame 0."""

import pytest

from tests.support import album, differential_programs, lldb_dap, programs, python, scratch, terminals
from tests.support.frontends import LLDB19, LLDB22
from tests.support.lldb_frontend import SETTINGS, completing


def test_tab_completes_paths_and_scripts_still_get_values():
    lines = ("mixbt print pa", "mixbt print page.", "p page.ti", "print page.title.", "v wid")
    script = "script print(lldb.frame.GetVariables(True, True, False, False)['rows'][0].value, flush=True)"
    _, *offers, rows = LLDB22.run_each(album.launch(), "f 2", *map(completing, lines), script)

    assert [each.split() for each in offers] == [
        ["page", "path"],
        ["page.number", "page.title"],
        ["page.title"],
        ["page.title.length"],
        ["widths"],
    ]
    assert rows == "480\n"


def test_tab_in_a_terminal_does_not_wait_for_the_status_line():
    steps = (
        *SETTINGS,
        LLDB22.load_plugin,
        *LLDB22.load_subject(album.launch(), scratch.new_folder("log") / "out"),
    )
    argv = [LLDB22.program, "-x", *(word for step in steps for word in ("-O", step))]
    with terminals.running(argv, r"stop reason[\s\S]*\(lldb\)") as terminal:
        terminal.type("f 2\n", r"Album.java:\d+[\s\S]*\(lldb\)")
        assert 'page.title = "größe"' in terminal.type("p page.ti\t\n", "page.title = .*\n|error")


def test_an_editor_watches_hovers_and_completes_paths():
    page = 'Album$Page {number = 4, title = "größe"}'
    watches = {
        "page": page,
        "path": '"cat.png"',
        "page.title": '"größe"',
        "widths[1]": "4",
        "page.number + rows": "484",
        "rows / (page.number - 4)": "<the expression divides by zero>",
        "page == null": "false",
        "Integer.MAX_VALUE": "2147483647",
        "page.absent": "<Album$Page has no field absent; it has number, title>",
        "&page.number": "<a managed variable has no address>",
        "rows + (int)getpid() * 0": "480",
    }
    with lldb_dap.stopped(album.launch()) as editor:
        frame = editor.frame("Album.décode")

        assert editor.evaluate(frame, "page.title", "hover") == '"größe"'
        assert editor.completions(frame, "page.ti") == ["page.title"]
        assert editor.completions(frame, "`mixbt print page.") == ["page.number", "page.title"]
        assert {text: editor.evaluate(frame, text) for text in watches} == watches
        assert editor.evaluate(frame, "page.title") == '"größe"'
        scope = editor.client.request("scopes", frameId=frame["id"])["scopes"][0]["variablesReference"]
        variables = editor.client.request("variables", variablesReference=scope)["variables"]
        assert [each["value"] for each in variables] == ['"cat.png"', "480", "int[3] {3, 4, 5}", page]


@pytest.mark.parametrize("lldb", [LLDB22, pytest.param(LLDB19, marks=pytest.mark.exhaustive)])
def test_a_python_frame_0_is_used_with_no_backtrace_first(lldb):
    source = python.SOURCES / "returns.py"
    in_loop = (
        "next(each.pc for each in mixbt.current().threads()[0].frames() if '_EvalFrame' in each.function)"
    )
    arrive = (f"script lldb.target.BreakpointCreateByAddress({in_loop}) and None", "continue")
    uses = ("p text", "frame variable", "list", "register read sp", "f 0", "p/x $sp", "p text")
    outputs = lldb.run_each(python.launch(12, source), *arrive, *uses, before=["b parked"])
    text, variables, listing, register, _, sp, again = outputs[len(arrive) :]

    assert text == again == 'text = "tea"\n'
    assert variables == 'text = "tea"\ncount = 3\n'
    assert f"-> {programs.line_of('library.parked', source)} " in listing
    assert int(register.split()[2], 16) == int(sp.split()[-1], 16)


@pytest.mark.parametrize("lldb", [LLDB22, LLDB19])
def test_in_a_managed_frame_c_globals_work_each_time_and_sums_with_no_value_are_refused(lldb):
    sums = ("p tally.rounds + 1", "p tally.rounds + 2", "p twice(round + 3)", "p tally.rounds + 3")
    guarded = "p round ? 1 / round : 4"
    refused = ("p 1 / round", "p/x counter % round", "p counter << 64", "expression 1 >> round - 1")
    _, *outputs = lldb.run_each(
        differential_programs.launch("jni"), "f 3", *sums, guarded, *refused, before=["b inner"]
    )

    assert [each.split()[-1] for each in outputs[:5]] == ["1", "2", "6", "3", "4"]
    assert [each.removeprefix("error: mixbt: the expression ") for each in outputs[5:]] == [
        *["divides by zero\n"] * 2,
        "shifts by too many bits\n",
        "shifts by a negative count\n",
    ]
