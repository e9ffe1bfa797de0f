"""The hashes that the target gives to its strings and integers (Python/pyhash.c, Objects/longobject.c)."""

from __future__ import annotations

import struct

from mixbt.model.arch import WORD, WORD_MASK
from mixbt.runtimes.python.vm import Vm

_MODULUS = (1 << 61) - 1
_CACHED_HASH = 3 * WORD
"""In a `str`, the word after its length."""
_SIPHASH_START = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")


def hash_of(vm: Vm, key: str | int) -> int:
    """The hash as an unsigned word. For a string it is right only where `is_as_cached` holds."""
    if isinstance(key, int):
        hashed = (key % _MODULUS if key >= 0 else -(-key % _MODULUS)) & WORD_MASK
    elif not key:
        hashed = 0
    else:
        # A string is hashed as it is stored, in the narrowest units that hold all its characters.
        unit = next(
            code for code, limit in (("B", 1 << 8), ("H", 1 << 16), ("I", 1 << 32)) if ord(max(key)) < limit
        )
        data = struct.pack(f"<{len(key)}{unit}", *map(ord, key))
        first_key, second_key = vm.memory.words(vm.symbol("_Py_HashSecret"), 2)
        rounds, final_rounds = (2, 4) if vm.minor == 10 else (1, 3)
        hashed = _siphash(data, first_key, second_key, rounds, final_rounds)
    # -1 stands for an error.
    return hashed - 1 if hashed == WORD_MASK else hashed


def is_as_cached(vm: Vm, string: int) -> bool:
    """Whether a string that has been hashed proves `hash_of`. A build may have chosen another algorithm."""
    text = vm.text(string)
    return bool(text) and vm.memory.u64(string + _CACHED_HASH) == hash_of(vm, text)


def _siphash(data: bytes, first_key: int, second_key: int, rounds: int, final_rounds: int) -> int:
    """SipHash, by Aumasson and Bernstein."""
    state: list[int] = [start ^ key for start, key in zip(_SIPHASH_START, (first_key, second_key) * 2)]
    padded = data + bytes(WORD - 1 - len(data) % WORD) + bytes([len(data) & 0xFF])
    for (word,) in struct.iter_unpack("<Q", padded):
        state[3] ^= word
        _mix(state, rounds)
        state[0] ^= word
    state[2] ^= 0xFF
    _mix(state, final_rounds)
    return state[0] ^ state[1] ^ state[2] ^ state[3]


def _mix(state: list[int], rounds: int) -> None:
    # Each step adds one word to another, and rotates both by so many bits.
    for total, term, total_turn, term_turn in (
        (0, 1, 32, 13),
        (2, 3, 0, 16),
        (0, 3, 0, 21),
        (2, 1, 32, 17),
    ) * rounds:
        added = (state[total] + state[term]) & WORD_MASK
        state[term] = _rotated(state[term], term_turn) ^ added
        state[total] = _rotated(added, total_turn)


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> 64 - bits) & WORD_MASK
