"""Collections that are damaged, or caught in the middle of a change, end cleanly."""

import itertools
import random

import pytest

from mixbt.api.paths import parse
from mixbt.languages import navigation
from mixbt.model.errors import TargetError
from mixbt.model.values import JAVA, NULL, Array, ManagedType, Member, Object
from mixbt.render.values import Limits, format_value

ADDRESSES = itertools.count(8, 8)


def instance(name, fields):
    """The fields are read late, so that a test can tie them into a cycle."""

    def members():
        return [Member(field, lambda field=field: fields[field]) for field in fields]

    return Object(ManagedType(name, JAVA), next(ADDRESSES), members)


def table(*cells):
    return Array(ManagedType("Node[]", JAVA), next(ADDRESSES), len(cells), cells.__getitem__)


def node(key, value_field="value"):
    return instance("Node", {"hash": key, "key": key, value_field: key * 10, "next": NULL})


def test_a_cycle_in_a_list_shows_the_raw_fields():
    fields = {"item": 1}
    fields["next"] = first = instance("Node", fields)
    ring = instance("java.util.LinkedList", {"size": 1 << 30, "first": first})

    text = format_value(ring, Limits())

    assert text == f"java.util.LinkedList {{size = {1 << 30}, first = Node@{first.address:#x}}}"
    with pytest.raises(TargetError, match="do not fit together"):
        navigation.element(ring, 5)


def test_a_map_that_has_moved_half_its_entries_does_not_deny_the_others():
    growing = instance("java.util.HashMap", {"table": table(node(0), NULL, NULL, NULL), "size": 2})

    assert format_value(growing, Limits()) == "java.util.HashMap {table = Node[4], size = 2}"
    assert navigation.element(growing, 0) == 0
    with pytest.raises(TargetError, match="it is being changed"):
        navigation.element(growing, 1)


def test_a_large_map_denies_a_key_only_where_its_new_table_has_been_filled():
    half = 1 << 13
    cells = [node(key) if key % half < 3000 and key != 7 else NULL for key in range(2 * half)]
    growing = instance("java.util.HashMap", {"table": table(*cells), "size": 12_000})

    with pytest.raises(navigation.NoElementError, match="has no key 7;"):
        navigation.element(growing, 7)
    with pytest.raises(TargetError, match="it is being changed"):
        navigation.element(growing, 3000)


def test_a_concurrent_map_is_followed_into_its_next_table():
    larger = table(NULL, node(1, "val"), NULL, node(3, "val"))
    moved = instance("ForwardingNode", {"hash": -1, "nextTable": larger})
    fields = {"table": table(node(2, "val"), moved), "baseCount": 3, "counterCells": NULL}
    growing = instance("java.util.concurrent.ConcurrentHashMap", fields)

    assert format_value(growing, Limits()).endswith("(3) {2: 20, 1: 10, 3: 30}")
    assert navigation.element(growing, 3) == 30


def test_one_element_of_a_long_list_is_all_that_is_read():
    read = []
    data = Array(ManagedType("Object[]", JAVA), 8, 10**7, lambda index: read.append(index) or index)
    long = instance("java.util.ArrayList", {"elementData": data, "size": 10**7})

    assert (navigation.element(long, 9_999_999), read) == (9_999_999, [9_999_999])


def test_any_text_is_a_path_or_is_refused():
    rng = random.Random(1)
    pieces = [
        "a",
        "é",
        ".",
        "[",
        "]",
        '"',
        "'",
        "\\",
        "\\u12",
        "0x1",
        "7",
        "-",
        "@",
        " ",
        "$",
        "<b>",
        "::",
        "()",
        "`1",
    ]
    parsed = 0
    for _ in range(5000):
        text = "a" + "".join(rng.choices(pieces, k=rng.randrange(7)))
        try:
            assert parse(text).text == text.strip()
        except TargetError:
            continue
        parsed += 1
    assert 0 < parsed < 5000
