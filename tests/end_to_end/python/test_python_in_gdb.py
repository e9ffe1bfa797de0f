"""An optimised CPython that has debug info, in GDB."""

import re

import pytest

from tests.support import processes, python
from tests.support.frontends import GDB, GDB12, GDB18
from tests.support.subjects import Launch


def c_frames(backtrace):
    lines = (line for line in backtrace.splitlines() if line.startswith("#") and "[python]" not in line)
    return [re.sub(r"^#\d+ +", "", line) for line in lines]


def test_c_frames_are_gdbs_own_wherever_the_backtrace_is_cut():
    counts = range(1, 25)
    with python.running(12, "scenes.py") as process:
        _, whole, *cut = GDB.run_each(process.subject, "thread 3", "bt", *(f"bt {count}" for count in counts))
        _, alone = GDB.run_each(process.subject, "thread 3", "bt", plugin=False)
    assert "@entry" in alone
    assert c_frames(whole) == c_frames(alone)
    assert [each.splitlines() for each in cut] == [whole.splitlines()[:count] for count in counts]


def test_bt_full_keeps_what_only_the_interpreters_debug_info_gives():
    with python.running(12, "scenes.py") as process:
        _, *ours = GDB.run_each(process.subject, "thread 3", "bt full", "bt full 99")
        _, alone = GDB.run_each(process.subject, "thread 3", "bt full", plugin=False)
    assert [c_frames(each) for each in ours] == [c_frames(alone)] * 2


def test_a_failed_selection_changes_no_later_backtrace():
    to_python = "python while '[python]' not in gdb.execute('up', to_string=True): pass"
    with python.running(12, "scenes.py") as process:
        _, before, *_, after = GDB.run_each(process.subject, "thread 3", "bt", to_python, "frame 999", "bt")
    assert after == before


def test_the_interpreters_function_is_selected_by_its_name():
    name = "function _PyEval_EvalFrameDefault"
    commands = ("thread 3", f"frame {name}", "info args", "frame 0", f"select-frame {name}", "info args")
    with python.running(12, "scenes.py") as process:
        ours, alone = (GDB.run_each(process.subject, *commands, plugin=each) for each in (True, False))
    assert c_frames(ours[1]) == c_frames(alone[1]) != []
    assert ours[2:] == alone[2:]


COUNTING_FILTER = """python
class Counter:
    name, priority, enabled, seen = "counter", 100, True, 0
    def filter(self, frames):
        for frame in frames:
            Counter.seen += frame.inferior_frame().name() == "_PyEval_EvalFrameDefault"
            yield frame
gdb.frame_filters["counter"] = Counter()
end
"""


def test_another_filter_meets_the_interpreter_once_and_no_frame_is_lost(tmp_path):
    (tmp_path / "filter").write_text(COUNTING_FILTER)
    commands = ("thread 3", "bt", f"source {tmp_path / 'filter'}", "bt", "python print(Counter.seen)")
    with python.running(12, "scenes.py") as process:
        _, plain, _, filtered, seen = GDB.run_each(process.subject, *commands)
    numbers = [[frame.number for frame in GDB.parse_stack(each).frames] for each in (plain, filtered)]
    assert numbers[0] == numbers[1]
    assert GDB.parse_stack(filtered).managed == GDB.parse_stack(plain).managed
    assert int(seen) == plain.count("_PyEval_EvalFrameDefault (") > 1


@pytest.mark.parametrize("minor", [12, 14])
def test_the_innermost_python_frame_has_its_variables_and_source(minor, tmp_path):
    script = tmp_path / "spin.py"
    source = [
        "def spin(limit):",
        "    label = 'busy'",
        "    print('ready', flush=True)",
        "    while True: pass",
        "spin(7)",
    ]
    script.write_text("\n".join(source) + "\n")
    is_in_python = "gdb.newest_frame().name() == '_PyEval_EvalFrameDefault'"
    to_python = f"python while not {is_in_python}: gdb.execute('stepi', to_string=True)"
    launch = python.stripped(minor, script)
    with processes.running(launch.argv, launch.env) as process:
        _, before, arguments, variables, value, listing, _, after = GDB.run_each(
            process.subject,
            to_python,
            "bt",
            "info args",
            "info locals",
            "output limit + 1",
            "list",
            "list nowhere",
            "bt",
        )
    assert re.match(r"#0 .*\[python\] spin ", before)
    assert (arguments, variables, value) == ("limit = 7\n", 'label = "busy"\n', "8")
    assert listing.splitlines() == [f"{number}\t{line}" for number, line in enumerate(source, 1)]
    assert after == before


@pytest.mark.parametrize("gdb", [GDB, pytest.param(GDB18, marks=pytest.mark.exhaustive)])
def test_a_stop_in_the_interpreters_loop_is_as_in_gdb_alone(gdb):
    source = "import os\ndef ask(limit):\n    os.getppid()\n    return limit\nsorted([7], key=ask)"
    launch = Launch([python.interpreter(12), "-S", "-c", source])
    loop = "_PyEval_EvalFrameDefault"
    to_loop = f"python while gdb.newest_frame().name() != '{loop}': gdb.execute('finish', to_string=True)"
    look = ("step", "bt 1", "info locals")
    commands = (
        to_loop,
        "bt",
        *look * 4,
        to_loop,
        "watch next_instr",
        "continue",
        "delete",
        to_loop,
        "finish",
    )

    def outputs(plugin):
        shown = gdb.run_each(launch, *commands, plugin=plugin, before=["break os_getppid"])
        # The heap is placed differently in each run.
        return [re.sub(r"0x7f[0-9a-f]{10}\b", "ADDRESS", each) for each in shown]

    (_, mixed, *ours), (_, native, *alone) = outputs(True), outputs(False)
    assert gdb.parse_stack(mixed).functions[:2] == [loop, "ask"]
    assert c_frames(mixed) == c_frames(native)
    assert ours == alone
    assert "Value returned" in ours[-1]


@pytest.mark.parametrize("gdb", [GDB, GDB12, GDB18])
def test_what_print_gave_is_right_in_later_expressions(gdb):
    source = "import os\ndef ask(box):\n    os.getppid()\nask([None, False, True, os, os, ask])"
    printed = {f"print box[{index}]": text for index, text in enumerate(("None", "False", "True"))}
    later = {
        "print $1 ? 1 : 2": "2",
        "print $2 ? 1 : 2": "2",
        "print $3 == 1": "1",
        "print $1": "None",
        'print $mixbt("box[1]")': "False",
        'print $mixbt("box[3]") == $mixbt("box[4]")': "1",
        'print $mixbt("box[3]") == $mixbt("box[5]")': "0",
    }
    to_python = "python while not gdb.execute('up', to_string=True).count('[python] ask'): pass"
    _, *outputs = gdb.run_each(
        python.stripped(12, "-S", "-c", source), to_python, *printed, *later, before=["break getppid"]
    )
    assert [each.partition(" = ")[2].strip() for each in outputs] == [*printed.values(), *later.values()]
