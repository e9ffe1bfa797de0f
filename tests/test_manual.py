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


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """Those that GitHub gives to the headings. A repeated heading gets a number."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*names, *(f"{name}-{n}" for name in names for n in range(1, names.count(name)))}


@pytest.mark.quick
@pytest.mark.parametrize("page", [*PAGES, tools.CHECKOUT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in re.findall(r"\]\((?!http)([^)]+)\)", prose(page)) if not resolves(link)] == []


@pytest.mark.quick
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_paths_exist(page):
    text = page.read_text()
    paths = [
        tools.CHECKOUT / path
        for path in re.findall(r"`((?:tests|test_programs|plugin|scripts)/[a-z\d_./]+)`", text)
    ]
    modules = re.findall(r"python -m ((?:benchmarks|tests|fuzz)\.[\w.]+)", text)
    paths += [tools.CHECKOUT / f"{module.replace('.', '/')}.py" for module in modules]
    assert [path for path in paths if not path.exists()] == []


@pytest.mark.quick
def test_the_modules_that_the_pages_name_exist():
    """A page may leave out the folders that its context gives."""
    folders = (tools.CHECKOUT / name for name in ("plugin", "tests", "scripts"))
    files = [*tools.CHECKOUT.glob("*.py"), *(file for folder in folders for file in folder.rglob("*.py"))]
    named = {name for page in PAGES for name in re.findall(r"`([a-z\d_/]+\.py)`", page.read_text())}

    assert named
    assert [name for name in named if not any(str(file).endswith(f"/{name}") for file in files)] == []
