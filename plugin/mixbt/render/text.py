"""Keeps the target's text from acting on a terminal."""


def printable(text: str) -> str:
    """Escapes control characters, direction overrides and lone surrogates, as Python's literals do."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: str, quote: str = '"') -> str:
    return quote + printable(text.replace("\\", "\\\\").replace(quote, "\\" + quote)) + quote


def diagnostic(message: str) -> str:
    """The line for an error, or for a problem at one place in a stack."""
    return f"mixbt: {printable(message)}"


def warning(problem: str) -> str:
    """The line for a problem of the whole target."""
    return diagnostic(f"warning: {problem}")
