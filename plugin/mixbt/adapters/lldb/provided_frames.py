"""Rows as the frames that a provider hands to LLDB."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.bridges import Bridges
from mixbt.adapters.lldb.lines import Lines
from mixbt.adapters.lldb.settings import Settings
from mixbt.adapters.lldb.stack import Row, Stack
from mixbt.adapters.lldb.symbols import UNLOADED, constant, function_for, make_module
from mixbt.adapters.lldb.trees import MakeValues
from mixbt.formats.writers.symbol_file import Function
from mixbt.model.arch import Arch
from mixbt.model.frames import ManagedFrame
from mixbt.model.values import Unavailable, Variable
from mixbt.render.text import printable

_NOWHERE = {8: 1 << 62, 4: 0xFFFF2000}
"""By pointer size: an address that no program has."""
_ADDRESS_OF = re.compile(r"(?:^|[(,*]|\*\s*\))\s*&[\s(]*(\w+)")
_NO_ADDRESS = Unavailable("a managed variable has no address")
_EDITOR_FUNCTIONS = 500
"""An editor sees a frame's variables only if its function is known from the start. So many get one."""


class Frame:
    """What LLDB's ScriptedFrame asks for. It has no registers: LLDB 22 crashes if it is given any."""

    def __init__(
        self,
        name: str,
        pc: int | None,
        context: lldb.SBSymbolContext | None,
        variables: Callable[[], lldb.SBValueList] | None,
        make_values: MakeValues | None = None,
    ) -> None:
        self._make_values = make_values
        self._name = name
        self._pc = pc
        self._context = context
        self._read_variables = variables
        self._variables: lldb.SBValueList | None = None

    def get_id(self) -> int:
        """LLDB renumbers the frame. Zero makes it look up the pc itself, past the end of any bridge."""
        return 0

    def get_pc(self) -> int:
        return self._pc or int(lldb.LLDB_INVALID_ADDRESS)

    def get_symbol_context(self) -> lldb.SBSymbolContext | None:
        return self._context

    def get_function_name(self) -> str:
        return self._name

    def get_display_function_name(self) -> str:
        return self._name

    def is_inlined(self) -> bool:
        return False

    def is_artificial(self) -> bool:
        return False

    def is_hidden(self) -> bool:
        return False

    def get_register_info(self) -> None:
        return None

    def get_register_context(self) -> None:
        return None

    def get_variables(self, _filters: object = None) -> lldb.SBValueList:
        """The frame's variables.

        Only commands and editors ask for these, and they already hold the target's lock.
        """
        if self._variables is None:
            self._variables = self._read_variables() if self._read_variables else lldb.SBValueList()
        return self._variables

    def get_value_for_variable_expression(
        self, name: str, _options: int, error: lldb.SBError
    ) -> lldb.SBValue:
        value = self.get_variables().GetFirstValueByName(name)
        addressed = _ADDRESS_OF.findall(name)
        if self._make_values and any(map(self.get_variables().GetFirstValueByName, addressed)):
            # After an error, an editor would ask LLDB, which gives the address of a copy.
            return self._make_values([Variable(name, _NO_ADDRESS)]).GetValueAtIndex(0)
        if not value.IsValid():
            error.SetErrorString(f"no variable named '{name}' found in this frame")
        return value


class ProvidedFrames:
    """Keeps alive the modules that the frames refer to."""

    def __init__(self, target: lldb.SBTarget, arch: Arch, bridges: Bridges, settings: Settings) -> None:
        self._target = target
        self._arch = arch
        self._bridges = bridges
        self._settings = settings
        self._lines = Lines(settings.limits, target)
        self._modules: list[lldb.SBModule] = []
        # LLDB prints a line only if it came from a module. One line serves as the pattern for all.
        self._pattern = self._add_module([Function("pattern", UNLOADED, 1, "pattern", 1)])
        self._places: dict[tuple[str, int], lldb.SBSymbolContext] = {}
        self._functions: dict[ManagedFrame, lldb.SBAddress] = {}

    def of(self, stacks: Sequence[Stack]) -> dict[int, Sequence[int | Frame]]:
        """The frames of each thread. A number stands for that one of LLDB's own frames."""
        if not host.IS_COMMAND_LINE:
            managed = [row.managed for stack in stacks for row in stack.rows if row.managed and not row.own]
            self._add_functions(managed[:_EDITOR_FUNCTIONS])
        return {
            stack.tid: [row.own_index if row.own else self._frame(stack, row) for row in stack.rows]
            for stack in stacks
        }

    def drop_lldbs_frames(self) -> None:
        """Loading a module is the one way to do so that tells no other thread."""
        self._target.SetModuleLoadAddress(self._pattern, _NOWHERE[self._arch.pointer_size])
        self._target.ClearModuleLoadAddress(self._pattern)

    def _frame(self, stack: Stack, row: Row) -> Frame:
        assert row.site is not None
        call, place = self._lines.call(row)
        if row.managed is None and row.pc and row.site.kind != "inlined" and self._bridges.in_module(row.pc):
            address = self._target.ResolveLoadAddress(stack.hops[row.hop].frame.lookup_pc)
            # LLDB prints the module by itself, unless the frame has no name at all.
            name = printable(row.site.function) or "??"
            return Frame(name, row.pc, address.GetSymbolContext(lldb.eSymbolContextEverything), None)
        file = self._settings.source_file(row.site)
        context = self._place(file, row.site.line or 0) if file else None
        if row.managed is not None and row.managed in self._functions:
            context = _with_function(context, self._functions[row.managed])
        # LLDB would name the frame after any symbol at its pc.
        pc = row.pc if row.pc and not self._bridges.has_symbol(row.pc) else None
        variables = partial(self._variables, row.managed)
        name = call if file else call + place
        if row.site.uncertain and not host.IS_COMMAND_LINE:
            name += f" <{printable(row.site.uncertain)}>"
        return Frame(name, pc, context, variables, self._values)

    def _place(self, file: str, line: int) -> lldb.SBSymbolContext:
        if (file, line) not in self._places:
            entry = self._pattern.ResolveFileAddress(UNLOADED).GetLineEntry()
            entry.SetFileSpec(lldb.SBFileSpec(file, False))
            # A damaged table may give any number, and LLDB takes 32 bits.
            entry.SetLine(line if 0 <= line < 1 << 32 else 0)
            context = self._places[file, line] = lldb.SBSymbolContext()
            context.SetModule(self._pattern)
            context.SetLineEntry(entry)
        return self._places[file, line]

    def _variables(self, frame: ManagedFrame | None) -> lldb.SBValueList:
        """LLDB lists only variables that came from debug information."""
        if frame is None:
            return lldb.SBValueList()
        if frame not in self._functions:
            self._add_functions([frame])
        return self._functions[frame].GetBlock().GetVariables(self._target, True, True, False)

    def _add_functions(self, frames: Sequence[ManagedFrame]) -> None:
        addresses = dict(zip(frames, range(UNLOADED, UNLOADED + len(frames))))
        if addresses:
            make_values = None if host.IS_COMMAND_LINE else self._values
            functions = (
                function_for(each, at, 1, self._settings, make_values) for each, at in addresses.items()
            )
            # Only a function with a file has debug information, by which LLDB tells frames apart.
            module = self._add_module([each._replace(file=host.OWN_MODULE, line=None) for each in functions])
            self._functions.update({each: module.ResolveFileAddress(at) for each, at in addresses.items()})

    def _values(self, variables: Sequence[Variable]) -> lldb.SBValueList:
        """The children of a value, as the variables of a function that is made for them."""
        constants = [constant(each, self._settings.limits, self._values) for each in variables]
        module = self._add_module([Function("children", UNLOADED, 1, host.OWN_MODULE, variables=constants)])
        return module.ResolveFileAddress(UNLOADED).GetBlock().GetVariables(self._target, True, True, False)

    def _add_module(self, functions: Sequence[Function]) -> lldb.SBModule:
        self._modules.append(make_module(self._arch, functions))
        return self._modules[-1]


def _with_function(place: lldb.SBSymbolContext | None, address: lldb.SBAddress) -> lldb.SBSymbolContext:
    context = lldb.SBSymbolContext()
    context.SetModule(address.GetModule())
    context.SetCompileUnit(address.GetCompileUnit())
    context.SetFunction(address.GetFunction())
    context.SetBlock(address.GetBlock())
    if place is not None:
        context.SetLineEntry(place.GetLineEntry())
    return context
