"""Very deep stacks and very large cores, and Ctrl-C in the midst of a walk."""

import re
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.support import damage, dotnet, processes, sizes, stacks, terminals
from tests.support.dotnet_checks import expected, shown
from tests.support.frontends import CLI
from tests.support.gdb_frontend import PRINT_IO_COUNTS, bytes_read_between

RECURSE = "Crashes.Program.Recurse"
DONE = "print 6 * 7000\n"


def test_an_overflow_is_folded_between_its_top_and_its_bottom():
    core = sizes.overflow_core()
    depth = int(re.search(r"Repeat(?:ed)? (\d+) times", core.output)[1])

    text = CLI.run(core, "mixbt stacks").partition("\n\n")[0]

    stack = stacks.parse_stack(text)
    recursion = [frame for frame in stack.frames if frame.function == RECURSE]
    beyond = stack.frames[stack.frames.index(recursion[-1]) + 1]
    assert len(text.splitlines()) < 50
    assert beyond.number - recursion[0].number == depth > 260_000
    assert shown(stack)[len(recursion) :] == expected(dotnet.traces(core.output)["crash"])


def test_bt_20_reads_only_the_top_of_an_overflow(gdb):
    before, backtrace, after = gdb.run_each(sizes.overflow_core(), PRINT_IO_COUNTS, "bt 20", PRINT_IO_COUNTS)

    assert gdb.parse_stack(backtrace).functions[-5:] == [RECURSE] * 5
    assert bytes_read_between(before, after) < 4 << 20


def test_fifty_gigabytes_more_are_never_read():
    """Some cores of one program need up to a third more to be read, so the least of four counts."""
    launches = (dotnet.launch("Values", "crash", env={"RUN": str(run)}) for run in range(4))
    small, large = zip(*map(sizes.small_and_large_cores, launches), strict=True)

    def bytes_read(core):
        source = damage.AlteredCore(core)
        assert "[clr] " in damage.report(source.session(), source.thread_ids()[0])
        return sum(size for _, size in source.reads)

    assert all(core.path.stat().st_size > 50 << 30 for core in large)
    assert min(map(bytes_read, large)) < 1.1 * min(map(bytes_read, small))


def test_ctrl_c_ends_the_command_line_quietly():
    with processes.running(CLI.command_line(sizes.overflow_core()), ready=None) as process:
        while "libcoreclr" not in Path(f"/proc/{process.pid}/maps").read_text():
            assert process.popen.poll() is None, process.output
            time.sleep(processes.POLL_INTERVAL)
        process.popen.send_signal(signal.SIGINT)

        assert (process.popen.wait(processes.TIME_LIMIT), process.output) == (130, "")


def test_a_package_can_be_imported_after_ctrl_c_has_stopped_its_import(tmp_path):
    package = tmp_path / "slow"
    package.mkdir()
    (package / "part.py").write_text("NAME = 'whole'")
    (package / "__init__.py").write_text("import sys\nfrom .part import *\nsys.interrupt()\nprint(part.NAME)")
    script = """
import contextlib, signal, sys
from mixbt.adapters.common.faults import forget_interrupted_imports
sys.interrupt = lambda: signal.default_int_handler(signal.SIGINT, None)
with contextlib.suppress(KeyboardInterrupt):
    import slow
sys.interrupt = int
forget_interrupted_imports()
import slow
"""

    assert processes.run([sys.executable, "-c", script], cwd=tmp_path).output == "whole\n"


@pytest.mark.parametrize("command", ["bt", "bt -1", "frame 250000", "mixbt stacks", "clr-frames"])
def test_gdb_is_right_after_ctrl_c(gdb, command):
    core = sizes.overflow_core()
    settings = [
        word for name in ("pagination", "style enabled", "auto-load") for word in ("-ex", f"set {name} off")
    ]
    argv = [gdb.program, "-nx", "-q", *settings, "-ex", gdb.load_plugin, "-ex", "set debug-file-directory"]

    with terminals.running([*argv, core.exe, core.path], prompt=r"\(gdb\) ") as terminal:

        def top():
            return stacks.parse_stack(terminal.type(f"bt 300\n{DONE}", r"= 42000\n"))

        before = top()
        for delay in (0.05, 0.11, 0.2):
            terminal.type(f"{command}\n", re.escape(command))
            time.sleep(delay)
            assert "Program.Main" not in terminal.type("\x03", r"(Quit|nterrupt).*\n(.*\n)*\(gdb\) ")
            assert top() == before
    assert (before.functions[-1], len(before.frames), before.notes) == (RECURSE, 300, [])
