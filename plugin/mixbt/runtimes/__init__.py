"""The runtimes, and how to tell that one may be there without importing it.

Each has a package of its name here, whose `runtime` module defines

    attach(target: Target, lookup: Lookup) -> Runtime | None

None means "not here, or not started yet", and it is asked again after the target has run. TargetError means
"here, but not supported", and its message is shown once.
"""

from collections import namedtuple

# Loading the plugin imports this module, so it does without `typing`.
RuntimeSigns = namedtuple("RuntimeSigns", ["name", "title", "file_names", "symbols", "signals"])  # noqa: PYI024
"""`file_names` are endings of mapped files' paths; `symbols` are exported by a program that links the runtime
in; `signals` are those that the runtime raises in normal work."""

KNOWN = (
    RuntimeSigns("ark", "ArkCompiler", ("/libark_jsruntime.so", "/stub.an", ".abc"), (), ()),
    RuntimeSigns("clr", ".NET", ("/libcoreclr.so",), ("g_dacTable",), ("SIGSEGV", "SIGFPE", "SIG34")),
    RuntimeSigns("j9", "OpenJ9", ("/libj9vm29.so",), (), ("SIGSEGV", "SIGFPE")),
    RuntimeSigns("hotspot", "HotSpot", ("/libjvm.so",), ("gHotSpotVMStructs",), ("SIGSEGV", "SIGFPE", "SIGILL")),
)
