"""Binary search by a key, which `bisect` offers only from Python 3.10 on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

__all__ = ["bisect_right"]

_Item = TypeVar("_Item")

if sys.version_info >= (3, 10):
    from bisect import bisect_right
else:

    def bisect_right(items: Sequence[_Item], wanted: int, *, key: Callable[[_Item], int]) -> int:
        """How many of the sorted items have a key that is at most `wanted`."""
        low, high = 0, len(items)
        while low < high:
            middle = (low + high) // 2
            if wanted < key(items[middle]):
                high = middle
            else:
                low = middle + 1
        return low
