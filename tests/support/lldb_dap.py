"""lldb-dap with the plugin, stopped in a program, as an editor sees it."""

import contextlib

from tests.support import dap, tools
from tests.support.frontends import LLDB22


class Editor:
    def __init__(self, client):
        self.client = client
        self.thread = client.event("stopped")["threadId"]

    def frames(self):
        return self.client.request("stackTrace", threadId=self.thread)["stackFrames"]

    def frame(self, name):
        return next(each for each in self.frames() if name in each["name"])

    def evaluate(self, frame, text, context="watch"):
        return self.client.request("evaluate", expression=text, frameId=frame["id"], context=context)[
            "result"
        ]

    def completions(self, frame, text):
        found = self.client.request("completions", text=text, column=len(text) + 1, frameId=frame["id"])
        return sorted(each["label"] for each in found["targets"])


@contextlib.contextmanager
def stopped(launch, point=None, release=22):
    """An Editor at the program's first stop. `point` is a function breakpoint of the protocol."""
    program, *arguments = map(str, launch.argv)
    settings = ["settings set symbols.enable-external-lookup false", LLDB22.load_plugin]
    variables = [f"{name}={value}" for name, value in launch.env.items()]
    with dap.serving(tools.with_own_python([tools.lldb(release, "lldb-dap")])) as client:
        client.request("initialize", adapterID="lldb-dap", linesStartAt1=True, columnsStartAt1=True)
        client.send("launch", program=program, args=arguments, env=variables, initCommands=settings)
        client.event("initialized")
        client.request("setFunctionBreakpoints", breakpoints=[point] if point else [])
        client.request("configurationDone")
        yield Editor(client)
