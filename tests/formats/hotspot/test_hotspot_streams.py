"""Round trips through HotSpot's compressed streams, and damaged ones."""

import contextlib
import random

import pytest

from mixbt.formats.hotspot import streams
from mixbt.formats.hotspot.scope_values import (
    ConstantBits,
    ConstantObject,
    Eliminated,
    Placed,
    ScopeValueReader,
)
from mixbt.formats.hotspot.streams import Scope, Stream
from mixbt.model.errors import TargetError

pytestmark = pytest.mark.parametrize("excluded", [0, 1])


def encoded(excluded, *numbers):
    low_codes, data = 192 - excluded, bytearray()
    for number in numbers:
        rest = number
        for _ in range(4):
            if rest < low_codes:
                break
            rest, digit = divmod(rest - low_codes, 64)
            data.append(192 + digit)
        data.append(excluded + rest)
    return bytes(data)


def zigzag(number):
    return (number << 1 ^ number >> 31) & 0xFFFFFFFF


def test_numbers_round_trip(excluded):
    generator = random.Random(1)
    numbers = [
        0,
        190,
        191,
        192,
        2**32 - 1,
        *(generator.getrandbits(generator.randint(1, 32)) for _ in range(2000)),
    ]
    stream = Stream(encoded(excluded, *numbers), 0, excluded)

    assert [stream.unsigned() for _ in numbers] == numbers
    assert stream.at_end


def test_lines_need_not_be_in_order(excluded):
    def far(bci, line):
        return b"\xff" + encoded(excluded, zigzag(bci), zigzag(line))

    rows = streams.line_table(
        Stream(far(0, 1000) + bytes([20 << 3 | 2]) + far(-15, -500) + b"\0", 0, excluded)
    )

    assert rows == [(0, 1000), (20, 1002), (5, 502)]
    assert [streams.line_at(rows, bci) for bci in (0, 4, 5, 19, 20, 99)] == [1000, 1000, 502, 502, 1002, 1002]


def test_scopes_lead_outwards_and_never_in_a_circle(excluded):
    data = b"\xff" + encoded(excluded, 0, 1, 0, 0, 0, 0) + encoded(excluded, 1, 2, 8, 30, 40, 50)

    assert streams.scopes(Stream(data, 7, excluded)) == [Scope(2, 7, 30, 40, 50), Scope(1, -1, 0, 0, 0)]
    with pytest.raises(TargetError, match="cycle"):
        streams.scopes(Stream(b"\xff" + encoded(excluded, 1, 1, 1, 0, 0, 0), 1, excluded))


def test_scope_values_of_each_kind(excluded):
    location, integer, oop, long, double, eliminated, again = (
        (0, 7 << 5 | 2),
        (1, zigzag(-3)),
        (2, 4),
        (3, zigzag(-1), zigzag(1)),
        (4, 0xFFC, 0),
        (5, 9, 2, 4, 1, 6, 9),
        (6, 9),
    )
    data = b"\xff" + encoded(
        excluded, 8, *location, *integer, *oop, *long, *double, *eliminated, *again, 0, 0
    )

    assert ScopeValueReader(Stream(data, 0, excluded)).values_at(1) == [
        Placed(2, False, 7),
        ConstantBits(-3),
        ConstantObject(4),
        ConstantBits(0x1FFFFFFFF),
        ConstantBits(0x3FF0000000000000),
        *[Eliminated(ConstantObject(4))] * 2,
        None,
    ]


@pytest.mark.parametrize("root_flag", [b"", b"\0", b"\1"])
def test_an_eliminated_object_may_say_whether_it_is_a_root(excluded, root_flag):
    data = b"\xff" + encoded(excluded, 2, 5, 9) + root_flag + encoded(excluded, 2, 4, 1, 1, 0, 1, zigzag(7))

    values = ScopeValueReader(Stream(data, 0, excluded)).values_at(1)

    assert values == [Eliminated(ConstantObject(4)), ConstantBits(7)]


def test_an_oop_map_entry_far_up_a_large_frame(excluded):
    # JDK 8 has five bits of type, so VMReg 1500 makes the short negative.
    stream = Stream(encoded(excluded, 0xFFFF0000 | 1500 << 5 | 1), 0, excluded)

    assert streams.oop_map(stream, 1, 5, {1: streams.OOP}) == [(streams.OOP, 1500, None)]


def test_damage_raises_only_target_errors(excluded):
    generator = random.Random(2)
    kinds = dict(enumerate(range(4)))
    readers = (
        streams.line_table,
        streams.scopes,
        lambda stream: list(streams.field_infos(stream)),
        lambda stream: streams.oop_map(stream, 1 << 31, 2, kinds),
        lambda stream: ScopeValueReader(stream).values_at(1),
    )
    for _ in range(2000):
        data = bytes(generator.choice((generator.randrange(256), generator.randrange(11))) for _ in range(60))
        for read in readers:
            with contextlib.suppress(TargetError):
                read(Stream(data, generator.randrange(64), excluded))
    with pytest.raises(TargetError, match="nest"):
        ScopeValueReader(Stream(b"\xff" + encoded(excluded, 1, *(5, 1) * 5000), 0, excluded)).values_at(1)
