"""Rows as the frames that a provider hands to LLDB."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.bridges import Bridges
from mixbt.adapters.lldb.event_thread import no_progress
from mixbt.adapters.lldb.lines import Lines
from mixbt.adapters.lldb.settings import Settings
from mixbt.adapters.lldb.stack import Row, Stack
from mixbt.adapters.lldb.symbols import UNLOADED, Values, function_for, make_module, variables_at
from mixbt.formats.writers.symbol_file import Function
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.log import dropping
from mixbt.model.values import Variable
from mixbt.render.text import printable
from mixbt.walk.session import Session

if TYPE_CHECKING:
    from mixbt.api.expressions import Scope

_NOWHERE = {8: 1 << 62, 4: 0xFFFF2000}
"""By pointer size: an address that no program has."""
_EDITOR_FUNCTIONS = 500
"""An editor sees a frame's variables only if its function is known from the start. So many get one."""
_EDITOR_COMPLETING_FRAMES, _EDITOR_FIELDS = 10, 50
"""For the same reason, so many fields of so many frames are read at each stop, so that they complete."""
_TAB_FIELDS = 3000


class Frame:
    """What LLDB's ScriptedFrame asks for. It has no registers: LLDB 22 crashes if it is given any."""

    def __init__(
        self,
        name: str,
        pc: int | None,
        context: lldb.SBSymbolContext | None,
        owner: ProvidedFrames,
        managed: ManagedFrame | None = None,
    ) -> None:
        self._name = name
        self._pc = pc
        self._context = context
        self._owner = owner
        self._managed = managed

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
        if self._managed is None:
            return lldb.SBValueList()
        # The plugin answers the commands itself, so all that LLDB asks by itself is for the Tab key.
        caller = sys._getframe().f_back
        if host.IS_COMMAND_LINE and (caller is None or caller.f_code.co_name.startswith("HandleCompletion")):
            return self._owner.for_completion(self._managed)
        return self._owner.variables(self._managed)

    def get_value_for_variable_expression(
        self, text: str, _options: int, error: lldb.SBError
    ) -> lldb.SBValue:
        value = self._owner.evaluate(self._managed, text.strip()) if self._managed else None
        if value is None:
            error.SetErrorString(f"no variable named '{text}' found in this frame")
            return lldb.SBValue()
        return value


class ProvidedFrames:
    """Keeps alive the modules that the frames refer to."""

    def __init__(
        self,
        target: lldb.SBTarget,
        session: Session,
        bridges: Bridges,
        settings: Settings,
        values: Values,
        refresh: Callable[[], None],
    ) -> None:
        self._target = target
        self._session = session
        self._arch = session.target.arch
        self._values = values
        self._refresh = refresh
        self._bridges = bridges
        self._settings = settings
        self._lines = Lines(settings.limits, target)
        self._modules: list[lldb.SBModule] = []
        # LLDB prints a line only if it came from a module. One line serves as the pattern for all.
        self._pattern = self._add_module([Function("pattern", UNLOADED, 1, "pattern", 1)])
        self._places: dict[tuple[str, int], lldb.SBSymbolContext] = {}
        self._functions: dict[ManagedFrame, lldb.SBAddress] = {}
        self._completions: dict[ManagedFrame, lldb.SBValueList] = {}

    def of(self, stacks: Sequence[Stack]) -> dict[int, Sequence[int | Frame]]:
        """The frames of each thread. A number stands for that one of LLDB's own frames."""
        if not host.IS_COMMAND_LINE:
            managed = [row.managed for stack in stacks for row in stack.rows if row.managed and not row.own]
            self._add_functions(managed[:_EDITOR_FUNCTIONS])
        return {
            stack.tid: [row.own_index if row.own else self._frame(stack, row) for row in stack.rows]
            for stack in stacks
        }

    def variables(self, frame: ManagedFrame) -> lldb.SBValueList:
        """A frame's variables. LLDB lists only those that came from debug information."""
        if frame not in self._functions:
            self._add_functions([frame])
        return variables_at(self._target, self._functions[frame])

    def for_completion(self, frame: ManagedFrame) -> lldb.SBValueList:
        """Stand-ins for all that a path can begin with, other than classes."""
        from mixbt.adapters.lldb.outlines import outlines

        if frame not in self._completions:
            scope, roots = self._scope(frame), []
            for name in scope.completions(""):
                with dropping(TargetError):
                    roots.append(Variable(name, scope.evaluate(name)))
            shapes = dict(zip((each.name for each in roots), outlines(roots, _TAB_FIELDS)))
            with no_progress(self._target.GetDebugger()):
                self._completions[frame] = self._values.for_completion(shapes)
        return self._completions[frame]

    def evaluate(self, frame: ManagedFrame, text: str) -> lldb.SBValue | None:
        from mixbt.adapters.lldb import watches

        return watches.evaluate(self._target, self._scope(frame), self._values, text)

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
            return Frame(name, row.pc, address.GetSymbolContext(lldb.eSymbolContextEverything), self)
        file = self._settings.source_file(row.site)
        context = self._place(file, row.site.line or 0) if file else None
        if row.managed is not None and row.managed in self._functions:
            context = _with_function(context, self._functions[row.managed])
        # LLDB would name the frame after any symbol at its pc.
        pc = row.pc if row.pc and not self._bridges.has_symbol(row.pc) else None
        name = call if file else call + place
        if row.site.uncertain and not host.IS_COMMAND_LINE:
            name += f" <{printable(row.site.uncertain)}>"
        return Frame(name, pc, context, self, row.managed)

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

    def _add_functions(self, frames: Sequence[ManagedFrame]) -> None:
        values = None if host.IS_COMMAND_LINE else self._values
        functions = []
        for index, frame in enumerate(frames):
            fields = _EDITOR_FIELDS if values and index < _EDITOR_COMPLETING_FRAMES else 0
            function = function_for(frame, UNLOADED + index, 1, self._settings, values, fields)
            # Only a function with a file has debug information, by which LLDB tells frames apart.
            functions.append(function._replace(file=host.OWN_MODULE, line=None))
        if functions:
            module = self._add_module(functions)
            for frame, function in zip(frames, functions):
                self._functions[frame] = module.ResolveFileAddress(function.address)

    def _scope(self, frame: ManagedFrame) -> Scope:
        from mixbt.api.expressions import Scope

        # Another watch may have called a function.
        self._refresh()
        return Scope(self._session.runtimes, frame)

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
