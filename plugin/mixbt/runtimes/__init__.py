"""The runtimes, and how to tell that one may be there without importing it.

Each has a package of its name here, whose `runtime` module defines

    attach(target: Target, lookup: Lookup) -> Runtime | None

None means "not here, or not started yet", and it is asked again after the target has run. TargetError means
"here, but not supported", and its message is shown once.
"""

import os

NATIVE_AOT_SECTION, NATIVE_AOT_SYMBOL = "__managedcode", "DotNetRuntimeDebugHeader"
"""Either marks .NET code that was compiled ahead of time. Its frames are native, and it gets a message."""
_MAGIC_BY_ENDING = {".abc": b"PANDA\0", ".an": b"\x7fELF", ".hap": b"PK", ".hsp": b"PK"}
"""Other programs use these endings too, so the first bytes of such a file must fit."""
_JAVA_SOURCES = (".java", ".kt", ".scala", ".groovy", ".clj", ".jsp")
# Both JVMs outlive a closed pipe and a file that is too large, and wake a blocked channel with a signal.
_JVM_SIGNALS = ("SIGSEGV", "SIGFPE", "SIGBUS", "SIGPIPE", "SIGXFSZ", "SIGRTMAX-2")


def _may_be_genuine(line: str) -> bool:
    """Whether the file that a line ends with begins as its ending says. One that cannot be read may."""
    path = line[line.find("/") :]
    magic = _MAGIC_BY_ENDING.get(os.path.splitext(path)[1])
    if magic is None or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return True
    with open(path, "rb") as file:
        return file.read(len(magic)) == magic


class RuntimeSigns:
    """What tells that a runtime may be in a process.

    Loading the plugin imports this module, so it imports nothing that Python has not loaded.
    """

    def __init__(
        self,
        name: str,
        title: str,
        file_names: tuple[str, ...],
        symbols: tuple[str, ...],
        signals: tuple[str, ...],
        sources: tuple[str, ...],
        binaries: str,
        command_prefix: str = "",
        library_paths: str = "",
    ) -> None:
        self.name = name
        self.title = title
        # Endings of the paths of mapped files.
        self.file_names = file_names
        # Exported by a program that links the runtime in.
        self.symbols = symbols
        # Those that the runtime raises in normal work.
        self.signals = signals
        # Endings of the names of its source files.
        self.sources = sources
        # A pattern for the names of its own programs and libraries, whose frames brief reports fold.
        self.binaries = binaries
        # How the commands of its own GDB script begin, if it has one.
        self.command_prefix = command_prefix
        # A pattern for the paths of its standard library's files, if the path alone tells them.
        self.library_paths = library_paths

    def listed_in(self, listing: str) -> bool:
        """Whether any line of `listing` ends with one of the runtime's files."""
        # Newer GDBs pad the lines of their table of mappings.
        if not any(name in listing for name in self.file_names):
            return False
        lines = (line.rstrip().removesuffix(" (deleted)") for line in listing.split("\n"))
        return any(line.endswith(self.file_names) and _may_be_genuine(line) for line in lines)


READ_IN_32_BITS = ("ark",)
KNOWN = (
    RuntimeSigns(
        "ark",
        "ArkCompiler",
        ("/libark_jsruntime.so", ".an", ".an]", "ArkTS Code]", ".abc", ".hap", ".hsp"),
        ("step_ark", "step_ark_managed_native_frame"),
        (),
        (".ets", ".ts", ".js"),
        r"ark_js_vm|libark_jsruntime\.so",
    ),
    RuntimeSigns(
        "clr",
        ".NET",
        ("/libcoreclr.so",),
        ("g_dacTable", NATIVE_AOT_SYMBOL),
        ("SIGSEGV", "SIGFPE", "SIGPIPE", "SIGRTMIN"),
        (".cs", ".fs", ".vb", ".razor", ".cshtml"),
        r"dotnet|lib(coreclr|clrjit|clrgc\w*|hostfxr|hostpolicy|coreclrtraceptprovider)\.so"
        r"|libSystem\.[\w.]*Native[\w.]*\.so",
    ),
    RuntimeSigns(
        "j9",
        "OpenJ9",
        ("/libj9vm29.so",),
        (),
        (*_JVM_SIGNALS, "SIGRTMIN"),
        _JAVA_SOURCES,
        r"lib(j9\w+29|jclse29|omrsig)\.so",
    ),
    RuntimeSigns(
        "hotspot",
        "HotSpot",
        ("/libjvm.so",),
        ("gHotSpotVMStructs",),
        (*_JVM_SIGNALS, "SIGILL", "SIGUSR2"),
        _JAVA_SOURCES,
        r"java|lib(jvm|jli|jsig)\.so",
    ),
    RuntimeSigns(
        "python",
        "CPython",
        tuple(f"/libpython3.{minor}{abi}.so.1.0" for minor in range(8, 18) for abi in ("", "d", "t")),
        ("Py_GetVersion",),
        (),
        (".py",),
        r"python[\d.]*|libpython[\w.]*\.so[\d.]*",
        "py-",
        r"(.*/)?lib(64)?/python3\.\d+/(?!site-packages/|dist-packages/).*|<frozen .*>",
    ),
)
