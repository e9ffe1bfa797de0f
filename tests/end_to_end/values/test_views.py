"""Compares each view with what the program itself printed of the same object, after a moving collection."""

import os

import pytest

import mixbt
from mixbt.model.errors import TargetError
from mixbt.render.values import Limits, format_value
from tests.support import cores, dotnet, java, tools, views

SHORT_KEYS = ("", "a", "ab", "abc", "abcd", "abcde", "größe 日本")


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def text(value):
    """A value as the programs spell theirs."""
    if isinstance(value, (mixbt.List, mixbt.Map)):
        is_map = isinstance(value, mixbt.Map)
        parts = [f"{text(key)}: {text(value[key])}" if is_map else text(key) for key in value]
        assert len(parts) == len(value)
        if "ImmutableCollections" in value.type.name and "List" not in value.type.name:
            parts.sort()
        return ("{%s}" if is_map else "[%s]") % ", ".join(parts)
    if isinstance(value, mixbt.Object) and value.value is not value:
        return text(value.value)
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else repr(value)


def frame_of(process, function):
    frames = (frame for thread in process.threads() for frame in thread.frames())
    return next(frame for frame in frames if frame.function == function)


def refusal(frame, expression):
    with pytest.raises(TargetError) as caught:
        frame.evaluate(expression)
    return str(caught.value)


def check_paths(frame, paths):
    assert {path: text(frame.evaluate(path)) for path in paths} == paths


@pytest.mark.parametrize(
    ("vm", "options"),
    [
        (8, ""),
        (25, ""),
        *(exhaustive(vm, "") for vm in (11, 17, 21, *tools.UNSTABLE_JDK_VERSIONS, java.ZERO)),
        exhaustive(25, "-XX:+UseZGC"),
        exhaustive(25, "-XX:+UseG1GC -XX:+UseCompactObjectHeaders"),
        exhaustive(17, "-XX:+UseParallelGC -XX:-UseCompressedOops"),
    ],
)
def test_java(vm, options):
    with views.running_java(vm, *options.split()) as program, mixbt.attach(program.pid) as process:
        shown = {str(name): text(value) for name, value in process.evaluate("shop.Views.all").items()}
        assert shown == views.printed(program.output)

        frame = frame_of(process, "shop.Views.hold")
        paths = {
            "this.orders[1].buyer.friend.friend.name": '"Ada"',
            "orders[0].total": "2.5",
            'stock["tea"]': "3",
            "stock.size": "2",
            "many[5]": "55",
            "many[order.id - 2]": "55",
            "many[(orders.size() * 11 - 1) / 2 % 8 + 3]": "55",
            "many[0x1c - 1 >> 1 & 7]": "55",
            "orders[orders.size() - 1].id": "8",
            "orders.get(1).buyer.name": '"Ada"',
            'stock.get("tea")': "3",
            "stock.keySet()": '["tea", "jam"]',
            "stock.values()[1]": "0",
            "shared[-60000L]": "59999",
            "Config.odd[1.5]": '"Double"',
            'environment["PATH"]': f'"{os.environ["PATH"][:200]}"' + "..." * (len(os.environ["PATH"]) > 200),
            'many[stock["jam"]]': "null",
            'wide["key59999"]': "59999",
            "wide[41234]": "41234",
            'wide["123e4567-e89b-12d3-a456-426614174000"]': "-1",
            "shared[-60000]": "59999",
            'sorted["key9999"]': "9999",
            'all["subclass"].elementData[0]': '"tea"',
            'all["subclass"].size': "-1",
            'all["subclass"].ArrayList::size': "2",
            'all["subclass"].size()': "2",
            'all["builder"].length()': "3",
            'all["enums"][1]["RED"]': "1",
            "Config.count": str(1 << 40),
            'shop.Views$Config.limits["jam"]': "0",
            "Config.level": "-3",
            'Config.odd["1"]': '"String"',
            "Config.odd['1']": '"Character"',
            "Config.odd[true]": '"Boolean"',
            "Config.odd[null]": '"none"',
            "Config.odd[Colour.RED]": '"Colour"',
            "Integer.MAX_VALUE": str(2**31 - 1),
            f"shop.Views$Order@{frame['order'].address:#x}.id": "7",
        }
        check_paths(frame, paths)
        refusals = {
            "order.ide": "shop.Views$Order has no field ide; it has id, paid, total, buyer",
            "order.buyer.name": "`order.buyer` is null",
            "orders[2]": "index 2 is outside the 2 elements of this java.util.ArrayList",
            'stock["ale"]': 'java.util.LinkedHashMap has no key "ale"; it has "tea", "jam"',
            "ordr": "no variable named `ordr` is known in this frame; the frame has this, order, stock, "
            "boxed, absent, out",
            "many[1 / (boxed - 7)]": "the index `1 / (boxed - 7)` cannot be worked out: it is 1 / ( 7 - 7 )",
            "many[-boxed % 2]": "the index `-boxed % 2` divides a negative number, which languages round "
            "differently",
            "many[order + 1]": "`order` is no integer, so an index cannot be worked out from it",
            "order.get(1)": "get() of shop.Views$Order cannot be called, since no code runs",
            "stock[order]": "java.util.LinkedHashMap has no key that is this very object; "
            'it has "tea", "jam"',
            "shop.Views.Late.value": "the class shop.Views$Late is not initialised",
        }
        assert {path: refusal(frame, path) for path in refusals} == refusals
        assert refusal(frame, "shared[5]").startswith(
            "java.util.concurrent.ConcurrentHashMap has no key 5; it"
        )
        assert "no class has the full name EnumMap, but there is java.util.EnumMap;" in refusal(
            frame, "EnumMap.NULL"
        )
        assert "the class java.sql.Time is not loaded;" in refusal(frame, "java.sql.Time")
        assert refusal(frame, "order.hashCode()").startswith(
            "hashCode() cannot be called, since no code runs"
        )
        hidden = {
            "this": "shop.Views$Rack {Shelf::width = 1, width = 2}",
            "this.Shelf::width": "1",
            "width": "1",
        }
        check_paths(frame_of(process, "shop.Views$Shelf.stand"), hidden)


def check_core(core, program, expression):
    with mixbt.open_core(core.path) as process:
        shown = {str(name): text(value) for name, value in process.evaluate(expression).items()}
    assert shown == views.printed(program.output)


@pytest.mark.exhaustive
def test_java_from_a_core():
    with views.running_java(17) as program:
        check_core(cores.gcore(program), program, "shop.Views.all")


@pytest.mark.exhaustive
def test_dotnet_from_a_core():
    with views.running_dotnet(10) as program:
        core = dotnet.createdump(program, "heap", 10)
        check_core(core, program, "Shop.Views.all")
    with mixbt.open_core(core.path) as process:
        check_generic_and_thread_statics(process)


def check_generic_and_thread_statics(process):
    frame = frame_of(process, "Shop.Views.Hold")
    paths = {
        "Cache<int>.Hits": "1",
        "Cache<int>.Last": "7",
        "Shop.Cache<System.String>.Seen": '["tea"]',
        "Shop.Cache`1[System.String].Hits": "2",
        "Cache<int?>.Hits": "9",
        "Cache<Order>.Last.Id": "8",
        "Cache<Point>.Last.Y": "4",
        "Cache<List<int[]>>.Hits": "5",
        "Cache<int>.Inner<string>.Held": '"held"',
        "Names.Last": '"tea"',
        "Only.Count": "6",
        "Config.Mine": "1",
        "Config.Note": '"main"',
        "Config.Spot.X": "3",
        "Small.Turns": "11",
        "Cache<int>.Mine": "7",
        "Cache<string>.Mine": '"tea"',
        "Cache<Point>.Mine.X": "3",
    }
    check_paths(frame, paths)
    aside = {"Config.Mine": "2", "Config.Note": '"aside"', "Small.Turns": "22", "Cache<string>.Mine": '"jam"'}
    check_paths(frame_of(process, "Shop.Views.Aside"), aside)
    check_paths(frame_of(process, "Shop.Cache`1[System.Int32].Run"), {"Hits": "1", "Mine": "7"})
    assert text(frame.evaluate("Untouched.Note")) in ("null", "<not used on this thread>")
    by_thread = process.evaluate("Shop.Config.Note")
    assert (by_thread[process.threads()[0].tid], {*by_thread.values()} - {None}) == (
        "main",
        {"main", "aside"},
    )
    assert refusal(frame, "Only<int>.Count") == (
        "the class Shop.Only`1[int] is not loaded; there are Shop.Only`1[Shop.Buyer]"
    )
    assert refusal(frame, "Cache.Hits").startswith(
        "the class Shop.Cache`1 could be more than one class; there"
    )


@pytest.mark.parametrize("version", [8, exhaustive(9), 10])
def test_dotnet(version):
    with views.running_dotnet(version) as program, mixbt.attach(program.pid) as process:
        shown = {str(name): text(value) for name, value in process.evaluate("Shop.Views.all").items()}
        assert shown == views.printed(program.output)

        frame = frame_of(process, "Shop.Views.Hold")
        paths = {
            "this.orders[1].Buyer.Friend.Name": '"Ada"',
            'stock["tea"]': "3",
            "many[5]": "55",
            "many.Count": "10000000",
            "span": "[1, 2]",
            "stacked": "[5, 6]",
            "words[^1]": '"jam"',
            "orders[^(order.Id - 5)].Id": "7",
            "stock.Keys": '["tea", "jam"]',
            "stock.Values[0]": "3",
            "int.MaxValue": str(2**31 - 1),
            "Config.Till": "Shop.Till {cash = 11}",
            "Config.Named.slot.Item.Item2": "5",
            "Config.Named.slot.Turn": "3",
            "Config.Counted.slot.Item.Item2": "6",
            "Config.Nameless.Size": "2",
            "Config.Rents[Config.Home]": "2",
            "empty": "[]",
            "letters": '"cup"',
            "four": "[1, 0, 0, 4]",
            "three": "[0, 0, 9]",
            "triples[1].C": "6",
            "words": '["tea", "jam"]',
            "price": "1.25",
            "discount": "0.5",
            "Config.Grid[1, 2]": "6",
            "Config.Grid[1]": "System.Int32[3] {4, 5, 6}",
            "Config.Cube": "System.Int32[2,2,2] {{{1, 2}, {3, 4}}, {{5, 6}, {7, 8}}}",
            "Config.Years": "System.Int32[2020..2021] {0, 9}",
            "Config.Years[2021]": "9",
            "Config.Some.Value": "4",
            "Config.Some.HasValue": "true",
            "Config.None.HasValue": "false",
            "Config.Next.HasValue": "false",
            "Config.Last.Value": "Shop.Reading {Value = 6}",
            "Config.Last.Value.Value": "6",
            "Config.Granted.Value": "Read",
            "discount.Value": "0.5",
            "discount.HasValue": "true",
            'all["nullable"][1].HasValue': "false",
            "Config.Pair.Key": '"tea"',
            "Config.Rack": "Shop.Rack {Shelf::Width = 1, Width = 2}",
            "Config.Rack.Shelf::Width": "1",
            "span.Length": "2",
            **{f'{name}["Key249999"]': "249999" for name in ("wide", "boxed", "anyCase", "shared")},
            **{
                f'{name}["{key}"]': str(len(key))
                for name in ("wide", "boxed", "shared")
                for key in SHORT_KEYS
            },
            "longs[-24999900000]": "249999",
            'guids["0003d08f-0001-0002-0304-05060708090a"]': "249999",
            "Config.Most": "12",
            "Config.Motto": '"tea first"',
            "Shop.Config.Count": str(1 << 40),
            "Shop.Config.Origin.Y": "4",
            "Shop.Config.Title": '"shop"',
        }
        check_paths(frame, paths)
        for absent in ('wide["none"]', 'boxed["none"]', 'anyCase["none"]', 'shared["none"]', "longs[1]"):
            assert " has no key " in refusal(frame, absent)
        assert " has no key with the same fields; " in refusal(frame, "Config.Rents[Config.Away]")
        assert refusal(frame, "words[^3]").startswith("index ^3 is outside the 2 elements")
        assert refusal(frame, "Config.None.Value") == "`Config.None` is null"
        grid = frame.evaluate("Config.Grid")
        assert (grid[1, 0], grid.raw.children(3, 1)) == (4, [("[1, 0]", 4)])
        check_generic_and_thread_statics(process)
        assert refusal(frame, "Late.Value") == "the class Shop.Late is not initialised"
        assert refusal(frame, "No.Such.Field").startswith(
            "no variable named `No` is known in this frame, and the class No.Such is not loaded;"
        )
        # A cycle ends at the first object that is already open, and a long value at the width.
        ada = frame.evaluate("orders[1].Buyer")
        cycle = f'Shop.Buyer {{Name = "Ada", Friend = Shop.Buyer@{ada.address:#x}}}'
        assert format_value(ada.raw, Limits(depth=9)) == cycle
        assert len(format_value(frame.evaluate("all").raw, Limits(depth=9))) < 1000
