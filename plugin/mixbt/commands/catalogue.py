"""Every command. Loading the plugin imports this module, and none of those that it names.

A command's module defines `add_arguments(parser)`, and `run(context, options)`, which gives lines of output.
"""

from mixbt.runtimes import KNOWN


class Command:
    """A command's name and help, its module, and the front ends that have it."""

    def __init__(
        self,
        name: str,
        module: str,
        summary: str,
        usage: str = "",
        *,
        debugger: bool = True,
        shell: bool = False,
        target: bool = False,
    ) -> None:
        self.name = name
        self.module = module
        self.summary = summary
        # The debuggers want help at load time, when building each command's parser would take too long.
        self.help = f"{summary}\nUsage: {name} {usage}".rstrip()
        self.debugger = debugger
        self.shell = shell or target
        # In the shell such a command takes a TARGET, which `targets.opened` opens.
        self.target = target


SUMMARY = "Backtraces that show managed frames in their places among the native ones."

COMMANDS = (
    Command("mixbt why", "why", "Say why the program crashed or hangs.", "[--json | --html]", target=True),
    Command("mixbt tasks", "tasks", "List what waits without a thread.", "[--json]", target=True),
    Command(
        "mixbt stacks",
        "stacks",
        "Print the mixed stacks of all threads.",
        "[--thread TID] [--full] [--group] [--brief | --json | --html | --folded]",
    ),
    Command(
        "mixbt print",
        "print",
        "Print a managed variable, field path, static or object.",
        "EXPR [--thread TID] [--frame N] [--depth N] [--raw] [--json]",
        target=True,
    ),
    Command("mixbt where", "where", "Say what is at a code address.", "ADDRESS"),
    Command("mixbt status", "status", "List the runtimes found, and what is missing."),
    Command("mixbt on", "switch", "Show managed frames in backtraces."),
    Command("mixbt off", "switch", "Leave the debugger's output untouched."),
    Command("mixbt core", "core", "Print the mixed stacks in a core file.", debugger=False, shell=True),
    Command("mixbt pid", "pid", "Print the mixed stacks of a running process.", debugger=False, shell=True),
    Command(
        "mixbt symbolize",
        "symbolize",
        "Fill in the names and lines of a device's log or a saved report.",
        debugger=False,
        shell=True,
    ),
    Command(
        "mixbt tables",
        "tables",
        "Print or look up a file's SFrame or stack-map tables.",
        "FILE [ADDRESS]",
        shell=True,
    ),
    Command(
        "mixbt init", "init", "Print the line that loads mixbt in a debugger.", debugger=False, shell=True
    ),
    Command(
        "j9-stackmap",
        "j9_stackmap",
        "Print the verifier's types for the slots of an OpenJ9 frame.",
        "[--all] [--preverify ADDRESS LENGTH [--byte-order ORDER]]",
    ),
    *(
        Command(
            f"{signs.name}-frames",
            "runtime_frames",
            f"List a thread's frames as {signs.title} sees them.",
            "[N] [--all-threads] [--slots] [--roots]",
        )
        for signs in KNOWN
    ),
)
