"""Every command, with what is needed to list it. Loading the plugin imports this module and none that it names.

A command's module defines `add_arguments(parser)`, and `run(context, options)`, which gives lines of output.
"""

from mixbt.runtimes import KNOWN


class Command:
    def __init__(self, name: str, module: str, summary: str, *, debugger: bool = True, shell: bool = False) -> None:
        self.name = name
        self.module = module
        self.summary = summary
        self.debugger = debugger
        self.shell = shell


SUMMARY = "Backtraces that show managed frames in their places among the native ones."

COMMANDS = (
    Command("mixbt stacks", "stacks", "Print the mixed stacks of all threads."),
    Command("mixbt where", "where", "Say what is at a code address."),
    Command("mixbt status", "status", "List the runtimes found, and what is missing."),
    Command("mixbt on", "switch", "Show managed frames in backtraces."),
    Command("mixbt off", "switch", "Leave the debugger's output untouched."),
    Command("mixbt core", "core", "Print the mixed stacks in a core file.", debugger=False, shell=True),
    Command("mixbt pid", "pid", "Print the mixed stacks of a running process.", debugger=False, shell=True),
    Command("mixbt tables", "tables", "Print or look up a file's SFrame or stack-map tables.", shell=True),
    Command("mixbt init", "init", "Print the line that loads mixbt in a debugger.", debugger=False, shell=True),
    *(
        Command(f"{signs.name}-frames", "runtime_frames", f"List a thread's frames as {signs.title} sees them.")
        for signs in KNOWN
    ),
)
