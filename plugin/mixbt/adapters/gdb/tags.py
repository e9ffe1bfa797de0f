"""Pcs with a tag in their top bits. No program has such addresses, so each can have a symbol of its own."""

_ADDRESS_BITS = 48
_TAGS = range(0x8001, 0xFF00)


def tagged(pc: int, serial: int) -> int:
    return _TAGS[serial % len(_TAGS)] << _ADDRESS_BITS | pc % (1 << _ADDRESS_BITS)


def untagged(pc: int) -> int:
    return pc % (1 << _ADDRESS_BITS) if pc >> _ADDRESS_BITS in _TAGS else pc
