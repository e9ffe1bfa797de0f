"""An optimised CPython that has debug info, in GDB."""

import re

from tests.support import python
from tests.support.frontends import GDB


def c_frames(backtrace):
    lines = (line for line in backtrace.splitlines() if line.startswith("#") and "[python]" not in line)
    return [re.sub(r"^#\d+ +", "", line) for line in lines]


def test_c_frames_are_gdbs_own_wherever_the_backtrace_is_cut():
    counts = range(1, 25)
    with python.running(12, "scenes.py") as process:
        _, whole, *cut = GDB.run_each(process.subject, "thread 3", "bt", *(f"bt {count}" for count in counts))
        _, alone = GDB.run_each(process.subject, "thread 3", "bt", plugin=False)
    assert "@entry" in alone
    assert c_frames(whole) == c_frames(alone)
    assert [each.splitlines() for each in cut] == [whole.splitlines()[:count] for count in counts]
