"""One target with its lookup engine and the runtimes found in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from mixbt.lookup.index import Lookup
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.runtime import Runtime
from mixbt.process.modules import Module
from mixbt.process.target import Target
from mixbt.runtimes import KNOWN, NATIVE_AOT_SECTION, NATIVE_AOT_SYMBOL, READ_IN_32_BITS, RuntimeSigns

if TYPE_CHECKING:
    from mixbt.walk.activities import Activities

DEFAULT_DEBUG_DIRECTORIES = ("/usr/lib/debug",)


class Session:
    """All that is known of one process or core. It lives as long as that does."""

    def __init__(self, target: Target, debug_directories: Sequence[str] = DEFAULT_DEBUG_DIRECTORIES) -> None:
        self.target = target
        self.lookup = Lookup(target, debug_directories)
        self.refusals: dict[str, str] = {}
        """Why a runtime that is there cannot be read, by its name."""
        self.stop_number = 0
        """Rises whenever the target may have changed."""
        self.is_closed = False
        """Whether its core has been closed, so that nothing more can be read."""
        self._debug_directories = debug_directories
        self._runtimes: list[Runtime] = []
        self._candidates: list[RuntimeSigns] | None = None
        self._attach_again = True
        self._examined: set[Module] = set()

    @property
    def runtimes(self) -> Sequence[Runtime]:
        if self._attach_again:
            self._attach_again = False
            self._attach()
        return self._runtimes

    def each_runtime(self) -> Iterator[Runtime]:
        """Each runtime, the known ones first.

        Looking for more is slow once many libraries have been loaded.
        """
        known = len(self._runtimes)
        yield from self._runtimes[:known]
        yield from self.runtimes[known:]

    @cached_property
    def activities(self) -> Activities:
        from mixbt.walk.activities import Activities

        return Activities(self.target, self.lookup, lambda: self.runtimes)

    def runtime(self, name: str) -> Runtime:
        """The runtime of this name, or TargetError. It is tried with no sign too, as when it is linked in."""
        found = next((runtime for runtime in self.runtimes if runtime.name == name), None)
        if found is None and name not in self.refusals:
            found = self._attach_one(name)
            found = found if found and any(True for _ in found.threads()) else None
        if found is None:
            raise TargetError(self.refusals.get(name, f"the target has no {name} runtime"))
        return found

    def problems(self) -> list[str]:
        self._report_native_aot()
        return [*self.refusals.values(), *self.target.problems()]

    @property
    def problem_count(self) -> int:
        """Rises with each new problem, and costs nothing to ask."""
        return len(self.refusals) + self.target.problem_count

    def resumed(self) -> None:
        """Forgets the last stop. A runtime that was still starting may be ready at the next."""
        self.stop_number += 1
        self.target.resumed()
        self._attach_again = True

    def modules_changed(self) -> None:
        self.target.modules_changed()
        self.lookup.modules_changed()
        self.look_for_runtimes()

    def confirm_modules(self) -> bool:
        """Whether a new search finds the same modules. If so, what is known of them is kept."""
        before = self.target.modules
        self.target.modules_changed()
        if self.target.modules == before:
            return True
        self.lookup.modules_changed()
        self.look_for_runtimes()
        return False

    def files_changed(self) -> None:
        self.lookup.files_changed()

    def start_over(self) -> None:
        """Forgets all that was looked up, since Ctrl-C may have left any cache half filled."""
        self.lookup = Lookup(self.target, self._debug_directories)
        self._runtimes = []
        self.resumed()
        self.modules_changed()

    def forget_everything(self) -> None:
        """Starts over, and also forgets the modules and the problems."""
        self.target = Target(self.target.source, symbols=self.target.symbols)
        self.refusals.clear()
        self._examined.clear()
        vars(self).pop("activities", None)
        self.start_over()

    def look_for_runtimes(self) -> None:
        self._candidates = None
        self._attach_again = True

    def try_again(self, refused: Iterable[str]) -> None:
        """Attaches to these runtimes anew. Each is then read, or refused once more."""
        for name in refused:
            del self.refusals[name]
        self.look_for_runtimes()
        _ = self.runtimes

    def _report_native_aot(self) -> None:
        for module in self.target.modules:
            if module in self._examined:
                continue
            self._examined.add(module)
            is_program = module is self.target.program
            has_section = module.file and module.file.section(NATIVE_AOT_SECTION)
            if has_section or (is_program and module.exported(NATIVE_AOT_SYMBOL)):
                self.target.report(
                    f"{module.name}: this is a NativeAOT {'program' if is_program else 'library'}, whose "
                    ".NET methods are native frames; they have names only with its DWARF symbols"
                )

    def _attach(self) -> None:
        if self._candidates is None:
            settled = {runtime.name for runtime in self._runtimes} | self.refusals.keys()
            paths = {mapping.path for mapping in self.target.mappings}
            paths.update(module.path for module in self.target.modules)
            listing = "\n".join(paths) + "\n"
            self._candidates = [
                signs for signs in KNOWN if signs.name not in settled and self._shows(signs, listing)
            ]
        for signs in list(self._candidates):
            try:
                runtime = self._attach_one(signs.name)
            except TargetError as error:
                self.refusals[signs.name] = f"{signs.title} frames cannot be shown: {error}"
            else:
                if runtime is None:
                    continue
                self._runtimes.append(runtime)
            self._candidates.remove(signs)

    def _attach_one(self, name: str) -> Runtime | None:
        if self.target.arch.pointer_size != WORD and name not in READ_IN_32_BITS:
            raise TargetError("the target is a 32-bit process")
        runtime: Runtime | None = import_module(f"mixbt.runtimes.{name}.runtime").attach(
            self.target, self.lookup
        )
        return runtime

    def _shows(self, signs: RuntimeSigns, listing: str) -> bool:
        if signs.listed_in(listing):
            return True
        program = self.target.program
        return program is not None and any(self.target.exported(name, program) for name in signs.symbols)
