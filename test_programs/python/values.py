"""Holds one value of each kind in a frame, and waits."""

import collections
import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])


class Item:
    def __init__(self, name, price):
        self.name = name
        self.price = price


class Point:
    __slots__ = ("unset", "x", "y")

    def __init__(self):
        self.x, self.y = 1, -2.5


class Basket(list):
    pass


def hold(count, label, *rest, flag=True, **options):
    def closure():
        return label

    nothing, big, negative, ratio = None, 2**100, -(2**31), 0.1
    latin, wide, astral = "café", "値段", "a\U0001f600"
    data, buffer = b"ab\0", bytearray(b"xyz")
    pair, items = (1, "two"), [Item("tea", 3), Item("jam", 4)]
    prices = {"tea": 3, "gone": 0, 7: 8.5}
    del prices["gone"]
    numbers = {5, 1, 3}
    numbers.remove(3)
    point, kind, basket = Point(), Item, Basket([1, 2])
    item = items[0]
    reordered = Item.__new__(Item)
    reordered.price, reordered.name = 9, "late"
    opened = Item("nut", 5)
    attributes = vars(opened)
    counts = collections.Counter("aab")
    error = KeyError("absent")
    numbered, is_open = enumerate(pair), False
    deleted = 1
    del deleted
    library.ready_and_park()


hold(42, "order", 1, 2, colour="red")
