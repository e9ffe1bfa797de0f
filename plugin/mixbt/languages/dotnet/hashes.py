"""The hashes that .NET's dictionaries give to numbers, strings and GUIDs, so that a key is found at once."""

from __future__ import annotations

from contextlib import suppress
from struct import iter_unpack

from mixbt.languages.parts import Pair
from mixbt.model.values import NULL, Object, String, Value

_U32 = 0xFFFFFFFF
_SEED, _MULTIPLIER = (5381 << 16) + 5381, 1566083941
_LOWER_CASE = 0x00200020
_GUID_LENGTH = 36
_MAX_SAMPLE = 10_000


def hash_codes(key: str | int) -> set[int]:
    """One for each type and common comparer that a key may have."""
    if isinstance(key, int):
        return {key & _U32, (key ^ key >> 32) & _U32}
    codes = {_string_hash(key, 0), _string_hash(key, _LOWER_CASE)}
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
    return isinstance(known, (str, int)) and isinstance(code, int) and code & _U32 in hash_codes(known)


def _string_hash(text: str, case_bits: int) -> int:
    """`String.GetNonRandomizedHashCode`. Two sums take pairs of characters in turn, but for the last."""
    data = text.encode("utf-16-le", "surrogatepass")
    pairs = [pair | case_bits for (pair,) in iter_unpack("<I", data + bytes(len(data) % 4))]
    sums = [_SEED, _SEED]
    for index, pair in enumerate(pairs):
        turn = 1 if index == len(pairs) - 1 else index % 2
        sums[turn] = ((sums[turn] << 5 | sums[turn] >> 27) + sums[turn] ^ pair) & _U32
    return sums[0] + sums[1] * _MULTIPLIER & _U32
