"""The hashes that .NET's dictionaries give to numbers, strings and GUIDs, so that a key is found at once."""

from __future__ import annotations

from contextlib import suppress
from struct import iter_unpack

from mixbt.languages.parts import Pair, Parts, expect
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.values import NULL, Object, String, Value

_U32 = 0xFFFFFFFF
_SEED, _MULTIPLIER = (5381 << 16) + 5381, 1566083941
_LOWER_CASE = 0x00200020
_GUID_LENGTH = 36
_MAX_SAMPLE = 10_000


def hash_codes(key: str | int, comparer: Value) -> set[int]:
    """The hashes that a key may have in a map: one for each likely type and comparer."""
    if isinstance(key, int):
        return {key & _U32, (key ^ key >> 32) & _U32}
    codes = {_string_hash(key, 0), _string_hash(key, _LOWER_CASE)}
    if isinstance(comparer, Object) and "NonRandomized" not in comparer.type.name:
        with dropping(TargetError):
            codes.add(_seeded_hash(key, *_seed(comparer)))
    if len(key) == _GUID_LENGTH:
        from uuid import UUID

        with suppress(ValueError):
            bits = int.from_bytes(UUID(key).bytes_le, "little")
            codes.add((bits ^ bits >> 32 ^ bits >> 64 ^ bits >> 96) & _U32)
    return codes


def is_predictable(comparer: Value, sample: Pair, key: str | int) -> bool:
    """Whether `hash_codes` has the hash of a key. The sample is another key of the map, with its hash."""
    name = comparer.type.name if isinstance(comparer, Object) else ""
    if comparer != NULL and not name.startswith("System.Collections.Generic."):
        return False
    if isinstance(key, str) and "IgnoreCase" in name and not key.isascii():
        return False
    other, code = sample
    known = other.prefix(min(other.length, _MAX_SAMPLE)) if isinstance(other, String) else other
    return (
        isinstance(known, (str, int)) and isinstance(code, int) and code & _U32 in hash_codes(known, comparer)
    )


def _string_hash(text: str, case_bits: int) -> int:
    """`String.GetNonRandomizedHashCode`. Two sums take pairs of characters in turn, but for the last."""
    data = text.encode("utf-16-le", "surrogatepass")
    pairs = [pair | case_bits for (pair,) in iter_unpack("<I", data + bytes(len(data) % 4))]
    sums = [_SEED, _SEED]
    for index, pair in enumerate(pairs):
        turn = 1 if index == len(pairs) - 1 else index % 2
        sums[turn] = (_rotated(sums[turn], 5) + sums[turn] ^ pair) & _U32
    return sums[0] + sums[1] * _MULTIPLIER & _U32


def _seed(comparer: Object) -> tuple[int, int]:
    """The two halves of the random seed of a comparer, or else of the process."""
    parts = Parts(comparer)
    if "_seed" in parts:
        return parts.child("_seed").number("p0"), parts.child("_seed").number("p1")
    seed = expect(comparer.type.static("System.Marvin", "DefaultSeed"), int)
    return seed & _U32, seed >> 32


def _seeded_hash(text: str, low: int, high: int) -> int:
    """`String.GetHashCode`, which is Marvin32. The text ends with a mark, and one more round follows."""
    data = text.encode("utf-16-le", "surrogatepass") + b"\x80"
    for (word,) in iter_unpack("<I", data + bytes(-len(data) % 4 + 4)):
        low = low + word & _U32
        for low_turn, high_turn in ((20, 9), (27, 19)):
            high ^= low
            low = _rotated(low, low_turn) + high & _U32
            high = _rotated(high, high_turn)
    return low ^ high


def _rotated(word: int, count: int) -> int:
    return (word << count | word >> 32 - count) & _U32
