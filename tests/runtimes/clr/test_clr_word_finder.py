"""The search for words, against a plain comparison of each."""

import random
import struct

import pytest

from mixbt.runtimes.clr.heap.word_finder import WordFinder


@pytest.mark.parametrize("count", [0, 1, 7, 9, 600])
def test_exactly_the_wanted_words_are_found(count):
    generator = random.Random(count)
    near = [0x7F12_3400_0000 + 8 * generator.randrange(1 << 16) for _ in range(1000)]
    wanted = set(near[:count])
    words = generator.choices([0, *near, *(word ^ 1 << 40 for word in near)], k=20_000)

    found = WordFinder(wanted).offsets(struct.pack(f"<{len(words)}Q", *words))

    assert list(found) == [8 * index for index, word in enumerate(words) if word in wanted]
