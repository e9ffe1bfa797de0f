"""What each kind of Ark frame holds: its arguments, variables, words and GC roots."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Optional

from mixbt.formats.ark.bytecode import environment_size
from mixbt.formats.ark.stack_maps import THIS
from mixbt.model.arch import WORD
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.values import Slot, Unavailable, Variable
from mixbt.runtimes.ark.code.functions import Function
from mixbt.runtimes.ark.heap.objects import HOLE, UNDEFINED, tagged_int
from mixbt.runtimes.ark.layout.frame_types import IMPLICIT_ARGUMENTS, Role
from mixbt.runtimes.ark.stack.words import Activation, frame_words, root_words
from mixbt.runtimes.ark.vm import Vm
from mixbt.runtimes.common.fallbacks import on_error

_MAX_SHOWN_ARGUMENTS = 255
_TOP_LEVEL = "func_main_0"
_NOT_IN_FRAME = Unavailable("kept outside the frame")
_NO_ENVIRONMENT = Unavailable("in an environment that was not found")

Register = Callable[[int], Optional[int]]
"""Reads a virtual register; None if it is not kept."""


class ArkFrame(ManagedFrame):
    """Any Ark frame.

    Builtins, whose arguments are a plain vector, and the VM's own frames need no subclass.
    """

    __slots__ = ("activation",)

    is_script = True

    def __init__(self, site: Site, pc: int | None, activation: Activation) -> None:
        self.site = site
        self.pc = pc
        self.sp = activation.sp
        self.fp = activation.fp
        self.activation = activation

    def arguments(self) -> Sequence[Variable]:
        if self.site.internal or self.activation.type.role is Role.COMPILED:
            return ()
        start, count = self.activation.argument_vector()
        vm = self.activation.vm
        words = vm.memory.words(start, min(count, _MAX_SHOWN_ARGUMENTS))
        if len(words) < len(IMPLICIT_ARGUMENTS):
            return ()
        _, _, this, *rest = words
        return _with_this(vm, this, [Variable(f"arg{n}", vm.heap.value(word)) for n, word in enumerate(rest)])

    def slots(self) -> Sequence[Slot]:
        return frame_words(self.activation, self._register_labels())

    def roots(self) -> Sequence[Slot]:
        return root_words(self.activation, self._register_labels())

    def _register_labels(self) -> dict[int, str]:
        return {}


class JsFrame(ArkFrame):
    """A frame with virtual registers: the locals, then the implicit arguments, then the declared ones."""

    __slots__ = ("function", "offset")

    def __init__(
        self, site: Site, pc: int | None, activation: Activation, function: Function, offset: int | None
    ) -> None:
        super().__init__(site, pc, activation)
        self.function = function
        self.offset = offset

    def local_variables(self) -> Sequence[Variable]:
        method = self.function.method
        if not method.debug_info.variables:
            registers = ((number, self._register(number)) for number in range(method.item.register_count))
            return [self._variable(f"v{number}", word) for number, word in registers if word is not None]
        parameters = set(method.parameters.values())
        in_scope = (row for row in method.variables if self._is_in(row[2]) and row not in parameters)
        variables = [self._local(*row) for row in in_scope]
        stored = self._environment() if method.captured else ()
        for slot, name in method.captured.items():
            if slot >= len(stored):
                variables.append(Variable(name, _NO_ENVIRONMENT))
            # A hole is not initialised yet, or is a script's variable, which lives in the global record.
            elif stored[slot] != HOLE:
                variables.append(self._variable(name, stored[slot]))
        return variables

    def _local(self, name: str, register: int, scope: range) -> Variable:
        """A local variable.

        Debug info gives a register to a script's top-level variable too, though it is never used.
        """
        method = self.function.method
        if method.name == _TOP_LEVEL and not method.assigns(register, scope):
            return Variable(name, _NOT_IN_FRAME)
        return self._variable(name, self._register(register))

    def _environment(self) -> Sequence[int]:
        return ()

    @property
    def _first_argument(self) -> int:
        return self.function.method.item.register_count + len(self.function.implicit or ())

    def _register(self, number: int) -> int | None:
        raise NotImplementedError

    def _is_in(self, scope: range) -> bool:
        return self.offset is not None and self.offset in scope

    def _variable(self, name: str, word: int | None) -> Variable:
        return Variable(name, None if word is None else self.activation.vm.heap.value(word))

    def _declared(self, passed: Register) -> Iterator[Variable]:
        """A named parameter shows its present value if that is kept, or if it is still the one passed."""
        method, implicit, _ = self.function
        if implicit is None:
            return
        first = self._first_argument
        for index in range(min(method.item.argument_count - len(implicit), _MAX_SHOWN_ARGUMENTS)):
            name, word = f"arg{index}", None
            if parameter := method.parameters.get(first + index):
                name, register, scope = parameter
                if self._is_in(scope):
                    word = self._register(register)
                is_in_prologue = self.offset is not None and self.offset < scope.start
                if word is None and not is_in_prologue and method.assigns(register, scope):
                    yield Variable(name, None)
                    continue
            yield self._variable(name, passed(index) if word is None else word)


class InterpretedFrame(JsFrame):
    __slots__ = ()

    def arguments(self) -> Sequence[Variable]:
        activation, first = self.activation, self._first_argument
        arguments = list(self._declared(lambda index: self._register(first + index)))
        if self.function.has_extra:
            arguments += self._surplus(first, len(arguments))
        return _with_this(activation.vm, activation.word("this"), arguments)

    @on_error(())
    def _environment(self) -> Sequence[int]:
        activation = self.activation
        words = activation.vm.heap.own_environment(activation.word("function"), activation.word("env"))
        # The bytecode says how many there are, which proves where they start.
        return words if len(words) == environment_size(self.function.method.bytecode) else ()

    def _surplus(self, first: int, declared: int) -> list[Variable]:
        """The arguments beyond those declared.

        They follow the declared ones, and are followed by the count of all.
        """
        count = self.activation.register_count() - first - 1
        if count <= declared or tagged_int(self._register(first + count)) != count:
            return []
        indexes = range(declared, min(count, _MAX_SHOWN_ARGUMENTS))
        return [self._variable(f"arg{index}", self._register(first + index)) for index in indexes]

    def _register(self, number: int) -> int:
        return self.activation.vm.memory.u64(self.activation.fp + number * WORD)

    def _register_labels(self) -> dict[int, str]:
        method, implicit, _ = self.function
        labels = [f"v{number}" for number in range(method.item.register_count)]
        if implicit is not None:
            labels += [f"{name} argument" for name in implicit]
            labels += [f"arg{index}" for index in range(method.item.argument_count - len(implicit))]
        for name, register, scope in method.variables:
            if self._is_in(scope) and 0 <= register < len(labels):
                labels[register] += f" ({name})"
        return dict(enumerate(labels))


class CompiledFrame(JsFrame):
    """A frame of AOT or JIT code.

    Its registers are those that the code keeps for deoptimisation. Inlined ones have a depth above 0.
    """

    __slots__ = ("depth",)
    depth: int

    def arguments(self) -> Sequence[Variable]:
        activation, first = self.activation, self._first_argument
        start, count = activation.argument_vector() if self.depth == 0 else (0, 0)

        def in_vector(index: int) -> int | None:
            return activation.vm.memory.u64(start + index * WORD) if index < count else UNDEFINED

        def passed(index: int) -> int | None:
            return in_vector(len(IMPLICIT_ARGUMENTS) + index) if count else self._register(first + index)

        this = (
            in_vector(IMPLICIT_ARGUMENTS.index(THIS)) if count else activation.deopt_value(self.depth, THIS)
        )
        return _with_this(activation.vm, this, list(self._declared(passed)))

    def slots(self) -> Sequence[Slot]:
        return () if self.depth else super().slots()

    def roots(self) -> Sequence[Slot]:
        return () if self.depth else super().roots()

    @on_error(None)
    def _register(self, number: int) -> int | None:
        return self.activation.deopt_value(self.depth, number)


def _with_this(vm: Vm, this: int | None, arguments: list[Variable]) -> list[Variable]:
    """The arguments with `this` before them, unless it is undefined, as in a plain call."""
    return (
        arguments
        if this is None or this == UNDEFINED
        else [Variable("this", vm.heap.value(this)), *arguments]
    )
