"""The error that bad or missing target data raises, with its kinds, and the error for a wrong command."""

from __future__ import annotations


class TargetError(Exception):
    """The target's memory or files cannot be used. The message is one line, written for the user."""

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        """`cause` says what is wrong, and `remedy` what the user can do about it."""
        super().__init__(f"{cause}; {remedy}" if remedy else cause)
        self.cause = cause
        self.remedy = remedy

    def within(self, context: str) -> TargetError:
        """An error with the same remedy, whose cause starts with `context`, such as what has failed."""
        return TargetError(f"{context}: {self.cause}", self.remedy)

    def __reduce__(self) -> tuple[object, ...]:
        """Unpickling bypasses `__init__`, since the kinds of this error take other arguments than `args`."""
        return _bare_error, (type(self), self.args), vars(self)


def _bare_error(kind: type[TargetError], arguments: tuple[object, ...]) -> TargetError:
    return kind.__new__(kind, *arguments)


class UnreadableMemoryError(TargetError):
    """Nothing can be read at an address."""

    _why = ""

    def __init__(self, address: int) -> None:
        super().__init__(f"cannot read memory at {address:#x}{self._why}")
        self.address = address


class NotInCoreError(UnreadableMemoryError):
    """Neither the core nor a file that it maps holds this memory."""


class CutOffError(NotInCoreError):
    """The memory was dumped, but lies in the part of the core that is lost."""

    _why = ": the core is truncated"


class LeftOutError(NotInCoreError):
    """The memory is none of the ranges that a minidump holds."""

    _why = ": the minidump leaves it out"


class UnavailableError(TargetError):
    """A value is withheld, since it may be wrong."""

    def __init__(self, message: str, reason: str = "") -> None:
        """`reason` shows in place of the value, as `Unavailable` has it. By default it is the message."""
        super().__init__(message)
        self.reason = reason or message


class NoFieldError(TargetError):
    """An object has no field of the name that was asked for. The message lists those that it has."""


class UsageError(Exception):
    """A command's words are wrong. The message ends with its usage."""
