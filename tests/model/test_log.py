"""The log of dropped errors."""

import sys

import pytest

from tests.support import processes

DROP = r"""from mixbt.model.log import dropping
def read():
    raise ValueError("bad\x1b[0m")
with dropping(ValueError):
    read()
"""
LOGGED = "mixbt: debug: __main__:5 dropped ValueError 'bad\\x1b[0m', raised at __main__:3\n"


@pytest.mark.parametrize(("setting", "output"), [("", ""), ("tracebacks", ""), ("1", LOGGED)])
def test_it_is_printed_only_on_request(setting, output):
    assert processes.run([sys.executable, "-c", DROP], {"MIXBT_DEBUG": setting}).output == output
