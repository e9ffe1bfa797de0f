"""Lines that are worth saying once for each process. Hooks and unwinders run far too often to repeat them."""

from collections.abc import Callable

from mixbt.render.text import diagnostic


class Notices:
    def __init__(self, write_line: Callable[[str], None]) -> None:
        self._write_line = write_line
        self._said: set[str] = set()

    def say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._write_line(line)

    def forget(self) -> None:
        """Call this for a new process."""
        self._said.clear()


def passing_notice(signal: str, remedy: str) -> str:
    """What is said at the first signal that is passed to a runtime."""
    return diagnostic(
        f"passing the runtime's own {signal} and the like silently; real faults still stop. "
        f"`{remedy}` ends this."
    )
