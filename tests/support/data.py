"""Captures of real virtual machines and sample files, which are kept outside the repository."""

import os
from pathlib import Path

import pytest

from tests.support import processes, scratch, tools

ROOT = Path(os.environ.get("MIXBT_TEST_DATA") or tools.CHECKOUT.parent / "shared").absolute()
ABSENT = "there are no captures: set MIXBT_TEST_DATA to the folder of test data"


def path(relative):
    """A file or folder of the test data, such as "captures/ark/7.0-asm-nested". It is read-only."""
    if not (ROOT / relative).exists():
        tools.unavailable(f"{relative} is absent from {ROOT}" if ROOT.is_dir() else ABSENT)
    return ROOT / relative


def cases(pattern):
    """Arguments for `parametrize`: each match of a glob, as a relative path to hand to `path`.

    With no match there is one case, the pattern itself, so that the test skips or fails instead of vanishing.
    """
    found = [match.relative_to(ROOT) for match in sorted(ROOT.glob(pattern))] or [Path(pattern)]
    return [pytest.param(str(match), id=match.name) for match in found]


def unpacked(archive):
    """The contents of an .xz file, such as a capture's core.xz, unpacked once a run."""
    archive = path(archive)

    def unpack(folder):
        (folder / archive.name).symlink_to(archive)
        processes.run([tools.program("xz"), "--decompress", "--force", archive.name], cwd=folder)

    return scratch.once(archive.parent.name, unpack, key=archive) / archive.stem
