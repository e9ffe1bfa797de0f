import random

import pytest

from mixbt.render.folding import LONGEST_UNFOLDED, Repeat, repeats


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("x" + "a" * 20 + "y", []),
        ("x" + "a" * 21 + "y", [Repeat(1, 1, 21)]),
        ("x" + "abc" * 7 + "ab", [Repeat(1, 3, 7)]),
        ("aab" * 9, [Repeat(0, 3, 9)]),
        ("a" * 30 + "x" + "bc" * 11, [Repeat(0, 1, 30), Repeat(31, 2, 11)]),
        ("abcdefghijklmnopqrstuvwxyza", []),
    ],
)
def test_finds_repeats_of_more_than_twenty(keys, expected):
    assert list(repeats(keys)) == expected


@pytest.mark.parametrize("seed", range(30))
def test_unfolding_gives_back_the_stack(seed):
    rng = random.Random(seed)
    keys = []
    for _ in range(20):
        keys += rng.choices(range(4), k=rng.randint(1, 6)) * rng.randint(1, 30)

    unfolded = []
    for start, period, times in repeats(keys):
        assert start >= len(unfolded)
        assert period * times > LONGEST_UNFOLDED
        unfolded += keys[len(unfolded) : start] + keys[start : start + period] * times

    assert unfolded
    assert unfolded + keys[len(unfolded) :] == keys
