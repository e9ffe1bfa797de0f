"""Random sequences of ordinary LLDB commands, run with the plugin and without it.

Without it, the runtime's signals are passed by hand. All that concerns native code must be equal.
"""

import random
import re

from tests.support import differential_programs, programs

LENGTH = 30
FUNCTIONS = ("twice", "leaf", "descend", "inner")
LINES = ("counter +=", "into->sum", "tally.rounds++", "total += callback", "total += leaf")
MANAGED_PLACES = ("Rounds.java:16", "Rounds.java:17", "Rounds.cs:20", "Rounds.callback")
EXPRESSIONS = (
    "counter",
    "tally",
    "tally.sum + 1",
    "value",
    "depth",
    "round",
    "total",
    "$kept",
    "no_such_name",
)
CALLS = ("twice(21)", "twice(counter) + 1", "ask_host(-1)", "ask_host(-1) * 1.5", "(void)ask_host(-1)")
# Which frames these show depends on the managed ones, so they run only for what they may leave behind.
EXCURSIONS = ("frame select 4", "frame select 7", "up 12", "bt all", "script print(lldb.thread.num_frames)")
# With or without the plugin, lldb-server sometimes dies while .NET's threads exit.
LOST_AT_EXIT = "-1 (0xffffffff) lost connection"
UNCOMPARED = "zz-echo not compared"
NOISE = re.compile(
    r"^(mixbt: (passing|breakpoint \d+ cannot) .*|-- Thread \d+|\d+ locations? added to .*|"
    r"warning: failed to set breakpoint site .*|Process \d+ resuming|)\n",
    re.MULTILINE,
)
CHANGING = re.compile(
    r"0x[0-9a-f]{6,}|(?<=Process )\d+|(?<=tid = )\w+|(?<=<user expression )\d+|(?<=thread #)\d+"
)


def _guarded(callers, command):
    return [f"zz-allow {callers} {command}", "zz-next"]


def _breakpoint(pick):
    line = programs.line_of(pick(LINES), differential_programs.WORK)
    number = pick((1, 2, 3))
    return pick(
        (
            f"b {pick(FUNCTIONS)}",
            f"b work.c:{line}",
            f"tbreak {pick(FUNCTIONS)}",
            f"b {pick(MANAGED_PLACES)}",
            "breakpoint set -n twice -c 'value == 2'",
            "breakpoint set -n leaf -G true -C 'frame variable value'",
            "breakpoint set -n descend -i 2",
            "breakpoint set -n descend -C 'p depth' -C 'frame select 0' -C 'p ask_host(-1)'",
            f"breakpoint {pick(('disable', 'enable', 'delete'))} {number + 1}",
            "breakpoint list -b",
        )
    )


def _new_hook(pick):
    return pick(
        (
            f"display {pick(('counter', 'tally.sum'))}",
            "target stop-hook add -o 'p tally.rounds' -o 'p counter'",
            "target stop-hook add -n twice -G true -o 'frame variable value'",
            "target stop-hook add -n leaf -o 'frame variable label'",
        )
    )


def _hook_change(pick):
    verb = pick(("undisplay", "target stop-hook disable", "target stop-hook enable"))
    return pick((f"{verb} 1", f"{verb} 2", "target stop-hook delete"))


def _step(pick, hook_makers):
    """One thing that a user does, as a list of commands."""
    return pick(
        (
            [_breakpoint(pick)],
            [pick(hook_makers)(pick)],
            ["continue"],
            ["continue"],
            _guarded(0, pick(("next", "step", "stepi", "nexti"))),
            _guarded(0, pick(("next", "step"))),
            _guarded(1, pick(("finish", "up"))),
            [pick(("down", "frame select 0", "frame info", "frame variable", "register read rip"))],
            [f"{pick(('p', 'p/x', 'expression --'))} {pick(EXPRESSIONS)}"],
            [f"{pick(('p', 'call'))} {pick(CALLS)}"],
            [pick(("bt", "thread backtrace", "bt 2"))],
            [UNCOMPARED, pick(EXCURSIONS), UNCOMPARED, "frame variable", "frame select 0"],
            [
                pick(
                    (
                        "watchpoint set variable counter",
                        "watchpoint delete -f",
                        "disassemble -c 3",
                        "x/2i $pc",
                    )
                )
            ],
        )
    )


def sequence(seed):
    """The commands to run before the program starts, and those to run once it has stopped."""
    pick = random.Random(seed).choice
    # Before 21, LLDB's first hook in a target replaces one that the target has inherited. So it has one kind.
    early_hooks = pick(([], [_new_hook(pick)]))
    hook_makers = (_hook_change,) if early_hooks else (_new_hook, _new_hook, _hook_change)
    steps = [command for _ in range(LENGTH) for command in _step(pick, hook_makers)]
    # A step that a breakpoint has interrupted still stops the process where it ends.
    ending = ["breakpoint delete -f", "watchpoint delete -f", *["continue"] * 6]
    return ["b inner", _breakpoint(pick), *early_hooks], ["expression int $kept = 5", *steps, *ending]


def _comparable(command, output):
    text = CHANGING.sub("N", re.sub("exited with .*", "exited", NOISE.sub("", output)))
    if command.startswith(("bt", "thread backtrace")):
        # The innermost C frames. LLDB alone may get no further.
        text = "".join(re.findall(r"(?:.*frame #\d+: .* at work\.c:.*\n)+", text)[:1])
    return text


def differences(lldb, host, seed):
    """Each command whose output differs, with both outputs. The program must end as it does undebugged."""
    before, commands = sequence(seed)
    launch = differential_programs.launch(host)
    by_hand = launch._replace(passed_signals=differential_programs.OWN_SIGNALS[host])
    alone = lldb.transcript(by_hand, *commands, before=before, plugin=False)
    mixed = lldb.transcript(launch, *commands, before=before)
    undebugged = differential_programs.undebugged(host)

    assert mixed.program_output == undebugged.output, mixed
    endings = re.findall(r"exited with status = (.*)", "".join([mixed.loading, *mixed.outputs]))
    assert endings[0].startswith((f"{undebugged.status} ", LOST_AT_EXIT)), mixed
    if host == "plain":
        assert "mixbt:" not in "".join([mixed.loading, *mixed.outputs])
    found = []
    for previous, command, *outputs in zip(
        ["", *commands], commands, alone.outputs, mixed.outputs, strict=False
    ):
        expected, shown = (_comparable(command, output) for output in outputs)
        if previous != UNCOMPARED and shown != expected:
            found.append((previous, command, expected, shown))
    return found
