"""Either DAP server, attached to a process, as an editor sees one frame."""

import contextlib

from tests.support import dap, frontends, tools


class Editor:
    def __init__(self, client, frame):
        self._client = client
        self._frame = frame

    def variables(self):
        scopes = self._client.request("scopes", frameId=self._frame)["scopes"]
        own = [scope for scope in scopes if scope["name"] in ("Arguments", "Locals")]
        return {name: variable for scope in own for name, variable in self.opened(scope).items()}

    def opened(self, parent, **page):
        found = self._client.request("variables", variablesReference=parent["variablesReference"], **page)
        return {variable["name"]: variable for variable in found["variables"]}

    def watch(self, expression):
        return self._client.request("evaluate", expression=expression, frameId=self._frame, context="watch")


def values(variables):
    return {name: variable["value"] for name, variable in variables.items()}


@contextlib.contextmanager
def attached(debugger, pid, function):
    """An Editor on the first frame of a function."""
    if debugger is frontends.LLDB22:
        argv = tools.with_own_python([tools.lldb(22, "lldb-dap")])
        settings = ["settings set symbols.enable-external-lookup false", debugger.load_plugin]
        attaching = {"stopOnEntry": True, "initCommands": settings}
    else:
        settings = ["set auto-load off", "set debug-file-directory", debugger.load_plugin]
        options = [word for setting in settings for word in ("-iex", setting)]
        argv, attaching = [debugger.program, "-nx", "-q", *options, "--interpreter=dap"], {}
    with dap.serving(argv) as client:
        client.request(
            "initialize", adapterID="mixbt", supportsVariablePaging=True, supportsVariableType=True
        )
        client.send("attach", pid=pid, **attaching)
        client.event("initialized")
        client.request("configurationDone")
        client.event("stopped")
        threads = client.request("threads")["threads"]
        traces = (client.request("stackTrace", threadId=thread["id"]) for thread in threads)
        frames = (frame for trace in traces for frame in trace["stackFrames"])
        yield Editor(client, next(frame["id"] for frame in frames if function in frame["name"]))
        client.request("disconnect")
