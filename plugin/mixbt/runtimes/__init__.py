"""The runtimes, and how to tell that one may be there without importing it.

Each has a package of its name here, whose `runtime` module defines

    attach(target: Target, lookup: Lookup) -> Runtime | None

None means "not here, or not started yet", and it is asked again after the target has run. TargetError means
"here, but not supported", and its message is shown once.
"""


class RuntimeSigns:
    """Loading the plugin imports this module, so it imports nothing."""

    def __init__(
        self,
        name: str,
        title: str,
        file_names: tuple[str, ...],
        symbols: tuple[str, ...],
        signals: tuple[str, ...],
        *,
        library_faults: bool = False,
    ) -> None:
        self.name = name
        self.title = title
        # Endings of the paths of mapped files.
        self.file_names = file_names
        # Exported by a program that links the runtime in.
        self.symbols = symbols
        # Those that the runtime raises in normal work.
        self.signals = signals
        # Whether it also does so in its first file, not only in generated code.
        self.library_faults = library_faults

    def listed_in(self, listing: str) -> bool:
        """Whether any line of `listing` ends with one of the runtime's files."""
        # Newer GDBs pad the lines of their table of mappings.
        paths = (line.rstrip().removesuffix(" (deleted)") for line in listing.split("\n"))
        return any(path.endswith(self.file_names) for path in paths)


KNOWN = (
    RuntimeSigns(
        "ark",
        "ArkCompiler",
        ("/libark_jsruntime.so", ".an", ".an]", "ArkTS Code]", ".abc", ".hap", ".hsp"),
        ("step_ark", "step_ark_managed_native_frame"),
        (),
    ),
    RuntimeSigns(
        "clr",
        ".NET",
        ("/libcoreclr.so",),
        ("g_dacTable", "DotNetRuntimeDebugHeader"),
        ("SIGSEGV", "SIGFPE", "SIG34"),
        library_faults=True,
    ),
    RuntimeSigns("j9", "OpenJ9", ("/libj9vm29.so",), (), ("SIGSEGV", "SIGFPE")),
    RuntimeSigns(
        "hotspot", "HotSpot", ("/libjvm.so",), ("gHotSpotVMStructs",), ("SIGSEGV", "SIGFPE", "SIGILL")
    ),
)
