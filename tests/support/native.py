"""Builds the programs under test_programs/native/, and asks GDB for the truth about them."""

import json
import shutil
from pathlib import Path

from mixbt.formats.elf.file import Elf
from mixbt.lookup.index import Lookup
from mixbt.model.arch import AARCH64, X86_64
from mixbt.model.errors import UnreadableMemoryError
from mixbt.process.source import ObjectFile
from mixbt.process.target import Target
from tests.support import frontends, processes, programs, scratch, tools

GDB_ORACLE = Path(__file__).with_name("gdb_oracle.py")


def binutils246(name):
    return tools.prefix("binutils246") / f"bin/x86_64-conda-linux-gnu-{name}"


def objcopy(source, *options, prefix=""):
    """A changed copy of a file, under the same name in another folder."""
    argv = [tools.program(f"{prefix}objcopy"), *options, source, source.name]
    return scratch.once("objcopy", lambda folder: processes.run(argv, cwd=folder), key=argv) / source.name


def sframe_flags(version):
    """For gcc: the system's binutils write whatever version they know, and 2.46 writes version 3."""
    if version != 3:
        return ("-Wa,--gsframe",)

    def link(folder):
        for name in ("as", "ld"):
            (folder / name).symlink_to(binutils246(name))

    return ("-Wa,--gsframe", f"-B{scratch.once('binutils', link)}")


def sframe_only_library(version=None, prefix=""):
    """opaque_frames.S, with no unwind data but .sframe."""
    flags = ("-g0", "-nostdlib", *sframe_flags(version))
    library = programs.compile_library("native/opaque_frames.S", flags=flags, compiler=f"{prefix}gcc")
    return objcopy(library, "-R", ".eh_frame", "-R", ".eh_frame_hdr", prefix=prefix)


def sframe_only_program(version=None, prefix=""):
    folder = sframe_only_library(version, prefix).parent
    link = (f"-L{folder}", f"-Wl,-rpath,{folder}", "-lopaque_frames")
    return programs.compile_program("native/opaque_caller.c", flags=link, compiler=f"{prefix}gcc")


def ask_gdb(subject, call, gdb=frontends.GDB, before=()):
    """The answer of a function in gdb_oracle.py."""
    output = gdb.run_each(subject, f"source {GDB_ORACLE}", f"python {call}", plugin=False, before=before)[-1]
    return json.loads(output.splitlines()[-1])


def walked_frames(report):
    """A `--json` report in the form of gdb_oracle.print_frames."""
    threads = json.JSONDecoder().raw_decode(report, report.index("{"))[0]["threads"]
    assert [thread["incomplete"] for thread in threads] == [None] * len(threads)
    return [
        [
            thread["tid"],
            int(frame["pc"], 16),
            int(frame["sp"], 16),
            *map(frame.get, ("function", "file", "line")),
        ]
        for thread in sorted(threads, key=lambda thread: thread["tid"])
        for frame in thread["frames"]
    ]


def assert_same_frames(ours, gdbs):
    """Allows for three slips of GDB's. It keeps the parameters of C++ names that it cannot parse, it decodes
    the suffixes of `f.cold` and `f.part.0` as if they were Ada, and it may give the line of a header's
    inlined function that has just ended. It also spells the demangler's `void ()` as `void()`, and
    it has no symbols for qemu's vDSO."""
    for (*_, name, file, line), frame in zip(ours, gdbs, strict=False):
        if str(file).endswith(".cpp") and str(frame[4]).startswith("/usr/include/"):
            frame[4:] = file, line
        if name and frame[3]:
            keeps_parameters = "::" in name and frame[4] and frame[3].startswith(f"{name}(")
            respelled = name.removesuffix(".0").replace(".cold", "[cold]").replace("void ()", "void()")
            if keeps_parameters or frame[3] == respelled:
                frame[3] = name
        if name == "__kernel_rt_sigreturn" and frame[3] is None:
            frame[3] = name
    assert ours == gdbs


class FileSource:
    """A target that is one file at its link addresses, with no process."""

    block_size, roots, live = 4096, ("",), False

    def __init__(self, path):
        self.arch = AARCH64 if Elf.open(str(path)).machine == "EM_AARCH64" else X86_64
        self._path = str(path)

    def read(self, address, size):
        raise UnreadableMemoryError(address)

    def object_files(self):
        return [ObjectFile(self._path, 0)]

    def mappings(self):
        return []

    thread_ids = problems = mappings


def open_file(path, debug_directories=()):
    """(Lookup, Target) of a file."""
    target = Target(FileSource(path))
    return Lookup(target, [str(directory) for directory in debug_directories]), target


def symbol_address(path, name):
    listing = processes.run([tools.program("nm"), path]).output
    return next(int(line.split()[0], 16) for line in listing.splitlines() if line.endswith(f" {name}"))


def copied(*paths):
    folder = scratch.new_folder("copy")
    return [Path(shutil.copy(path, folder)) for path in paths]


def stack_map_object(triple="x86_64-linux-gnu"):
    source = tools.TEST_PROGRAMS / "native/safepoints.ll"
    argv = [
        tools.llvm("llc"),
        f"-mtriple={triple}",
        "-relocation-model=pic",
        "-filetype=obj",
        source,
        "-o",
        "maps.o",
    ]
    return scratch.once("llc", lambda folder: processes.run(argv, cwd=folder), key=argv) / "maps.o"
