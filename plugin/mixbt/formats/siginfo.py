"""Linux's `siginfo_t` (include/uapi/asm-generic/siginfo.h)."""

from __future__ import annotations

from struct import Struct

from mixbt.model.causes import SignalInfo
from mixbt.model.signals import SENDING_CODES, SI_KERNEL, code_name

SIZE = 128
_HEADS = {8: Struct("<iii4xQ"), 4: Struct("<iiiI")}
_USED = 48
"""The kernel clears all bytes after these."""
_SIGNALS = range(1, 65)


def parse_siginfo(data: bytes, pointer_size: int) -> SignalInfo | None:
    """The signal. None unless the bytes are as the kernel writes them for a fault or for `kill`."""
    if len(data) < SIZE or any(data[_USED:SIZE]):
        return None
    number, error, code, word = _HEADS[pointer_size].unpack_from(data)
    if error or number not in _SIGNALS or code_name(number, code) is None:
        return None
    return signal_info(number, code, word, word & 0xFFFFFFFF)


def signal_info(number: int, code: int, address: int | None, sender: int) -> SignalInfo:
    """The record, with only those members of the union that the code gives a meaning."""
    if code in SENDING_CODES:
        return SignalInfo(number, code, sender=sender or None)
    return SignalInfo(number, code, address if 0 < code < SI_KERNEL else None)
