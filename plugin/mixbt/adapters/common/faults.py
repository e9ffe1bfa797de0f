"""The boundary at which a bug of ours becomes one line, so that it cannot disturb native debugging."""

import errno
import os
import sys

from mixbt.model.errors import TargetError
from mixbt.render.text import diagnostic


def forget_interrupted_imports() -> None:
    """Python drops a package whose import is interrupted but keeps its modules, and then cannot import it."""
    for name in sorted(sys.modules):
        if "." in name and name.rpartition(".")[0] not in sys.modules:
            del sys.modules[name]


def explain(error: Exception) -> str:
    if isinstance(error, TargetError):
        return diagnostic(str(error))
    if isinstance(error, OSError) and _is_lack_of_room(error):
        return diagnostic(
            f"cannot write a temporary file: {error.strerror}; set TMPDIR to a folder with room"
        )
    line = diagnostic(f"internal error ({type(error).__name__}: {error}); MIXBT_DEBUG=1 shows where")
    if not os.environ.get("MIXBT_DEBUG"):
        return line
    import traceback

    return "".join(traceback.format_exception(type(error), error, error.__traceback__)) + line


def _is_lack_of_room(error: OSError) -> bool:
    """We write only temporary files. Python has its own error for when no folder takes one."""
    no_room = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return error.errno in no_room or "No usable temporary directory" in str(error)
