"""The manual's commands run, and its links lead somewhere."""

import re
import shlex
import sys

import pytest

from tests.support import album, cores, frontends, native, processes, tools
from tests.support.cli_frontend import MIXBT

PAGES = [tools.CHECKOUT / "README.md", *sorted((tools.CHECKOUT / "docs").glob("*.md"))]
COMMANDS = (tools.CHECKOUT / "docs/commands.md").read_text()


def documented(heading, start, **placeholders):
    """The commands in the first column of the table under a heading, less what is optional."""
    section = COMMANDS.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    commands = [re.sub(r" \[.*", "", text) for cell in cells for text in re.findall(r"`(.*?)`", cell)]
    found = [
        re.sub(r"\b[A-Z]{3,}\b", lambda word: str(placeholders[word[0]]), command)
        for command in commands
        if re.match(start, command)
    ]
    assert found
    return found


@pytest.fixture
def core():
    return cores.kernel_core(album.launch())


def test_the_demo_shows_what_the_readme_shows():
    def after_loading(text):
        frames = frontends.GDB.parse_stack(text.partition("(gdb) source gdbinit.py")[2]).frames
        return [frame.brief for frame in frames[:6]]

    def deadlock(text):
        lines = text.partition("$ mixbt why")[2].splitlines()[1:6]
        return [re.sub(r"0x\w+|\d+(?= \"| holds)", "N", line) for line in lines]

    output = processes.run([sys.executable, tools.TEST_PROGRAMS / "demo/demo.py"]).output

    assert "[clr]" not in output.partition("(gdb) source")[0]
    assert after_loading(output) == after_loading(PAGES[0].read_text()) != []
    hangs = tools.CHECKOUT / "docs/hangs.md"
    assert deadlock(output) == deadlock(PAGES[0].read_text()) == deadlock(hangs.read_text()) != []


def test_debugger_commands(debugger, core):
    program = native.sframe_only_library()
    commands = documented(
        "In GDB and LLDB", "mixbt (?!pass)|hotspot-", ADDRESS="$pc", EXPR="Integer.SIZE", FILE=program
    )
    commands += [f"hotspot-frames {option}" for option in documented("In GDB and LLDB", "--")]

    outputs = dict(zip(commands, debugger.run_each(core, *commands), strict=True))

    assert [command for command, output in outputs.items() if not output] == ["mixbt off", "mixbt on"]
    assert [output for output in outputs.values() if re.match("mixbt: |error: |Undefined", output)] == []


def test_shell_commands(core):
    with processes.running(["sh", "-c", "echo ready; read line"]) as process:
        values = {"CORE": core.path, "PID": process.pid, "FILE": native.sframe_only_library()}
        commands = documented("In the shell", "mixbt ", LOG=tools.CHECKOUT / "docs/symbolize.md", **values)
        options = documented(
            "Report options",
            "--",
            TID=frontends.CLI.stacks(core).stopped_tid,
            DIR="/",
            PATH=native.sframe_only_library(),
        )
        for command in [*commands, *(f"{commands[0]} {option}" for option in options)]:
            assert processes.run([*MIXBT, *shlex.split(command)[1:]]).output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!http|#)([^)#]+)", text)]
    paths = [
        tools.CHECKOUT / path
        for path in re.findall(r"`((?:tests|test_programs|plugin|scripts)/[a-z\d_./]+)`", text)
    ]
    modules = re.findall(r"python -m ((?:benchmarks|tests|fuzz)\.[\w.]+)", text)
    paths += [tools.CHECKOUT / f"{module.replace('.', '/')}.py" for module in modules]
    assert [path for path in (*links, *paths) if not path.exists()] == []
