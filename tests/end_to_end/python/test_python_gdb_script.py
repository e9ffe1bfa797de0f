"""CPython's own GDB commands, beside ours. conda-forge's GDB 12 has the script, and a Python for it."""

import pytest

from tests.support import processes, python, tools
from tests.support.frontends import GDB


@pytest.mark.parametrize("sourced", ["before", "after"])
def test_they_print_what_they_print_without_the_plugin(sourced):
    prefix = tools.prefix("gdb12")
    source = f"source {next(prefix.glob('lib/python3.*/site-packages/libpython.py'))}"
    commands = ("thread 3", "py-bt", "py-up", "py-up", "py-up", "py-bt", "py-list", "py-locals", "py-down")
    first, options = ([], {"before": [source]}) if sourced == "before" else ([source], {})
    with processes.running([prefix / "bin/python", *python.launch(14, "scenes.py").argv[1:]]) as process:
        *ours, backtrace = GDB.run_each(process.subject, *first, *commands, "bt", **options)
        alone = GDB.run_each(process.subject, *first, *commands, plugin=False, **options)
    assert ours == alone
    assert ours[len(first) + 1].count("in sort_key") == 1
    assert backtrace.count("[python] sort_key") == 1
