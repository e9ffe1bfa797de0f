"""Builds test_programs/target/subject.c, and checks a Target against what that program says of itself."""

import io
import re
import shutil
from pathlib import Path

from elftools.elf.elffile import ELFFile

from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from tests.support import cores, programs, qemu, scratch
from tests.support.subjects import Launch

LIBRARY = "liblibrary.so"
AARCH64_ROOT = str(qemu.CROSS_ROOT)


def library(*flags, compiler="gcc"):
    flags = ("-Wl,--build-id", "-Wl,-Bsymbolic", *flags)
    return programs.compile_library("target/library.c", flags=flags, compiler=compiler)


def other_library(*flags, compiler="gcc"):
    """The same layout, with other contents."""
    return library('-DTEXT="LIBRARY TEXT"', *flags, compiler=compiler)


def program(*flags, compiler="gcc"):
    folder = library(compiler=compiler).parent
    flags = (f"-L{folder}", "-llibrary", "-Wl,-rpath,$ORIGIN", "-Wl,--build-id", *flags)
    return programs.compile_program("target/subject.c", flags=flags, compiler=compiler)


def install(*flags, folder=None, compiler="gcc"):
    """A copy of the program beside its library, which a test may move or replace."""
    folder = folder or scratch.new_folder("installed")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(library(*flags, compiler=compiler), folder)
    return Path(shutil.copy(program(*flags, compiler=compiler), folder))


def shared_copy():
    return scratch.once("subject", lambda folder: install(folder=folder)) / "subject"


def crash(exe, *arguments, dump_filter=0x33):
    script = f'echo {dump_filter} > /proc/self/coredump_filter && exec "$@"'
    return cores.kernel_core(Launch(["sh", "-c", script, "sh", exe, "crash", *arguments]))._replace(exe=exe)


def qemu_core(*flags):
    compiler = f"{qemu.CROSS}gcc"

    def crash(folder):
        shutil.copy(library(compiler=compiler), folder)
        exe = shutil.copy(program(*flags, compiler=compiler), folder)
        qemu.crash_in(folder, [exe, "crash"], {"EMULATED": 1}, cpu="max")

    folder = scratch.once("qemu-subject", crash, key=flags)
    return qemu.core_in(folder, folder / "subject")


def open_core(core, *arguments, **options):
    return Target(CoreSource(str(core.path), *map(str, arguments), **options))


def facts(output):
    return {name: int(value, 16) for name, value in re.findall(r"^(\w+) ([0-9a-f]+)$", output, re.MULTILINE)}


def thread_pointers(known):
    return {int(name.removeprefix("thread_")): known[name] for name in known if name.startswith("thread_")}


def check_modules(target, known):
    assert target.program.name == "subject"
    assert target.module_at(known["main"]) is target.program
    assert target.module_at(known["library_call"]) is target.module_named(LIBRARY)
    assert target.exported("library_call") == known["library_call"]
    assert target.module_at(known["flat"]) is None
    assert target.exported("no_such_symbol") is None
    assert target.memory.terminated(known["constant"]) == b"program text"
    assert target.memory.terminated(known["library_text"]) == b"library text"
    main = (
        ELFFile(io.BytesIO(target.program.elf.data))
        .get_section_by_name(".symtab")
        .get_symbol_by_name("main")[0]
    )
    assert main["st_value"] + target.program.bias == known["main"]


def check_threads(target, known):
    threads = [target.thread(tid) for tid in target.thread_ids()]
    assert {thread.tid: thread.thread_pointer for thread in threads} == thread_pointers(known)
    assert all(target.memory.readable(thread.top.sp) for thread in threads)
    assert all(target.module_at(thread.top.pc) for thread in threads)
