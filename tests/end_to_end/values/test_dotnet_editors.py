"""Tab and the editors' protocols on .NET's objects, structs and generic classes."""

import re

import pytest

import mixbt
from tests.support import editors, frontends, mi, views
from tests.support.lldb_frontend import completing
from tests.support.subjects import Attach

HOLD = "Shop.Views.Hold"


@pytest.fixture(scope="module")
def program():
    with views.running_dotnet(10) as running:
        yield running


@pytest.fixture(scope="module")
def selection(program):
    with mixbt.attach(program.pid, debug_directories=[]) as process:
        functions = [frame.function for frame in process.thread(program.pid).frames()]
    return f"frame {functions.index(HOLD)}"


def test_gdb_completes_paths(program, selection):
    endings = {
        "p this.orders[1].Buyer.Na": "me",
        "p orders[order.Id - 6].Bu": "yer",
        "p triples[^1].": ["A", "B", "C"],
        "p 1 + Cache<int>.Hi": "ts",
        "p many[order.I": "d",
        'p all["list"].Cou': "nt",
        "mixbt print Shop.Conf": "ig",
    }
    commands = [f"complete {typed}" for typed in endings]
    _, *outputs = frontends.GDB.run_each(Attach(program.pid), selection, *commands)

    assert [output.splitlines() for output in outputs] == [
        [typed + each for each in ([ending] if isinstance(ending, str) else ending)]
        for typed, ending in endings.items()
    ]


def test_lldb_completes_paths(program, selection):
    lines = map(completing, ("p order.Pa", "mixbt print order."))
    select = selection.replace("frame", "frame select")
    _, *offers = frontends.LLDB22.run_each(Attach(program.pid), select, *lines)

    assert [each.split() for each in offers] == [
        ["order.Paid"],
        ["order.Buyer", "order.Id", "order.Paid", "order.Total"],
    ]


def test_a_nullable_is_null_only_if_it_has_no_value(program, selection):
    _, truth, refusal = frontends.GDB.run_each(
        Attach(program.pid),
        selection,
        "p Config.Nought != null && Config.None == null && Config.Next == null && discount != null",
        "p Config.None == 0",
    )

    assert truth == "$1 = 1\n"
    assert "`Config.None` has no value" in refusal


def test_mi_opens_a_span_of_structs(program, selection):
    *_, fields = mi.transcript(
        frontends.GDB,
        Attach(program.pid),
        "-enable-pretty-printing",
        selection,
        "-var-create it * triples",
        "-var-list-children it 1 2",
        "-var-list-children --all-values it.[1]",
    ).outputs

    assert re.findall(r'exp="(\w+)",numchild="0",value="(.*?)"', fields) == [
        ("A", "0"),
        ("B", "0"),
        ("C", "6"),
    ]


@pytest.mark.parametrize("debugger", [frontends.GDB18, frontends.LLDB22])
def test_dap_opens_and_watches(debugger, program):
    with editors.attached(debugger, program.pid, HOLD) as editor:
        variables = editor.variables()
        triple = editor.opened(editor.opened(variables["triples"])["[1]"])
        stock = editor.opened(variables["stock"])
        page = editor.opened(editor.watch("many"), start=4, count=2)
        watched = [
            editor.watch(text)["result"] for text in ("Cache<int>.Hits + span[^1]", "orders[1].Buyer.Name")
        ]

    assert editors.values(triple) == {"A": "0", "B": "0", "C": "6"}
    assert (list(stock), editors.values(page)) == (['["tea"]', '["jam"]', "[raw]"], {"[4]": "0", "[5]": "55"})
    assert (watched, variables["price"]["value"]) == (["3", '"Ada"'], "1.25")
    assert variables["order"]["type"] == "Shop.Order"
