"""Names, descriptors and strings as class files hold them."""

import contextlib
import random

import pytest

from mixbt.formats.java import names as java
from mixbt.model.errors import TargetError


def modified(text):
    units = text.encode("utf-16-be")
    halves = (chr(int.from_bytes(units[at : at + 2], "big")) for at in range(0, len(units), 2))
    return b"".join(b"\xc0\x80" if half == "\0" else half.encode("utf-8", "surrogatepass") for half in halves)


def test_modified_utf8_round_trips():
    generator = random.Random(1)
    for _ in range(500):
        text = "".join(generator.choices("a$\0öπ漢𝑥😀", k=generator.randrange(12)))
        assert java.modified_utf8(modified(text)) == text


def test_descriptors():
    parameters = java.parameter_descriptors("(IJ[[DLjava/util/Map$Entry;[La/B;)V")

    assert [java.type_name(each) for each in parameters] == [
        "int",
        "long",
        "double[][]",
        "java.util.Map$Entry",
        "a.B[]",
    ]
    with pytest.raises(TargetError):
        java.parameter_descriptors("(Lunfinished)V")


def test_a_source_lies_in_its_packages_folder():
    assert java.source_path("java/util/Map$Entry", "Map.java") == "java/util/Map.java"
    assert java.source_path("Main", "Main.java") == "Main.java"


def test_damage_raises_only_target_errors():
    generator = random.Random(2)
    for _ in range(3000):
        data = bytes(generator.choices(b"()[L;IJ/\xc0\x80\xed\xa0\xff", k=generator.randrange(10)))
        with contextlib.suppress(TargetError):
            for each in java.parameter_descriptors(java.modified_utf8(data)):
                assert java.type_name(each)
