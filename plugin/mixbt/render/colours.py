"""The colours of text on a terminal, as the parameters of ECMA-48's Select Graphic Rendition."""

import os

HEADING = "1"
FINDING = "1;31"
MANAGED = "32"
NATIVE_CODE = "36"
RUNTIME = "2"
NOTE = "33"
PLAIN = ""


def terminal_takes_colour() -> bool:
    """Whether standard output is a terminal, and the user has not asked for plain text."""
    return os.isatty(1) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def painted(text: str, colour: str, *, enabled: bool) -> str:
    return f"\x1b[{colour}m{text}\x1b[m" if enabled and colour else text
