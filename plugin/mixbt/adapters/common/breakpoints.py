"""Where a debugger cannot write a breakpoint."""

from mixbt.process.target import Target

_SHARED_MEMORY = "/memfd:"


def needs_hardware(target: Target, address: int) -> bool:
    """Not even ptrace can write to code that is mapped shared and read-only."""
    mapping = target.mapping_at(address) if target.live else None
    return bool(
        mapping and mapping.path.startswith(_SHARED_MEMORY) and "w" not in (mapping.permissions or "")
    )
