"""A key of a large dict is found by its hash."""

import random

import pytest

import mixbt
from tests.support import python

COUNT = 210_000


@pytest.mark.parametrize("minor", python.RELEASES)
def test_keys_are_found_and_absent_ones_are_denied(minor):
    numbers = [*random.Random(minor).sample(range(COUNT), 200), COUNT - 1]
    expected = {f'WORDS["key {each}"]': each for each in numbers if each % 7}
    expected |= {f"NUMBERS[{each * 1024}]": each for each in numbers}
    expected |= {f'NARROW["key {each % 6000}"]': each % 6000 for each in numbers}
    odd_words = ("", "café", "値段", "a\U0001f600", "eight ch", "long " * 60)
    expected |= {f'WORDS["{key}"]': -place for place, key in enumerate(odd_words, 1)}
    expected |= {f"NUMBERS[{key}]": -place for place, key in enumerate((-1, -2, 2**61 - 1, -(2**70)), 1)}

    with python.running(minor, "large_dicts.py") as process, mixbt.attach(process.pid) as attached:
        found = {path: attached.evaluate(f"__main__.{path}") for path in expected}
        for path in ('WORDS["key 7"]', 'WORDS["other"]', "NUMBERS[1]"):
            with pytest.raises(mixbt.TargetError, match="dict has no key"):
                attached.evaluate(f"__main__.{path}")

    assert found == expected
