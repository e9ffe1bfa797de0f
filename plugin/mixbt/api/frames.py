"""The one kind of frame that scripts and commands see."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from mixbt.api.stops import ReadsTarget, Stop
from mixbt.api.values import wrap
from mixbt.model.frames import ManagedFrame, Site
from mixbt.render.frames import describe


class Frame(ReadsTarget):
    """One activation of a function, native or managed, inlined or not.

    Its place stays readable for good. Its variables can be read only during its stop.
    """

    __slots__ = ("_managed", "_stop", "pc", "site", "sp")

    def __init__(
        self, site: Site, pc: int | None, sp: int | None, stop: Stop, managed: ManagedFrame | None = None
    ) -> None:
        self.site = site
        self.pc = pc
        self.sp = sp
        self._stop = stop
        self._managed = managed

    @property
    def runtime(self) -> str:
        """The tag that `bt` shows, such as "clr", or "native"."""
        return self.site.runtime

    @property
    def kind(self) -> str:
        """How the code runs: "native", "jit", "interpreted", "inlined", "stub" and so on."""
        return self.site.kind

    @property
    def function(self) -> str | None:
        return self.site.function or None

    @property
    def file(self) -> str | None:
        return self.site.file

    @property
    def line(self) -> int | None:
        return self.site.line

    @property
    def module(self) -> str | None:
        """The name of the library or assembly, less its folder."""
        return self.site.module_name

    @property
    def uncertain(self) -> str | None:
        """Why the line or the inlined methods are left out, if they are."""
        return self.site.uncertain

    @property
    def managed(self) -> ManagedFrame | None:
        """The runtime's own record, which gives variables, slots and roots in the model's terms."""
        self._stop.check("frame")
        return self._managed

    def arguments(self) -> dict[str, Any]:
        """The arguments by name, `this` first. A native frame has none that mixbt reads."""
        managed = self.managed
        return {name: wrap(value, self._stop) for name, value in managed.arguments()} if managed else {}

    def locals(self) -> dict[str, Any]:
        """The local variables that are in scope, by name."""
        managed = self.managed
        return {name: wrap(value, self._stop) for name, value in managed.local_variables()} if managed else {}

    def evaluate(self, expression: str) -> Any:
        """The value of a path such as `this.orders[1].buyer`. TargetError says why there is none."""
        from mixbt.api.expressions import Scope

        return wrap(Scope(self._stop.session.runtimes, self.managed).evaluate(expression), self._stop)

    def __getitem__(self, name: str) -> Any:
        """A local variable, or else an argument. KeyError if there is neither."""
        variables = self._variables()
        if name not in variables:
            raise KeyError(f"{self.function} has no variable {name}; it has {', '.join(variables) or 'none'}")
        return variables[name]

    def __contains__(self, name: str) -> bool:
        return name in self._variables()

    def __iter__(self) -> Iterator[str]:
        """The names of the variables."""
        return iter(self._variables())

    def _variables(self) -> dict[str, Any]:
        return self.arguments() | self.locals()

    def __str__(self) -> str:
        return describe(self.site, self.pc)

    def __repr__(self) -> str:
        return f"<Frame {self}>"


def managed_records(frames: list[Frame]) -> list[ManagedFrame]:
    """The `managed` of many frames at once, for a caller that has checked their stop."""
    return [frame._managed for frame in frames if frame._managed]
