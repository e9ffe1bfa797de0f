"""Checks what `make fuzz` starts from, without the fuzzer."""

import sys
from contextlib import suppress
from pathlib import Path

from fuzz.parsers import PARSERS
from mixbt import formats
from mixbt.model.errors import TargetError


def test_each_parser_accepts_a_seed_and_the_seeds_reach_every_format():
    folder = Path(formats.__file__).parent
    readers = {*folder.rglob("*.py")} - {*folder.rglob("__init__.py"), *folder.glob("writers/*")}
    seeds = [(name, seed) for name, parser in PARSERS.items() for seed in parser.seeds()]
    reached, accepting = set(), set()

    def note_call(frame, *_):
        reached.add(frame.f_code.co_filename)

    previous = sys.gettrace()
    sys.settrace(note_call)
    try:
        for name, seed in seeds:
            with suppress(TargetError):
                PARSERS[name].read(seed)
                accepting.add(name)
    finally:
        sys.settrace(previous)

    assert accepting == set(PARSERS)
    assert readers - set(map(Path, reached)) <= {folder / "lean_import.py"}
