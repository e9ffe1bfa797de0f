"""The boundary at which a bug of ours becomes one line, so that it cannot disturb native debugging."""

import os

from mixbt.commands.text import diagnostic
from mixbt.model.errors import TargetError


def explain(error: Exception) -> str:
    if isinstance(error, TargetError):
        return diagnostic(str(error))
    line = diagnostic(f"internal error ({type(error).__name__}: {error}); MIXBT_DEBUG=1 shows where")
    if not os.environ.get("MIXBT_DEBUG"):
        return line
    import traceback

    return "".join(traceback.format_exception(error)) + line
