"""The naming and typing of slots that both JVMs share."""

import pytest

from mixbt.languages.java import values as java_values
from mixbt.languages.java.values import Declared, LocalVariable
from mixbt.model.errors import TargetError
from mixbt.model.values import NULL, Character, Unavailable, Variable

TABLE = [
    LocalVariable(0, 40, 1, "total", "J"),
    LocalVariable(5, 10, 4, "first", "I"),
    LocalVariable(20, 10, 4, "second", "F"),
]


def test_arguments_are_named_from_the_table_or_after_their_slots():
    arguments = java_values.declared_arguments("(JZ)V", False, TABLE)

    assert [(each.name, each.slot) for each in arguments] == [("this", 0), ("total", 1), ("slot3", 3)]


@pytest.mark.parametrize(("bci", "names"), [(4, []), (5, ["first"]), (15, []), (29, ["second"])])
def test_locals_share_a_slot_in_turn(bci, names):
    arguments = java_values.declared_arguments("(JZ)V", False, TABLE)

    assert [each.name for each in java_values.declared_locals(TABLE, bci, arguments)] == names


@pytest.mark.parametrize(
    ("descriptor", "bits", "value"),
    [
        ("I", 0x7F7F_FFFFFFFE, -2),
        ("B", 0x180, -128),
        ("Z", 0x100, False),
        ("C", 0xFFFF_00E9, Character(0xE9)),
        ("F", 0x1_3DCCCCCD, 0.1),
        ("J", 1 << 63, -(1 << 63)),
        ("[I", 0, NULL),
    ],
)
def test_only_a_types_own_bits_count(descriptor, bits, value):
    assert java_values.typed_value(descriptor, bits, pytest.fail) == value


def test_a_slot_that_cannot_be_read_is_unknown():
    def unreadable(_):
        raise TargetError("gone")

    assert java_values.variables([Declared("x", "I", 0)], unreadable) == [
        Variable("x", Unavailable("cannot be decoded"))
    ]
