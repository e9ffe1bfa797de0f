"""A debugger passes the faults that .NET survives, and stops at the others."""

import itertools
import re

import pytest

from tests.support import dotnet
from tests.support.frontends import GDB

# The function in which each fatal fault is taken.
FATAL = {
    "past the first page": "Survivor.Program.Read",
    "overflow": "Survivor.Program.Recurse",
    "non-canonical address": "crash",
    "null function": None,
}
CASES = [
    pytest.param(version, mode, marks=() if (version + number) % 4 == 0 else pytest.mark.exhaustive)
    for version, (number, mode) in itertools.product(dotnet.VERSIONS, enumerate(FATAL))
]


@pytest.mark.parametrize(("version", "mode"), CASES)
def test_the_first_stop_is_at_the_fatal_fault(version, mode):
    subject = dotnet.launch("Survivor", mode, version=version)._replace(passed_signals=())

    transcript = GDB.transcript(subject, "bt 1")

    assert re.search(r"caught (\d+) of \1\n", transcript.program_output)
    assert GDB.parse_stack(transcript.outputs[0]).functions[0] == FATAL[mode]
