"""Where the tools that do not come from apt are kept. The installer and the tests both ask here."""

import os
from pathlib import Path

# Written last, so that an interrupted install never looks finished.
FINISHED_MARK = ".installed"


def tools_directory() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MIXBT_TOOLS") or cache / "mixbt").absolute()
