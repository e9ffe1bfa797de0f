import random
import struct

import pytest

from mixbt.model.errors import NotInCoreError, TargetError, UnreadableMemoryError
from mixbt.model.values import (
    BEING_MOVED,
    JAVA,
    NULL,
    Array,
    Character,
    Literal,
    ManagedType,
    Member,
    Object,
    String,
    float32,
)
from mixbt.render.values import MAX_ELEMENTS, Limits, UnknownText, format_value

TEXT = ManagedType("java.lang.String", JAVA)


def string(text):
    return String(TEXT, 8, len(text), lambda count: text[:count])


def unreadable(*_):
    raise UnreadableMemoryError(8)


NUMBERS = Array(ManagedType("int[]", JAVA), 8, 12, lambda index: index)
POINT = Object(
    ManagedType("Point", JAVA),
    0x10,
    lambda: [Member("x", lambda: 1), Member("next", lambda: POINT), Member("all", lambda: NUMBERS)],
)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-3, "-3"),
        (True, "true"),
        (2.5, "2.5"),
        (NULL, "null"),
        (None, "<optimized out>"),
        (Character(0x27), r"'\''"),
        (Character(0xD800), r"'\ud800'"),
        (string('größe "\\\n\x1b[2J\u202e'), r'"größe \"\\\n\x1b[2J\u202e"'),
        (String(TEXT, 8, 3, unreadable), "<unreadable memory>"),
        (Array(ManagedType("Array", JAVA), 8, 1, unreadable), "Array(1) {<unreadable memory>}"),
        (POINT, "Point {x = 1, next = Point@0x10, all = int[12]}"),
        (Object(ManagedType("Opaque\x07", JAVA), 0x20), r"Opaque\x07@0x20"),
    ],
)
def test_spelling(value, text):
    assert format_value(value, Limits()) == text


@pytest.mark.parametrize(
    ("value", "limits", "text"),
    [
        (string("abcdef"), Limits(characters=4), '"abcd"...'),
        (NUMBERS, Limits(elements=2), "int[12] {0, 1...}"),
        (NUMBERS, Limits(brief=True), "int[12] {0, 1, 2, 3, 4, 5, 6, 7...}"),
        (POINT, Limits(elements=1), "Point {x = 1...}"),
        (POINT, Limits(brief=True), "Point@0x10"),
    ],
)
def test_limits(value, limits, text):
    assert format_value(value, limits) == text


def failing(error):
    def read(_):
        raise error

    return String(TEXT, 8, 3, read)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "optimized out"),
        (BEING_MOVED, "being moved by the collector"),
        (failing(NotInCoreError(8)), "not in the core"),
        (failing(TargetError("a bad length")), "cannot be decoded"),
    ],
)
def test_an_unknown_value_says_why(value, reason):
    text = format_value(value, Limits())

    assert (text, text.reason) == (f"<{reason}>", reason)


def test_a_known_value_in_angle_brackets_is_not_taken_for_an_unknown_one():
    assert not isinstance(format_value(Literal("<hole>"), Limits()), UnknownText)


def test_a_damaged_length_is_bounded_even_with_no_limit():
    text = format_value(
        Array(ManagedType("byte[]", JAVA), 8, 1 << 60, lambda _: 7), Limits(elements=1 << 62, width=None)
    )
    assert text.count("7,") == MAX_ELEMENTS - 1


def test_single_precision_is_as_short_as_it_can_be_and_exact():
    assert float32(0x3DCCCCCD) == 0.1
    rng = random.Random(1)
    for bits in [0x7F7FFFFF, 1, *(rng.getrandbits(31) % 0x7F800000 for _ in range(2000))]:
        assert struct.pack("<f", float32(bits)) == struct.pack("<I", bits)
