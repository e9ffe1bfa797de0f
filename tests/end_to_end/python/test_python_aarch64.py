"""Debian's CPython for AArch64, under qemu-user."""

import pytest

from tests.support import python, qemu, tools
from tests.support.frontends import CLI


@pytest.mark.exhaustive
def test_a_core_shows_faulthandlers_frames():
    root = tools.prefix("python-arm64")
    interpreter = next(root.glob("usr/bin/python3.*"))
    library = python.library(compiler=f"{qemu.CROSS}gcc")
    argv = [interpreter, "-B", python.SOURCES / "scenes.py", library, "crash"]
    environment = {"PYTHONHOME": root / "usr", "MALLOC_ARENA_MAX": "1"}
    core = qemu.crash_core(argv, environment, cpu=qemu.WITHOUT_SIGNING, root=root)
    stacks = CLI.stacks(core)

    assert len(python.reported(core.output)) == 8
    assert python.shown(stacks) == python.reported(core.output)
    assert [note for stack in stacks.values() for note in stack.notes] == []
