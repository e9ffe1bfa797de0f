"""`mixbt why` on a real server that a deadlock has hung."""

import contextlib
import socket
from pathlib import Path

import pytest

from tests.support import java, planted, processes, programs, tools
from tests.support.cli_frontend import MIXBT

SOURCE = planted.SOURCES / "tomcat/Bank.java"
JARS = [Path(f"/usr/share/java/tomcat10-{name}.jar") for name in ("embed-core", "annotations-api")]
REQUESTS = 30


@pytest.mark.exhaustive
@pytest.mark.parametrize("vm", [17, 25])
def test_the_first_lines_name_the_guilty_source_lines(vm, tmp_path):
    if not all(jar.exists() for jar in JARS):
        tools.unavailable("Tomcat is not installed: run `python scripts/install_tools.py tomcat`")
    class_path = ":".join(map(str, [tmp_path, *JARS]))
    processes.run([tools.jdk(17) / "bin/javac", "-cp", class_path, "-d", tmp_path, SOURCE])

    def is_hung(process):
        """On their way to the servlet, the requests may all wait for one of Tomcat's own locks."""
        waiting = [each for each in process.threads() if each.waits_for and each.waits_for.is_lock]
        in_the_servlet = [any(frame.function == "Bank.doGet" for frame in each.frames()) for each in waiting]
        return sum(in_the_servlet) == REQUESTS

    argv = [*java.launcher(vm), "-Xmx64m", "-cp", class_path, "Bank"]
    with processes.running(argv) as server, contextlib.ExitStack() as connections:
        port = int(server.wait_for_line("ready").split()[1])
        for path in ["/post", "/check"] * (REQUESTS // 2):
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        planted.wait_until(server.pid, is_hung)
        lines = processes.run([*MIXBT, "why", server.pid]).output.splitlines()[:20]

    assert lines[0] == "Deadlock: 2 threads wait for each other.", "\n".join(lines)
    assert {lines[2].strip(), lines[4].strip()} == {
        f"in Bank.post (Bank.java:{programs.line_of('wants the audit', SOURCE)})",
        f"in Bank.check (Bank.java:{programs.line_of('wants the ledger', SOURCE)})",
    }
    assert lines[5] == f"  {REQUESTS - 2} more threads wait behind them."
