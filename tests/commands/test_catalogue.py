import re

import pytest

from mixbt.commands.catalogue import COMMANDS
from mixbt.commands.dispatch import option_names
from tests.support import tools


@pytest.mark.parametrize("command", [c for c in COMMANDS if c.debugger], ids=lambda command: command.name)
def test_help_in_a_debugger_names_every_option(command):
    assert {*re.findall(r"--[\w-]+", command.help), "--help"} == set(option_names(command))


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_the_manual_names_every_command_and_option(command):
    manual = (tools.CHECKOUT / "docs/commands.md").read_text()
    assert [word for word in (command.name, *option_names(command)) if word not in manual] == []
