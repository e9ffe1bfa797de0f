"""The tasks of asyncio, against the chains that Python itself follows."""

import json

import pytest

import mixbt
from tests.support import cores, processes, programs, python
from tests.support.cli_frontend import MIXBT


def core(minor):
    return cores.kernel_core(python.launch(minor, "tasks.py"), ready="ready")


@pytest.mark.parametrize("minor", python.RELEASES)
def test_each_suspended_task_has_its_chain(minor):
    expected = json.loads(core(minor).output.splitlines()[0])
    with mixbt.open_core(core(minor).path) as process:
        found = [
            [task.awaits == "_asyncio.Future", [[frame.function, frame.line] for frame in task.frames]]
            for task in process.tasks()
        ]
        assert process.problems() == []
    assert len(expected) == 6
    assert sorted(found) == sorted(expected)


def test_the_command_groups_tasks_and_shows_their_arguments():
    heading, *lines = processes.run([*MIXBT, "tasks", core(14).path]).output.partition("\n\n")[0].splitlines()
    line = programs.line_of("await fetch(number)", python.SOURCES / "tasks.py")
    assert heading == "3 tasks, awaiting _asyncio.Future; the variables are those of the first:"
    assert lines[-2].endswith(f"[python] handle () at {python.SOURCES}/tasks.py:{line}")
    assert lines[-1].strip() in ("number = 1", "number = 2")
