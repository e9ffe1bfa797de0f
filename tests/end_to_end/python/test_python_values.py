"""Arguments, locals and paths of Python frames."""

import json

import pytest

import mixbt
from tests.support import cores, frontends, python

LOCALS = {
    "nothing": "None",
    "is_open": "False",
    "big": str(2**100),
    "negative": str(-(2**31)),
    "ratio": "0.1",
    "latin": '"café"',
    "wide": '"値段"',
    "astral": '"a\U0001f600"',
    "data": "bytes(3) {97, 98, 0}",
    "buffer": "bytearray(3) {120, 121, 122}",
    "pair": 'tuple(2) {1, "two"}',
    "prices": 'dict (2) {"tea": 3, 7: 8.5}',
    "numbers": "set (2) {1, 5}",
    "point": "Point {x = 1, y = -2.5}",
    "kind": "class Item",
    "basket": "Basket (2) {1, 2}",
    "item": 'Item {name = "tea", price = 3}',
    "reordered": 'Item {price = 9, name = "late"}',
    "opened": 'Item {name = "nut", price = 5}',
    "attributes": 'dict (2) {"name": "nut", "price": 5}',
    "counts": 'Counter (2) {"a": 2, "b": 1}',
    "error": "KeyError {args = tuple(1)}",
    "order": "Order {number = 7}",
    "colour": "Colour.RED",
    "level": "Level.HIGH",
    "name": 'Name "tea"',
    "size": "Size (2) {3, 4}",
    "wave": "(1-2.5j)",
    "huge": str(-(10**4000)),
    "queue": "collections.deque (3) {1, 2, 3}",
    "drained": "collections.deque (0) {}",
    "recent": 'collections.OrderedDict (3) {"b": 2, "c": 3, "a": 1}',
    "groups": 'collections.defaultdict (1) {"tea": list(1)}',
    "module": "module collections",
}
PATHS = {
    "items[1].price": "4",
    'prices["tea"]': "3",
    "prices[7]": "8.5",
    "error.args[0]": '"absent"',
    'options["colour"]': '"red"',
    "items[-1].price": "4",
    "long_queue[0]": "100",
    "long_queue[-1]": "299",
    "astral[-1]": "'\U0001f600'",
    "size.height": "4",
    'recent["a"]': "1",
    'RATES["tea"]': "20",
    "RATES[None]": '"none"',
    "RATES[True]": '"yes"',
    "sys.maxunicode": "1114111",
    "os.path.sep": '"/"',
    "__main__.Size._fields[0]": '"width"',
}


def core(minor):
    return cores.kernel_core(python.launch(minor, "values.py"), ready="ready")


@pytest.mark.parametrize("minor", python.RELEASES)
def test_arguments_and_locals(minor):
    output = frontends.CLI.run(core(minor), "mixbt stacks --full")
    head, *lines = output.partition("[python] hold ")[2].partition("\n#")[0].splitlines()
    found = dict(line.strip().split(" = ", 1) for line in lines)

    assert head.startswith(
        '(count=42, label="order", flag=True, rest=tuple(2) {1, 2}, options=dict (1) {"colour": "red"})'
    )
    assert found.keys() - LOCALS.keys() == {"closure", "items", "numbered", "long_queue"}
    assert found["numbered"].startswith("enumerate@0x")
    assert {name: found[name] for name in LOCALS} == LOCALS


def test_none_and_booleans_work_in_gdbs_expressions():
    gdb = frontends.GDB
    number = next(frame.number for frame in gdb.stacks(core(14)).stopped.frames if frame.function == "hold")
    expressions = (
        "flag",
        "is_open",
        "nothing",
        "flag ? 1 : 2",
        "is_open ? 1 : 2",
        "nothing ? 1 : 2",
        "item.name",
        "nothing == None",
        "level == 2",
        'RATES["tea"] + 1',
    )
    _, *outputs = gdb.run_each(core(14), f"frame {number}", *(f"print {each}" for each in expressions))
    expected = ["True", "False", "None", "1", "2", "2", '"tea"', "1", "1", "21"]
    assert [output.split()[-1] for output in outputs] == expected


@pytest.mark.parametrize("debugger", [frontends.GDB, frontends.LLDB22])
def test_paths(debugger):
    number = next(
        frame.number for frame in debugger.stacks(core(14)).stopped.frames if frame.function == "hold"
    )
    select = f"frame {number}" if debugger in frontends.GDBS else f"frame select {number}"
    _, *outputs = debugger.run_each(core(14), select, *(f"mixbt print {path}" for path in PATHS))
    assert [output.strip().rpartition(" = ")[2] for output in outputs] == list(PATHS.values())


def test_sums_mean_what_they_do_in_python(debugger):
    frames = debugger.stacks(core(14)).stopped.frames
    number = next(frame.number for frame in frames if frame.function == "hold")
    select = f"frame {number}" if debugger in frontends.GDBS else f"frame select {number}"
    endings = {
        "p size.width / 2": " 1.5",
        "p negative / 4294967296": " -0.5",
        "p 7 / 2": " 3",
        "p size.width % 2": " 1",
        "p (0 < size.width && size.width < 4) + 1": " 2",
        "p negative // 2": "`//` is no operator here; use `/`",
        "p negative % 3": "where languages differ",
        "p -9 < negative < 10": "join them with `&&`",
    }
    _, *outputs = debugger.run_each(core(14), select, *endings)

    assert [output.rstrip()[-len(end) :] for output, end in zip(outputs, endings.values(), strict=True)] == [
        *endings.values()
    ]


@pytest.mark.parametrize("minor", python.RELEASES)
def test_globals_and_indexes_on_each_release(minor):
    with mixbt.open_core(core(minor).path) as process:
        frame = next(each for each in process.threads()[0].frames() if each.function == "hold")
        paths = ("long_queue[-70]", "size.width", "RATES[None]", "os.path.sep", "level._value_")
        assert [frame.evaluate(path) for path in paths] == [230, 3, "none", "/", 2]
        assert process.static("sys", "maxunicode") == 0x10FFFF
        for path in ("deleted", "pair[-3]"):
            with pytest.raises(mixbt.TargetError):
                frame.evaluate(path)


def test_scripts_get_their_own_none_and_booleans():
    with mixbt.open_core(core(14).path) as process:
        frame = next(each for each in process.threads()[0].frames() if each.function == "hold")
        assert frame["nothing"] is None
        assert frame["flag"] is True
        assert (frame["name"], len(frame["name"]), frame["name"].type.name) == ("tea", 3, "Name")
        keyed = frame.evaluate("KEYED")
        assert [keyed.get(key) for key in ((1, ("a",)), b"ab", (97, 98), (1,))] == [1, 2, None, None]


@pytest.mark.parametrize("minor", python.RELEASES)
def test_objects_of_c_types_show_as_python_spells_them(minor):
    made = cores.kernel_core(python.launch(minor, "c_types.py"), ready="ready")
    with mixbt.open_core(made.path) as process:
        frame = next(each for each in process.threads()[0].frames() if each.function == "hold")
        assert list(map(repr, frame["values"].values())) == json.loads(made.output.splitlines()[0])
        assert frame.evaluate('values["value1"].microsecond') == 654321
        if minor == python.WITH_NUMPY:
            *_, grid = frame["values"].values()
            assert (list(grid["shape"]), list(grid["strides"])) == ([3, 2], [4, 12])
