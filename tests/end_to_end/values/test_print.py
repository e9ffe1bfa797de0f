"""Expressions in the shell and in the debuggers' own commands."""

import json
import re
import sys

import pytest

import mixbt
from tests.support import editors, frontends, java, mi, processes, tools, views
from tests.support.subjects import Attach

STOCK = 'java.util.LinkedHashMap (2) {"tea": 3, "jam": 0}'


@pytest.fixture(scope="module")
def program():
    with views.running_java(25) as running:
        yield running


def place(program, function):
    """The kernel id of the thread that has a frame, and the frame's number."""
    with mixbt.attach(program.pid) as process:
        return next(
            (thread.tid, number)
            for thread in process.threads()
            for number, frame in enumerate(thread.frames())
            if frame.function == function
        )


def selecting(debugger, program, function):
    tid, number = place(program, function)
    if "gdb" in debugger.name:
        threads = "gdb.selected_inferior().threads()"
        return f"python next(each for each in {threads} if each.ptid[1] == {tid}).switch()", f"frame {number}"
    return "thread select 2", f"frame select {number}"


def value_in(output):
    """What follows the name, type or history number."""
    return re.sub(r"^(\(\w[\w ]*\) )?([^ {]+ = )?", "", output.strip())


def test_the_shell(program):
    def shell(*words):
        return processes.run([sys.executable, "-m", "mixbt", "print", program.pid, *words]).output.strip()

    tid, number = place(program, "shop.Views.hold")

    assert shell("stock") == shell("stock", "--thread", tid, "--frame", number) == STOCK
    assert shell("shop.Views.Config.limits", "--raw").startswith("java.util.LinkedHashMap {keySet = ")
    assert (
        shell("order", "--depth", 3) == "shop.Views$Order {id = 7, paid = false, total = 2.5, buyer = null}"
    )
    record = json.loads(shell("stock", "--json"))
    assert (record["value"], record["type"], record["count"]) == (STOCK, "java.util.LinkedHashMap", 2)
    assert [(each["name"], each["value"]) for each in record["children"]] == [
        ('["tea"]', "3"),
        ('["jam"]', "0"),
    ]


def test_print_follows_paths_and_does_sums(debugger, program):
    true = "1" if "gdb" in debugger.name else "true"
    expected = {
        "p this.orders[1].buyer.name": '"Ada"',
        "p stock": STOCK,
        'mixbt print stock["tea"]': "3",
        "p Colour": "shop.Views$Colour {RED = RED, GREEN = GREEN, $VALUES = shop.Views$Colour[2]}",
        "p orders[1].paid": "true",
        "p order.total": "2.5",
        'p order.id * stock["tea"] + 1': "22",
        "p order.total * 2 == 5 && orders[1].paid && order.buyer == null && orders[0] == order": true,
        "p Config.rate == 0.1f && Config.rate != 0.1": true,
        "p boxed + 1": "8",
        "p absent == null": true,
        'p Config.zero != null && Config.zero == 0 && null != Config.vacant && all["ids"][0] != null': true,
        'p all["classes"][0] == all["classes"][0] && all["classes"][0] != late': true,
        "p orders[boxed - order.id + 1].id * 2": "16",
        "p/x Config.level": "0xfd",
        'p orders.size() + all["subclass"].ArrayList::size': "4",
        "p shop.Views.Config.count": str(1 << 40),
    }
    refused = {
        "p order.ide": "it has id, paid, total, buyer",
        "p ordr": "the frame has this, order, stock, boxed, absent, out",
        "p sizeof(order.id)": "`order.id` is a managed value, whose size is not known",
        "p order.buyer + 1": "`order.buyer` is no number or boolean",
    }
    _, _, *outputs = debugger.run_each(
        Attach(program.pid), *selecting(debugger, program, "shop.Views.hold"), *expected, *refused
    )

    assert dict(zip(expected, map(value_in, outputs), strict=False)) == expected
    for output, reason in zip(outputs[len(expected) :], refused.values(), strict=True):
        assert reason in output


def test_gdb_completes_paths_and_keeps_its_history(gdb, program):
    commands = {
        "complete p this.orders[1].bu": "p this.orders[1].buyer\n",
        "complete p sto": "p stock\n",
        "complete mixbt print shop.Views.Conf": "mixbt print shop.Views.Config\n",
        "p/x order.id": "$1 = 0x7\n",
        "p $1 + 1": "$2 = 8\n",
        "p -pretty -- this.orders[1].buyer.name": '$3 = "Ada"\n',
        "pipe p order.id | tr 7 9": "$4 = 9\n",
        "p $nothing": "$5 = void\n",
        "p order != this && order != null": "$6 = 1\n",
        "p/x Config.mark": "$7 = 0x7a\n",
        r"python gdb.execute('define hook-call\nif 1\necho hooked:\nend\nend')": "",
        "p 8": "$8 = 8\n",
        "call 9": "hooked:$9 = 9\n",
        "p Config.rate": "$10 = 0.1\n",
        "p $10 == 0.1f": "$11 = 1\n",
        "p Config.precise": "$12 = 0.10000000149011612\n",
        "p/r boxed": "$13 = java.lang.Integer {value = 7}\n",
    }
    _, _, *outputs, refused = gdb.run_each(
        Attach(program.pid), *selecting(gdb, program, "shop.Views.hold"), *commands, "p $3 + 1"
    )

    assert dict(zip(commands, outputs, strict=True)) == commands
    assert "Cannot perform pointer math" in refused


def handles_shown(debugger, program):
    names = (
        "owner",
        "order",
        "text",
        "numbers",
        "local",
        "global",
        "weak",
        "method",
        "deleted",
        "deleted_global",
    )
    _, _, *outputs = debugger.run_each(
        Attach(program.pid),
        *selecting(debugger, program, "Java_shop_Views_handles"),
        *(f"p {name}" for name in names),
    )
    return {
        name: re.sub(r".*?\(j\w+\) 0x\w+ ", "", output.strip())
        for name, output in zip(names, outputs, strict=True)
    }


HANDLES = {
    "owner": "class shop.Views",
    "order": "shop.Views$Order {id = 7, paid = false, total = 2.5, buyer = null}",
    "text": '"tea"',
    "numbers": "int[3] {1, 2, 3}",
    "local": '"local"',
    "global": '"tea"',
    "weak": '"tea"',
    "method": "shop.Views.main",
    "deleted": "<deleted>",
    "deleted_global": "<deleted>",
}


def test_jni_handles_show_what_they_refer_to(debugger, program):
    assert handles_shown(debugger, program) == HANDLES


@pytest.mark.parametrize(
    ("vm", "options"),
    [
        (8, ""),
        *(
            pytest.param(vm, "", marks=pytest.mark.exhaustive)
            for vm in (11, 17, 21, 25, *tools.UNSTABLE_JDK_VERSIONS, java.ZERO)
        ),
        *(pytest.param(vm, "-XX:+UseZGC", marks=pytest.mark.exhaustive) for vm in (17, 25)),
    ],
)
def test_jni_handles_of_other_releases_and_all_local_ones(vm, options):
    with views.running_java(vm, *options.split()) as running:
        assert handles_shown(frontends.GDB, running) == HANDLES
        _, _, *outer, roots = frontends.GDB.run_each(
            Attach(running.pid),
            *selecting(frontends.GDB, running, "Java_shop_Views_outer"),
            "p below",
            "p pushed",
            "p deleted",
            "hotspot-frames --roots",
        )

    assert [output.split()[-1] for output in outer] == ['"below"', '"pushed"', "<deleted>"]
    by_frame = {
        re.search(r"shop\.Views\.\w+", frame)[0]: re.findall('JNI local = (".*)', frame)
        for frame in roots.split("\n#")
        if "JNI local" in frame
    }
    assert by_frame == {
        "shop.Views.handles": ['"local"', *(f'"extra {n}"' for n in range(40))],
        "shop.Views.outer": ['"pushed"', '"below"'],
    }


def test_mi_opens_a_page_of_a_list(gdb, program):
    *_, fields, page = mi.transcript(
        gdb,
        Attach(program.pid),
        "-enable-pretty-printing",
        *selecting(gdb, program, "shop.Views.hold"),
        "-var-create it * this",
        "-var-list-children it",
        "-var-list-children it.orders 1 2",
        "-var-list-children --all-values it.orders.[1]",
        "print stock",
    ).outputs

    assert re.findall(r'exp="(\w+)",numchild="0",value="(.*?)"', fields)[:3] == [
        ("id", "8"),
        ("paid", "true"),
        ("total", "2.5"),
    ]
    assert page.startswith(f"$1 = {STOCK}\n")


@pytest.mark.parametrize("debugger", [frontends.GDB18, frontends.LLDB22])
def test_dap_opens_objects_and_pages_of_collections(debugger, program):
    with editors.attached(debugger, program.pid, "shop.Views.hold") as editor:
        variables = editor.variables()
        orders = editor.opened(editor.opened(variables["this"])["orders"], start=1, count=1)
        buyer = editor.opened(editor.opened(orders["[1]"])["buyer"])
        stock = editor.opened(variables["stock"])
        raw = editor.opened(stock.pop("[raw]"))

    assert (list(orders), buyer["name"]["value"]) == (["[1]"], '"Ada"')
    assert (editors.values(stock), raw["size"]["value"]) == ({'["tea"]': "3", '["jam"]': "0"}, "2")
