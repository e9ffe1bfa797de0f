"""The parts of one process's Ark support that outlive a walk."""

from mixbt.lookup.index import Lookup
from mixbt.model.arch import WORD
from mixbt.process.target import Target
from mixbt.runtimes.ark.code.compiled import CodeIndex
from mixbt.runtimes.ark.code.functions import Functions
from mixbt.runtimes.ark.code.scripts import Scripts
from mixbt.runtimes.ark.heap.objects import Heap
from mixbt.runtimes.ark.stack.survey import Surveyor


class Vm:
    def __init__(self, target: Target, lookup: Lookup) -> None:
        self.target = target
        self.lookup = lookup
        self.memory = target.memory
        self.generates_code = target.arch.pointer_size == WORD
        """A 32-bit process has only the C++ interpreter."""
        self.heap = Heap(target)
        self.scripts = Scripts(target)
        self.functions = Functions(target, lookup, self.heap, self.scripts)
        self.code = CodeIndex(target, self.heap)
        self.surveyor = Surveyor(target, self.heap, self.functions, self.scripts)
