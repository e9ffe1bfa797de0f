"""Every command that a page of the manual shows in a block runs, and those in its text have true options."""

import itertools
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import lz4.frame
import pytest
import zstandard

from tests.support import cores, frontends, java, processes, programs, scratch, symbols, tools
from tests.support.cli_frontend import MIXBT
from tests.support.subjects import Launch

PAGES = [tools.CHECKOUT / "README.md", *sorted((tools.CHECKOUT / "docs").glob("*.md"))]
SHELL, GDB, LLDB = "$ ", "(gdb) ", "(lldb) "
# These need another machine or a container, so functions stand in for them.
STAND_INS = 'ssh() { shift; "$@"; }; docker() { tar -c -C build .; }\n'
# What these print is of the program in test_programs/manual.
SHOWN_EXACTLY = re.compile(r"(mixbt )?print |mixbt why core$")


class Example(NamedTuple):
    command: str
    shown: list[str]


def examples(page, prompt):
    found = []
    for block in re.findall(r"^```\w*\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        for part in re.split(r"^(?=\$ |\(gdb\) |\(lldb\) )", block, flags=re.MULTILINE):
            # `j9-stackmap` needs an OpenJ9 core, and runs with the tests of those.
            if part.startswith(prompt) and not part.startswith(f"{GDB}j9-"):
                command, *shown = part.removeprefix(prompt).splitlines()
                found.append(Example(command, shown))
    return found


def pages_with(prompt):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if examples(page, prompt)], ids=lambda page: page.name
    )


def without_numbers(lines):
    """Less what changes from run to run: folders, addresses, thread ids and the numbers of GDB's history."""
    lines = [line.replace(f"{tools.TEST_PROGRAMS}/manual/", "") for line in lines]
    return [re.sub(r"0x[\da-f]{6,}|(?<=thread )\d+|\$\d+", "N", line) for line in lines]


def shop(*words):
    javac = [tools.jdk(17) / "bin/javac", "-g", "-d", ".", tools.TEST_PROGRAMS / "manual/Shop.java"]
    classes = scratch.once("shop", lambda folder: processes.run(javac, cwd=folder), key=javac)
    library = programs.compile_library("manual/shop.c", flags=java.jni_flags())
    return Launch([*java.launcher(17), *java.OPTIONS, "-cp", classes, "shop.Shop", library, *words])


@pytest.fixture(scope="module")
def core():
    return cores.kernel_core(shop("crash"))


@pytest.fixture
def folder(core, tmp_path):
    """It has the files that the examples name."""
    (tmp_path / "core").symlink_to(core.path)
    (tmp_path / "test_programs").symlink_to(tools.TEST_PROGRAMS)
    for name in ("root", "build", "entry/build"):
        (tmp_path / name).mkdir(parents=True)
    library = symbols.library()
    shutil.copy(library, tmp_path / "entry/build")
    frame = (
        f"#00 pc {0x1116:016x} /data/storage/el1/bundle/libs/arm64/libcodec.so({symbols.build_id(library)})"
    )
    (tmp_path / "cppcrash-com.example.shop.log").write_text(frame + "\n")
    return tmp_path


def pack(folder, name):
    opener = zstandard.open if name.endswith(".zst") else lz4.frame.open
    with (folder / "core").open("rb") as plain, opener(folder / name, "wb") as packed:
        shutil.copyfileobj(plain, packed)


@pages_with(SHELL)
def test_shell_examples(page, folder):
    path = os.pathsep.join(map(str, (Path(sys.executable).parent, tools.llvm("llc").parent, os.defpath)))
    with processes.running(shop().argv) as process:
        for command, shown in examples(page, SHELL):
            for name in re.findall(r"core\.(?:zst|lz4)", command):
                pack(folder, name)
            # The shell's own `--samples 200` would take ten seconds.
            quick = command.replace("4700", str(process.pid)).replace("--samples 200", "--samples 2")
            script = ["bash", "-e", "-o", "pipefail", "-c", STAND_INS + quick]
            output = processes.run(script, {"PATH": path}, cwd=folder).output

            assert output or not shown, command
            if page.name != "why.md" and SHOWN_EXACTLY.match(command):
                assert without_numbers(output.splitlines()[: len(shown)]) == without_numbers(shown)


def check_in_debugger(debugger, page, prompt, core):
    functions = frontends.CLI.stacks(core).stopped.functions
    in_c, in_java = functions.index("Java_shop_Shop_label"), functions.index("shop.Shop.checkout")
    select = "frame {}" if prompt == GDB else "frame select {}"
    listed = examples(page, prompt)
    commands = [
        (
            select.format(in_c if "(j" in "".join(shown) else in_java),
            re.sub(r"\S*(gdbinit|lldb_init)\.py", rf"{tools.CHECKOUT}/\1.py", command),
        )
        for command, shown in listed
    ]

    outputs = debugger.run_each(core, *itertools.chain(*commands))[1::2]

    for (command, shown), output in zip(listed, outputs, strict=True):
        assert not re.match("mixbt: |error: |Undefined|No symbol", output), command
        if SHOWN_EXACTLY.match(command):
            assert without_numbers(output.splitlines()) == without_numbers(shown)


@pages_with(GDB)
def test_gdb_examples(page, core):
    check_in_debugger(frontends.GDB, page, GDB, core)


@pages_with(LLDB)
def test_lldb_examples(page, core):
    check_in_debugger(frontends.LLDB22, page, LLDB, core)


def test_the_commands_and_options_in_the_text_exist():
    options = {}
    for page in PAGES:
        for name, words in re.findall(
            r"`mixbt (why|tasks|core|pid|print|symbolize)\b([^`]*)`", page.read_text()
        ):
            options.setdefault(name, set()).update(re.findall(r"--[a-z-]+", words))

    for name, used in options.items():
        known = set(re.findall(r"--[a-z-]+", processes.run([*MIXBT, name, "--help"]).output))
        assert (name, used - known) == (name, set())
