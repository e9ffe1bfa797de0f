"""Backtraces through code whose only unwind data is .sframe."""

import pytest

from tests.support import cores, data, native
from tests.support.subjects import Launch

CHAIN = ["crash", "opaque_inner", "opaque_outer", "enter", "main"]


@pytest.mark.parametrize(("version", "live"), [(None, False), (3, False), (3, True)])
def test_bt_goes_through_sframe_only_code(frontend, version, live):
    launch = Launch([native.sframe_only_program(version)])

    stack = frontend.stacks(launch if live else cores.kernel_core(launch)).stopped

    assert stack.functions[: len(CHAIN)] == CHAIN
    assert [frame.line for frame in stack.frames[: len(CHAIN)]] == [4, None, None, 6, 8]
    assert stack.notes == []


def test_the_debugger_alone_does_not(debugger):
    core = cores.kernel_core(Launch([native.sframe_only_program(3)]))

    functions = debugger.stacks(core, plugin=False).stopped.functions

    assert functions[:2] == CHAIN[:2]
    assert functions[2:3] != ["opaque_outer"]


def test_a_static_program_with_no_dwarf_at_all(frontend):
    (program,) = native.copied(data.path("samples/sframe/x86_64-v3-crash-noeh"))
    program.chmod(0o755)

    stack = frontend.stacks(Launch([program])).stopped

    assert (stack.functions, stack.notes) == (["c3", "c2", "c1", "_start"], [])
