"""Usage: large_dicts.py LIBRARY. Dicts whose last keys lie beyond the reach of a search in order."""

import signal

COUNT = 210_000
WORDS = {f"key {number}": number for number in range(COUNT)}
WORDS.update({"": -1, "café": -2, "値段": -3, "a\U0001f600": -4, "eight ch": -5, "long " * 60: -6})
NUMBERS = {number * 1024: number for number in range(COUNT)}
NUMBERS.update({-1: -1, -2: -2, 2**61 - 1: -3, -(2**70): -4})
NARROW = {f"key {number}": number for number in range(6000)}
for number in range(0, COUNT, 7):
    del WORDS[f"key {number}"]
print("ready", flush=True)
signal.pause()
