"""The known values of each runtime's test program, asked for from Python."""

import pytest

import mixbt
from tests.support import ark, cores, dotnet, j9_captures, java


def frame_of(process, function):
    return next(each for thread in process.threads() for each in thread.frames() if each.function == function)


def lineage(value):
    names, kind = [], value.type
    while kind:
        names.append(kind.name)
        kind = kind.base
    return names


@pytest.mark.parametrize("vm", [8, 17, 25])
def test_hotspot(vm):
    with java.running(vm, "Values") as running, mixbt.attach(running.pid) as process:
        frames = (each for thread in process.threads() for each in thread.frames())
        frame = next(each for each in frames if (each.function, each.kind) == ("Values.hold", "interpreted"))
        point, words, colour = frame["point"], frame["words"], frame["colour"]

        assert [frame[name] for name in ("last", "letter", "big", "nothing")] == [True, "é", 1 << 40, None]
        assert dict(point) == {"name": "origin", "x": 3, "y": -4, "next": None}
        assert lineage(point) == ["Values$Point", "Values$Named", "java.lang.Object"]
        assert (point.type.is_a("Values$Named"), point.type.is_a("Values")) == (True, False)
        assert (list(words), words[-1], frame["numbers"][1:]) == (["one", "two"], "two", [20, 30])
        assert (str(colour), colour["ordinal"], colour.type.is_a("java.lang.Enum")) == ("GREEN", 1, True)
        for value in (point, words, colour, frame["wide"]):
            assert process.value_at(value.address) == value
        assert process.static("Values$Colour", "GREEN").address == colour.address
        assert process.static("java.lang.Integer", "MAX_VALUE") == 2**31 - 1
        with pytest.raises(KeyError, match="has no field z; it has name, x, y, next"):
            point["z"]
        with pytest.raises(KeyError, match="has no variable z; it has this, last"):
            frame["z"]
        with pytest.raises(mixbt.TargetError, match=r"^the class no\.Such is not loaded$"):
            process.static("no.Such", "field")
        with pytest.raises(mixbt.TargetError, match="has no static field id; it has sink, held"):
            process.static("Values", "id")
        with pytest.raises(mixbt.TargetError, match="no managed object can be read at"):
            process.value_at(frame.sp)


def test_dotnet():
    core = cores.kernel_core(dotnet.launch("Values", "crash", version=dotnet.NEWEST))
    with mixbt.open_core(core.path) as process:
        frame = frame_of(process, "Values.Cat.Objects")
        cat, coat = frame["this"], frame["this"]["Coat"]
        (exception,) = filter(None, (thread.exception for thread in process.threads()))

        assert (cat["Friend"]["Name"], cat["legs"], dict(cat["Home"])) == ("Kit", 4, {"X": 1, "Y": 2})
        assert (coat.name, coat["value__"], coat.type.name) == ("Green", 200, "Values.Colour")
        assert lineage(cat) == ["Values.Cat", "Values.Animal", "System.Object"]
        assert lineage(frame["words"]) == ["System.String[]", "System.Array", "System.Object"]
        assert frame["list"].type.is_a("System.Collections.Generic.List`1")
        assert (list(frame["words"]), frame["boxed"]) == (["one", None], 12)
        assert exception["_innerException"]["_message"] == "inner"
        for value in (cat, frame["numbers"], cat["Name"]):
            assert process.value_at(value.address) == value
        assert process.static("System.Int32", "MaxValue") == 2**31 - 1


def test_openj9():
    with mixbt.open_core(j9_captures.Capture("nested").core) as process:
        caught = frame_of(process, "Nested.prims")["e"]

        assert caught["detailMessage"] == "caught"
        assert lineage(caught) == [
            f"java.lang.{name}"
            for name in ("IllegalStateException", "RuntimeException", "Exception", "Throwable", "Object")
        ]
        assert process.value_at(caught.address) == caught


def test_ark():
    session = ark.session(ark.Capture("7.0-asm-values").core())
    process = mixbt.Process(lambda: session)
    frame = frame_of(process, "größe")

    assert (frame["wide"], frame["n"], frame["u"]) == ("日本語😀", None, mixbt.Literal("undefined"))
    assert (list(frame["arr"]), lineage(frame["arr"])) == ([1, 2, 3], ["Array", "Object"])
    assert dict(frame["this"]) == {"größe": mixbt.Literal("[Function größe]")}
    assert process.value_at(frame["arr"].address) == frame["arr"]
