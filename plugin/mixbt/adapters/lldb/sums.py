"""Has LLDB refuse the sums that have no value in C. With literals, it would print an arbitrary number."""

from __future__ import annotations

_PROBLEMS = {
    "division-by-zero": ("by zero is undefined", "the expression divides by zero"),
    "shift-count-overflow": ("shift count >= width", "the expression shifts by too many bits"),
    "shift-count-negative": ("shift count is negative", "the expression shifts by a negative count"),
}
"""By the name of Clang's warning: a part of its message, and ours."""


def checked(numbers: str) -> str:
    """The expression, with those warnings made errors. Other errors still quote the expression alone."""
    pragmas = " ".join(f'_Pragma("clang diagnostic error \\"-W{name}\\"")' for name in _PROBLEMS)
    return f"{pragmas}\n#line 1\n{numbers}"


def problem_in(error: str) -> str | None:
    """Our line for LLDB's error, if it is one of these."""
    return next((ours for clangs, ours in _PROBLEMS.values() if clangs in error), None)
