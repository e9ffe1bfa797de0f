"""A client of the Debug Adapter Protocol, as much as a test needs."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import threading

from tests.support import processes, scratch
from tests.support.frontend import DEBUG_ENVIRONMENT


class Client:
    def __init__(self, server):
        self._server = server
        self._sequence = itertools.count(1)
        self._unclaimed = []

    def send(self, command, **arguments):
        """Returns the request's number, for `response`."""
        number = next(self._sequence)
        body = json.dumps({"seq": number, "type": "request", "command": command, "arguments": arguments})
        self._server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self._server.stdin.flush()
        return number

    def response(self, number):
        message = self._wait(lambda message: message.get("request_seq") == number)
        assert message["success"], message
        return message.get("body")

    def request(self, command, **arguments):
        return self.response(self.send(command, **arguments))

    def event(self, name):
        return self._wait(lambda message: message.get("event") == name).get("body")

    def _wait(self, wanted):
        while not any(map(wanted, self._unclaimed)):
            headers = list(iter(lambda: self._server.stdout.readline().strip(), b""))
            assert headers, f"the server ended, or ran out of time, after {self._unclaimed}"
            self._unclaimed.append(json.loads(self._server.stdout.read(int(headers[0].split(b":")[1]))))
        message = next(filter(wanted, self._unclaimed))
        self._unclaimed.remove(message)
        return message


@contextlib.contextmanager
def serving(argv):
    """A Client of a server on its standard streams."""
    with server_process(argv) as server:
        yield Client(server)


@contextlib.contextmanager
def server_process(argv):
    """A process with pipes to it, which is killed at the end or at the time limit."""
    with subprocess.Popen(
        [str(word) for word in argv],
        env=processes.environment(DEBUG_ENVIRONMENT),
        cwd=scratch.new_folder("dap"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as server:
        limit = threading.Timer(processes.TIME_LIMIT, os.killpg, (server.pid, signal.SIGKILL))
        limit.start()
        try:
            yield server
        finally:
            limit.cancel()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
