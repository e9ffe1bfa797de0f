"""Which LLDB this is. Any Python can read this module."""

import re

import lldb


def lldb_release():  # type: () -> int
    """The major release. A build that does not name it is taken to be new."""
    found = re.search(r"version (\d+)", lldb.SBDebugger.GetVersionString())
    return int(found.group(1)) if found else 99
