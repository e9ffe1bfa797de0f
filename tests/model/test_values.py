"""Asking the model's values for one part at a time."""

import pytest

from mixbt.model.errors import NotInCoreError, TargetError
from mixbt.model.values import DOTNET, Array, ManagedType, Member, Object, Unavailable

KIND = ManagedType("Kind", DOTNET)


def absent():
    raise NotInCoreError(8)


def test_one_field_is_read_without_the_others_and_hides_an_inherited_one():
    value = Object(KIND, 8, lambda: [Member("x", lambda: 1), Member("lost", absent), Member("x", lambda: 2)])

    assert (value.field("x"), value.field("x", inherited=True)) == (2, 1)
    assert value.field_names() == ["x", "lost"]
    assert value.children(1, 5) == [("lost", Unavailable("not in the core")), ("x", 2)]


def test_a_page_of_a_huge_array():
    array = Array(KIND, 8, 1 << 40, lambda index: -index)

    assert array.children(5, 2) == [("[5]", -5), ("[6]", -6)]
    assert array.children(1 << 40, 2) == []


def test_an_array_of_a_generic_class_is_not_that_class():
    assert ManagedType("List`1[Int32[]]", DOTNET).is_a("List`1")
    assert not ManagedType("List`1[Int32][]", DOTNET).is_a("List`1")


def test_a_cycle_of_bases_ends():
    circular = ManagedType("Kind", DOTNET, lambda: circular)

    with pytest.raises(TargetError, match="derives from itself"):
        circular.is_a("Other")
