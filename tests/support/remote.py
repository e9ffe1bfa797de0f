"""Counts what a GDB session sends over the link to gdbserver."""

import re
from typing import NamedTuple

from tests.support import processes, scratch, tools
from tests.support.subjects import Remote

# The log spells any byte that is not printable with an escape.
ESCAPE = re.compile(rb"\\x..|\\.")


class Traffic(NamedTuple):
    round_trips: int
    size: int
    # What the last command printed.
    output: str


def traffic(gdb, pid, *commands, exe=None, sysroot=None, plugin=True):
    """Of a whole session, from connecting to detaching. With no sysroot, GDB fetches the target's files."""
    log = scratch.new_folder("remote") / "log"
    argv = [tools.program("gdbserver"), "--attach", "127.0.0.1:0", pid]
    with processes.running(argv, ready="Listening") as server:
        port = re.search(r"Listening on port (\d+)", server.output)[1]
        subject = Remote(f"127.0.0.1:{port}", exe, sysroot)
        before = [f"set remotelogfile {log}"]
        *_, output, _ = gdb.run_each(subject, *commands, "detach", before=before, plugin=plugin)
        server.popen.wait(processes.TIME_LIMIT)
    packets = [line for line in log.read_bytes().split(b"\n") if line.startswith((b"w ", b"r "))]
    requests = sum(line.startswith(b"w ") and b"$" in line for line in packets)
    return Traffic(requests, sum(len(ESCAPE.sub(b".", line)) - 2 for line in packets), output)
