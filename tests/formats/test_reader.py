import random

import pytest

from mixbt.formats.reader import ByteReader, signed
from mixbt.formats.writers.elf_file import sleb, uleb
from mixbt.model.errors import TargetError


def test_leb128_examples_of_the_dwarf_standard():
    assert ByteReader(b"\xb9\x64").uleb() == 12857
    assert ByteReader(b"\xff\x7e").sleb() == -129
    assert ByteReader(b"\xff\x00").sleb() == 127


def test_leb128_round_trips():
    rng = random.Random(1)
    for _ in range(2000):
        value = rng.getrandbits(rng.randint(1, 63))
        reader = ByteReader(uleb(value) + sleb(-value) + sleb(value))
        assert (reader.uleb(), reader.sleb(), reader.sleb(), reader.at_end) == (value, -value, value, True)


@pytest.mark.parametrize("position", [-1, 3, 1 << 70])
@pytest.mark.parametrize("method", ["u8", "u32", "uleb", "terminated"])
def test_reading_outside_the_data_is_refused(method, position):
    with pytest.raises(TargetError):
        getattr(ByteReader(b"\0\0\0", position), method)()


@pytest.mark.parametrize("read", [ByteReader.uleb, ByteReader.terminated, lambda reader: reader.take(-1)])
def test_endless_and_negative_items_are_refused(read):
    with pytest.raises(TargetError):
        read(ByteReader(b"\x80" * 100))


@pytest.mark.parametrize(
    ("value", "bits", "number"), [(0x7F, 8, 127), (0x80, 8, -128), (0x1FF, 9, -1), (0xF03, 4, 3)]
)
def test_signed_takes_only_the_lowest_bits(value, bits, number):
    assert signed(value, bits) == number
