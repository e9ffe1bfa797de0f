"""What the shell imports. Imports are most of the time of a small report."""

import re
import sys

import pytest

from tests.support import cores, java, processes, programs
from tests.support.subjects import Launch

NEVER_FOR_A_PLAIN_REPORT = re.compile(
    r"mixbt\.(adapters\.(gdb|lldb)|api\.(expressions|tasks)|commands\.(page|render_brief|render_json))"
    r"|mixbt\.(analysis\.survey|formats\.(minidump|sframe|writers)|runtimes\.(ark|clr|j9|python))"
    r"|elftools\.(construct|elf|dwarf\.callframe)"
    r"|(construct|copy|dataclasses|inspect|json|logging|pathlib|shutil|subprocess|tempfile|tqdm)\b"
)


def imported_by(*words):
    """Without `site`, which imports whatever the packages of the test environment ask for."""
    argv = [sys.executable, "-S", "-X", "importtime", "-m", "mixbt", *words]
    output = processes.run(argv, {"PYTHONPATH": ":".join(sys.path)}).output
    names = re.findall(r"^import time: +\d+ \| +\d+ \| +(\S+)$", output, re.MULTILINE)
    assert "mixbt.adapters.cli" in names
    return names


@pytest.mark.parametrize("option", ["--version", "--help"])
def test_the_version_and_the_help_need_no_parser_and_no_reader(option):
    assert {"argparse", "typing", "re", "mixbt.api"}.isdisjoint(imported_by(option))


def test_a_report_on_c_imports_no_runtime():
    program = programs.compile_program("native/many_threads.c", flags=("-O2",))
    names = imported_by("core", cores.kernel_core(Launch([program, "2", "10"])).path)

    assert list(filter(NEVER_FOR_A_PLAIN_REPORT.match, names)) == []
    assert [name for name in names if name.startswith("mixbt.runtimes.")] == []


def test_a_report_on_java_imports_no_other_runtime_and_no_views_of_collections():
    names = imported_by("core", java.crash_core(17, "Threads", 2, 10).path)

    assert list(filter(NEVER_FOR_A_PLAIN_REPORT.match, names)) == []
    assert "mixbt.runtimes.hotspot.vm" in names
    assert "mixbt.languages.java.collections" not in names
