"""Every front end that scenarios run through."""

from tests.support import tools
from tests.support.cli_frontend import Cli
from tests.support.gdb_frontend import Gdb
from tests.support.lldb_frontend import Lldb

GDB = Gdb("gdb", tools.gdb)
GDB18 = Gdb("gdb18", lambda: tools.gdb(18))
GDB12 = Gdb("gdb12", lambda: tools.gdb(12))
GDB14 = Gdb("gdb14", lambda: tools.gdb(14))
GDB_MULTIARCH = Gdb("multiarch", lambda: tools.program("gdb-multiarch"))
LLDB22 = Lldb("lldb22", lambda: tools.lldb(22))
LLDB19 = Lldb("lldb19", lambda: tools.lldb(19))
LLDB18 = Lldb("lldb18", lambda: tools.lldb(18))
LLDB15 = Lldb("lldb15", lambda: tools.lldb(15))
CLI = Cli("cli")

GDBS = (GDB, GDB18)
# The oldest that is supported, and one with the oldest Python.
OLD_GDBS = (GDB12, GDB14)
LLDBS = (LLDB22, LLDB19) if (tools.CHECKOUT / "lldb_init.py").exists() else ()
DEBUGGERS = (*GDBS, *LLDBS)
FRONTENDS = (*DEBUGGERS, CLI)
# An x86-64 build of GDB knows no other architecture.
AARCH64_DEBUGGERS = (GDB_MULTIARCH, *LLDBS)
AARCH64_FRONTENDS = (*AARCH64_DEBUGGERS, CLI)
