"""Random sequences of ordinary commands, given to GDB with the plugin and to GDB alone.

A step of a sequence is a command, or a list of lines for a script. What each step prints of native code must
be equal in both. Frames are named by their function, since the plugin's frame numbers differ beyond the first
managed frame, and GDB alone can go no further than that.
"""

import random
import re

from tests.support import differential_programs, mi, programs, scratch
from tests.support.differential_programs import OWN_SIGNALS, WORK

LINES = [programs.line_of(text, WORK) for text in ("counter += label", "into->sum +=", "tally.rounds++")]
PLACES = ["leaf", "twice", "descend", "inner", *(f"work.c:{line}" for line in LINES)]
EXPRESSIONS = [
    "counter",
    "tally",
    "tally.sum + 1",
    "value",
    "depth",
    "*into",
    "round",
    "label",
    "$pc",
    "nothing",
]
# These keep a sequence among the frames that GDB alone can show. They print nothing.
HELPERS = """
python
def callers():
    frame, found = gdb.selected_thread() and gdb.newest_frame(), []
    while frame is not None and frame.name() in ("twice", "leaf", "descend", "inner", "work"):
        found.append(frame)
        frame = frame.older()
    return found

def users_breakpoints():
    return [each for each in gdb.breakpoints() if "mixbt" not in (each.condition or "")]

class Inside(gdb.Function):
    def invoke(self, spare):
        thread = gdb.selected_thread()
        return thread is not None and len(callers()) > gdb.selected_frame().level() + int(spare)

class Chosen(gdb.Function):
    def invoke(self, position):
        points = users_breakpoints()
        return points[int(position) % len(points)].number if points else 999

class Native(gdb.Function):
    def invoke(self):
        return len(callers())

Inside("inside"), Chosen("chosen"), Native("native")
end
define to-the-top
  if $_thread
    select-frame 0
  end
end
"""
SHOW_SAVED = "python print(open('saved').read())"
LIST_BREAKPOINTS = "python print([(p.location, p.expression, p.enabled, p.condition, p.hit_count, p.commands) for p in users_breakpoints()])"  # noqa: E501


def _inside(command, spare=0):
    """The command, if so many more native frames lie beyond the selected one."""
    return [f"if $inside({spare})", *command.split("\n"), "end"]


def _numbered(rng, command):
    return f'eval "{command}", $chosen({rng.randrange(9)})'


def _breakpoint_step(rng):
    place = rng.choice(PLACES)
    return rng.choice(
        [
            f"break {place}",
            f"tbreak {place}",
            f"break {place} if counter % 2",
            f'dprintf {place},"counter is %d\\n", counter',
            _inside("break *$pc"),
            [f"break {place}", "commands", "print counter", "end"],
            [
                f"break {place}",
                "commands",
                "silent",
                "bt 1",
                "continue",
                "end",
            ],
            [f"break {place}", "delete", f"break {place}", "continue", "commands", "echo hit\\n", "end"],
            ["break leaf", "save breakpoints saved", "commands", "echo hit\\n", "end"],
            "watch counter",
            "watch tally.sum",
            "delete",
            "disable",
            "enable",
            _numbered(rng, "delete %d"),
            _numbered(rng, "disable %d"),
            _numbered(rng, "ignore %d 1"),
            ["python open('saved', 'w').close()", "save breakpoints saved", SHOW_SAVED],
            LIST_BREAKPOINTS,
        ]
    )


def _running_step(rng):
    return rng.choice(
        [
            "continue",
            *[["tbreak inner", "continue"]] * 4,
            *(
                ["to-the-top", *_inside(command, 1)]
                for command in ("next", "step", "stepi", "nexti", "until")
            ),
            _inside("finish", 1),
            _inside(f"print twice({rng.randrange(9)})"),
            _inside("print ask_host(-1)"),
        ]
    )


def _inspecting_step(rng):
    expression = rng.choice(EXPRESSIONS)
    options = rng.choice(
        ["", "-full", "-frame-arguments all", "-entry-values both", "-frame-info source-and-location"]
    )
    return _inside(
        rng.choice(
            [
                f"print {expression}",
                f"display {expression}",
                "undisplay",
                "info display",
                "info locals",
                "info args",
                "list",
                "x/2i $pc",
                f'eval "bt {options} %d", $native()',
                'eval "frame apply %d -q -c print round", $native()',
                "frame",
                "down",
                'eval "frame %d", $native() - 1',
                "if $inside(1)\nup\nend",
            ]
        )
    )


def _managed_visit(rng):
    """Looks at the frames beyond, where the two differ, and comes back. Nothing of it is compared."""
    command = rng.choice(
        ["print counter", "info locals", "list", "bt full", "frame apply all -s print round", "up"]
    )
    return [
        "echo <<<\\n",
        *(
            "python",
            "for command in (f'frame {len(callers()) + "
            + str(rng.randrange(3))
            + "}', "
            + repr(command)
            + "):",
        ),
        *("    try: gdb.execute(command)", "    except gdb.error: pass", "end"),
        "echo >>>\\n",
        *("if $_thread", "frame 0", "end"),
    ]


def _hook_step(rng):
    name = rng.choice(["hook-next", "hookpost-up", "hook-stop", "hook-print", "hook-frame", "hook-backtrace"])
    body = rng.choice([[f"echo in {name}\\n"], ["python", "if True:", f"    print('in {name}')", "end"]])
    if name == "hook-stop" and rng.random() < 0.5:
        body = _inside("bt 1")
    return [f"define {name}", *body, "end"]


def sequence(seed, length=30):
    rng = random.Random(seed)
    kinds = [_breakpoint_step, _running_step, _inspecting_step, _managed_visit, _hook_step]
    steps = [kind(rng) for kind in rng.choices(kinds, weights=[5, 7, 7, 2, 1], k=length)]
    return [*steps, "delete", "undisplay", *[["if $_thread", "continue", "end"]] * 4, "print $_exitcode"]


def _as_command(step):
    """Scripts go through a file, as a user's do."""
    if isinstance(step, str):
        return step
    path = scratch.new_folder("step") / "step.gdb"
    path.write_text("\n".join(step) + "\n")
    return f"source {path}"


_MI_COMMANDS = {"continue": "-exec-continue", "delete": "delete", "watch counter": "-break-watch counter"}
_NOISE = re.compile(
    r"^(mixbt: passing .*|\[(New|Switching to|Thread|Detaching) .*|(Using host|Type commands|End with) .*)\n",
    re.MULTILINE,
)
_VARYING = [
    (r"(?s)<<<\n.*?>>>\n", ""),
    (r"Note: breakpoints? .* also set", "Note: also set"),
    (r"(?i)((?:breakpoint|watchpoint|dprintf)(?: number)?) \d+", r"\1 N"),
    (r'(number|bkptno|wpnum|thread-id|core)="\d+"', r'\1="N"'),
    (r"Thread \d+ ", "Thread N "),
    (r"process \d+", "process N"),
    # The value history goes on in the frames that are not compared, and stack addresses vary from run to run.
    (r'\$\d+(?= = |")', "$N"),
    (r"0x7f[0-9a-f]{10}\b|0x00007f[0-9a-f]{10}\b", "ADDRESS"),
    # Until a variable is set, it holds what the runtime has left on the stack.
    (r"\b(total|below|result|limit|round) = -?\d+", r"\1 = N"),
]


def comparable(text):
    text = _NOISE.sub("", text)
    for pattern, replacement in _VARYING:
        text = re.sub(pattern, replacement, text)
    return text


def outputs(gdb, host, steps, *, through_mi, plugin):
    """What each step printed, made comparable, and what the program printed."""
    helpers = _as_command(HELPERS.split("\n"))
    launch = differential_programs.launch(host)
    if not plugin:
        launch = launch._replace(passed_signals=OWN_SIGNALS[host])
    before = [helpers, "set confirm off", "break inner"]
    if through_mi:
        commands = [_MI_COMMANDS.get(step, step) if isinstance(step, str) else step for step in steps]
        transcript = mi.transcript(gdb, launch, *commands, plugin=plugin, before=before)
    else:
        transcript = gdb.transcript(launch, *steps, plugin=plugin, before=before)
    return [comparable(text) for text in transcript.outputs], transcript.program_output


def check(gdb, host, seed, *, through_mi):
    steps = sequence(seed)
    if through_mi and gdb.version >= 18:
        # By itself, this GDB loses what `bt` prints in a hook or in a breakpoint's commands.
        steps = [
            step if isinstance(step, str) else [line.replace("bt 1", "print 1") for line in step]
            for step in steps
        ]
    commands = list(map(_as_command, steps))
    alone, _ = outputs(gdb, host, commands, through_mi=through_mi, plugin=False)
    ours, program_output = outputs(gdb, host, commands, through_mi=through_mi, plugin=True)
    for position, (expected, shown) in enumerate(zip(alone, ours, strict=True)):
        assert shown == expected, f"seed {seed}, after {steps[: position + 1]}"
    undebugged = differential_programs.undebugged(host)
    assert program_output == undebugged.output
    assert f"$N = {undebugged.status}\n" in ours[-1]
