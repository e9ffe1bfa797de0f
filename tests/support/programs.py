"""Compiles the C and C++ programs under test_programs/, once a run, and finds lines in any source."""

from pathlib import Path

from tests.support import processes, scratch, tools


def compile_program(*sources, name=None, flags=(), compiler="gcc"):
    """Sources are absolute, or relative to test_programs/. `flags` come last, and override `-g -O0`."""
    paths = [tools.TEST_PROGRAMS / source for source in sources]
    name = name or paths[0].stem
    argv = [tools.program(compiler), "-g", "-O0", "-pthread", "-o", name, *paths, *flags]
    return scratch.once("program", lambda folder: processes.run(argv, cwd=folder), key=argv) / name


def compile_library(*sources, name=None, flags=(), compiler="gcc"):
    """A shared object, by default named lib<first source>.so."""
    name = name or f"lib{Path(sources[0]).stem}.so"
    return compile_program(*sources, name=name, flags=("-shared", "-fPIC", *flags), compiler=compiler)


def line_of(text, path):
    """The number of the one line that holds `text`."""
    lines = path.read_text(encoding="utf-8").split("\n")
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number
