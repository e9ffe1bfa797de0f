"""Prints the line table of each function of a large module, with the line of each of its instructions."""

import argparse
import json
from pathlib import Path

pending = [compile(Path(argparse.__file__).read_bytes(), "argparse", "exec")]
for code in pending:
    pending += [each for each in code.co_consts if hasattr(each, "co_lines")]
    lines = [line for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    print(json.dumps([code.co_linetable.hex(), code.co_firstlineno, lines]))
