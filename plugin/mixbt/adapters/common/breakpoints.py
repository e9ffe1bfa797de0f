"""Where a debugger cannot set a breakpoint."""

import re
from collections.abc import Iterable

from mixbt.model.frames import Site
from mixbt.process.target import Target
from mixbt.render.text import diagnostic
from mixbt.runtimes import RuntimeSigns

_SHARED_MEMORY = "/memfd:"


def needs_hardware(target: Target, address: int) -> bool:
    """Whether a breakpoint here must be a hardware one.

    Not even ptrace can write to code that is mapped shared and read-only.
    """
    mapping = target.mapping_at(address) if target.live else None
    return bool(
        mapping and mapping.path.startswith(_SHARED_MEMORY) and "w" not in (mapping.permissions or "")
    )


def is_managed_location(location: str, runtimes: Iterable[RuntimeSigns], sites: Iterable[Site] = ()) -> bool:
    """Whether a location for which the debugger has found no code names a managed line or method.

    A source file tells by its ending. A method is known once it is among `sites`, the frames that were seen.
    """
    words = {word.strip("'\"") for word in re.split(r"[\s:(]+", location)}
    endings = tuple(ending for signs in runtimes for ending in signs.sources)
    if any(word.endswith(endings) for word in words):
        return True
    return any(f".{site.function}".endswith(f".{word}") for site in sites for word in words if word)


def cannot_be_set(number: int, location: str) -> str:
    return diagnostic(
        f"breakpoint {number} cannot be set: {location} is managed code, which mixbt only reads. "
        "Set it in a C function that this code calls."
    )
