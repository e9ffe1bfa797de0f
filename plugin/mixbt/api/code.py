"""What is at a code address."""

from __future__ import annotations

from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.runtime import Code
from mixbt.walk.session import Session
from mixbt.walk.walker import own_view


def code_at(session: Session, address: int) -> Code:
    """What a runtime or a module knows of the address. TargetError if none knows it."""
    for runtime in session.runtimes:
        code = runtime.code_at(address)
        if code is not None:
            return code._replace(kind=f"{runtime.name} {code.kind}")
    module = session.target.module_at(address)
    if module is None:
        return _code_of_a_frame(session, address)
    symbol = session.lookup.symbol(address)
    return Code(
        f"native code of {module.path}",
        session.lookup.native_sites(address),
        symbol.start if symbol else None,
        session.lookup.unwind_rule(address),
    )


def _code_of_a_frame(session: Session, address: int) -> Code:
    """The code of an interpreted frame whose pc is that of its bytecode, to which only the frame leads."""
    for runtime in session.runtimes:
        for thread in runtime.threads():
            for frame in own_view(runtime, thread):
                if isinstance(frame, ManagedFrame) and frame.pc == address and not frame.site.internal:
                    return Code(f"{runtime.name} {frame.site.kind} code", [frame.site])
    raise TargetError(f"{address:#x} is in no module, and no runtime knows it")
