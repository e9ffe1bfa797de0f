"""Holds one value of each kind in a frame, and waits."""

import collections
import ctypes
import dataclasses
import enum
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


@dataclasses.dataclass
class Order:
    number: int


class Colour(enum.Enum):
    RED = "r"


class Level(enum.IntEnum):
    HIGH = 2


class Name(str):
    pass


Size = collections.namedtuple("Size", "width height")
RATES = {None: "none", True: "yes", "tea": 20}
KEYED = {(1, ("a",)): 1, b"ab": 2}
deleted = "hidden by the function's own variable"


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
    order, colour, level, name, size = Order(7), Colour.RED, Level.HIGH, Name("tea"), Size(3, 4)
    wave, huge = 1 - 2.5j, -(10**4000)
    queue, drained = collections.deque([2, 3]), collections.deque([1])
    queue.appendleft(1)
    drained.pop()
    long_queue = collections.deque(range(300), maxlen=200)
    recent = collections.OrderedDict(a=1, b=2, c=3)
    recent.move_to_end("a")
    groups = collections.defaultdict(list, tea=[1])
    module = collections
    deleted = 1
    del deleted
    library.ready_and_park()


hold(42, "order", 1, 2, colour="red")
