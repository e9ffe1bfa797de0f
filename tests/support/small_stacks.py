"""A few words of memory, with rules and anchors given by hand."""

from types import SimpleNamespace

from mixbt.model.arch import X86_64
from mixbt.model.errors import UnreadableMemoryError
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.rules import ABSOLUTE, Location, UnwindRule
from mixbt.model.runtime import Replaces
from mixbt.process.source import Mapping
from mixbt.process.target import Target
from mixbt.walk.links import Linker

CODE, JIT, DATA, LOW_STACK, STACK = 0x1000, 0x2000, 0x3000, 0x100000, 0x900000
MAPPINGS = [
    Mapping(CODE, JIT, "rx"),
    Mapping(JIT, DATA, "rx"),
    Mapping(DATA, DATA + 0x1000, "rw"),
    Mapping(LOW_STACK, LOW_STACK + 0x1000, "rw"),
    Mapping(STACK, STACK + 0x1000, "rw"),
]
CALLER, AFTER_NO_CALL = CODE + 0x108, CODE + 0x208
CALL_RAX = 0xD0FF << 48
OUTERMOST = UnwindRule(Location(ABSOLUTE), None, source=".eh_frame")


class Words:
    """A source in which all that is mapped and not given is zero."""

    block_size, roots, live = 8, (), False

    def __init__(self, arch, words, thread):
        self.arch, self._words, self._thread = arch, {CALLER - 8: CALL_RAX, **words}, thread

    def read(self, address, size):
        if not any(each.start <= address <= each.end - size for each in MAPPINGS):
            raise UnreadableMemoryError(address)
        return bytes(
            self._words.get(at & -8, 0) >> at % 8 * 8 & 0xFF for at in range(address, address + size)
        )

    def mappings(self):
        return MAPPINGS

    def object_files(self):
        return []

    def thread_ids(self):
        return [1]

    def thread(self, _):
        return self._thread


class Managed:
    """A runtime with one frame, which it has recorded."""

    name = "managed"

    def __init__(self):
        self._anchor = MachineFrame(JIT + 8, STACK + 0x800, {})

    def cursor(self, _):
        return self

    def step(self, frame):
        if not JIT <= frame.pc < DATA:
            return None
        self._anchor = None
        return Replaces([ManagedFrame(Site(self.name, "jit", "method"), frame.pc, frame.sp)], OUTERMOST)

    def next_anchor(self, _):
        return self._anchor


def to(pc, sp):
    return UnwindRule(Location(ABSOLUTE, sp), Location(ABSOLUTE, pc), source=".eh_frame")


def session(rules, words=None, runtimes=(), arch=X86_64, thread=None):
    rules = {CALLER - 1: OUTERMOST, **rules}
    lookup = SimpleNamespace(
        unwind_rule=rules.get,
        unwind_source=lambda pc: ".eh_frame" if pc in rules else None,
        is_signal_frame=lambda _: False,
        function_bounds=lambda _: None,
        native_sites=lambda _: [Site("native", "native", "function")],
    )
    target = Target(Words(arch, words or {}, thread))
    return SimpleNamespace(target=target, lookup=lookup, runtimes=runtimes)


def linker(*arguments, **options):
    return Linker(session(*arguments, **options), 1)
