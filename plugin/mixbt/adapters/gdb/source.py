"""GDB's inferior as a source of memory, mappings and threads."""

from __future__ import annotations

import re
from collections.abc import Sequence
from mmap import mmap

import gdb

from mixbt.adapters.common.signal_policy import Signal
from mixbt.adapters.gdb.host import connection_type, is_core, is_local
from mixbt.adapters.gdb.output import capture, capture_paths, path_of
from mixbt.adapters.gdb.quiet_commands import selection_kept
from mixbt.adapters.gdb.registers import RegisterFile, kernel_id
from mixbt.formats.elf.file import Elf, map_regular
from mixbt.formats.siginfo import signal_info
from mixbt.model.arch import PAGE, WORD_MASK
from mixbt.model.causes import SignalInfo
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.log import dropped, dropping
from mixbt.model.threads import Thread
from mixbt.process.source import REMOTE_BLOCK, Mapping, ObjectFile, Source
from mixbt.process.sources.core.source import CoreSource

_ON_TARGET = "target:"
_MAPPING_LINE = re.compile(
    r"^ *(0x\w+) +(0x\w+) +0x\w+ +(0x\w+)(?: +([-r][-w][-x])[ps])? *(.*?) *$", re.MULTILINE
)


class ThreadStates(dict[int, Thread]):
    """The threads' registers by kernel id, for one stop.

    The unwinder adds the thread that it is asked about.
    """

    unwinding = False
    """GDB dies if an unwinder switches threads."""


def source_for(inferior: gdb.Inferior, registers: RegisterFile, threads: ThreadStates) -> Source:
    """A core is read directly: GDB silently fills what it lacks with zeroes, or from the wrong file."""
    if not is_core(inferior):
        return LiveSource(inferior, registers, threads)
    return CoreSource(core_path(), None, _roots(), _object_files(inferior, {}))


def core_path() -> str:
    core = re.search(r"core dump file:\s+`(.*)', file type", capture_paths("info files"))
    if core is None:
        raise TargetError("GDB does not say which core file it has open")
    return core[1]


class LiveSource:
    live = True

    def __init__(self, inferior: gdb.Inferior, registers: RegisterFile, threads: ThreadStates) -> None:
        self._inferior = inferior
        self._registers = registers
        self._threads = threads
        local = is_local(inferior)
        from mixbt.process.sources.live.source import ProcessSource

        self._process = ProcessSource(inferior.pid, _roots()) if local else None
        self.arch = registers.arch
        self.block_size = PAGE if local else REMOTE_BLOCK
        self.roots: Sequence[str] = self._process.roots if self._process else _roots()
        self._lists_mappings = False

    def read(self, address: int, size: int) -> bytes:
        try:
            return bytes(self._inferior.read_memory(address, size))
        except (gdb.error, OverflowError):
            raise UnreadableMemoryError(address) from None

    def mappings(self) -> Sequence[Mapping]:
        if self._process is not None:
            return self._process.mappings()
        # Not every debug server can list them, and a failure must not happen while GDB is stepping.
        if not self._lists_mappings and gdb.selected_thread().is_running():
            return ()
        try:
            listing = capture("info proc mappings")
        except (gdb.error, UnicodeError):
            return ()
        self._lists_mappings = True
        return [
            Mapping(
                int(start, 16),
                int(end, 16),
                permissions.replace("-", "") if permissions else None,
                path,
                int(offset, 16),
            )
            for start, end, offset, permissions, path in _MAPPING_LINE.findall(listing)
        ]

    def object_files(self) -> Sequence[ObjectFile]:
        if self._process is not None:
            return _object_files(self._inferior, {})
        # A debug server may list no mappings; then only GDB knows where each file is loaded.
        listing = capture("maint info sections -all-objects .text")
        texts = re.findall(r"file: `(.*)', file type.*\n *\[\d+\] +(0x\w+)", listing)
        return _object_files(self._inferior, {path: int(address, 16) for path, address in texts})

    def thread_ids(self) -> Sequence[int]:
        selected = gdb.selected_thread()
        threads = sorted(self._inferior.threads(), key=lambda thread: (thread != selected, thread.num))
        return [kernel_id(thread) for thread in threads]

    def thread(self, tid: int) -> Thread | None:
        if tid not in self._threads and not self._threads.unwinding:
            self._read_threads()
        return self._threads.get(tid)

    def signal_info(self, tid: int) -> SignalInfo | None:
        thread = next((each for each in self._inferior.threads() if kernel_id(each) == tid), None)
        if thread is None or not thread.is_stopped():
            return None
        with selection_kept(), dropping(gdb.error):
            thread.switch()
            return signal_info(*current_signal())
        return None

    def problems(self) -> Sequence[str]:
        return ()

    def _read_threads(self) -> None:
        with selection_kept():
            for thread in self._inferior.threads():
                if thread.is_stopped() and kernel_id(thread) not in self._threads:
                    thread.switch()
                    self._threads[kernel_id(thread)] = self._registers.thread(thread, gdb.newest_frame())


def current_signal() -> Signal:
    """The one that has stopped the selected thread."""
    info = gdb.parse_and_eval("$_siginfo")
    fields = info["_sifields"]
    address = int(fields["_sigfault"]["si_addr"]) & WORD_MASK
    return Signal(int(info["si_signo"]), int(info["si_code"]), address, int(fields["_kill"]["si_pid"]))


def download(path: str) -> bytes | mmap | None:
    """A file of a remote target, such as a PDB, if GDB's sysroot says that files come from there."""
    inferior, thread = gdb.selected_inferior(), gdb.selected_thread()
    is_remote = connection_type().endswith("remote")
    # A failure must not happen while GDB is stepping.
    if (
        not is_remote
        or gdb.parameter("sysroot") != _ON_TARGET
        or thread.is_running()
        or not path.isprintable()
    ):
        return None
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="mixbt-") as folder:
        # Through the process's own root, which may not be the server's.
        words = (f"/proc/{inferior.pid}/root{path}", f"{folder}/file")
        try:
            capture("remote get " + " ".join(re.sub(r"""[\\'" ]""", r"\\\g<0>", word) for word in words))
        except (gdb.error, UnicodeError):
            return None
        return map_regular(words[1])


def debug_directories() -> list[str]:
    return [folder for folder in str(gdb.parameter("debug-file-directory") or "").split(":") if folder]


def _roots() -> tuple[str, ...]:
    sysroot = str(gdb.parameter("sysroot") or "").removeprefix(_ON_TARGET).rstrip("/")
    return (sysroot, "") if sysroot else ("",)


def _object_files(inferior: gdb.Inferior, text_addresses: dict[str, int]) -> list[ObjectFile]:
    paths = [path_of(objfile) for objfile in inferior.progspace.objfiles() if objfile.owner is None]
    paths.sort(key=lambda path: path != path_of(inferior.progspace))
    return [
        ObjectFile(path, _bias(path, text_addresses[path]) if path in text_addresses else None)
        for path in paths
        if path.startswith("/")
    ]


def _bias(path: str, text_address: int) -> int | None:
    try:
        text = Elf.open(path).section(".text")
    except TargetError as error:
        dropped(error)
        return None
    return text_address - text.address if text else None
