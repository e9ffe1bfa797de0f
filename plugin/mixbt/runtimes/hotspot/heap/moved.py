"""The error for a reference that a collector has made useless for now."""

from mixbt.model.errors import UnavailableError
from mixbt.model.values import BEING_MOVED, Unavailable


class MovedError(UnavailableError):
    """The collector's work keeps a reference from being followed. `shown` stands for its value."""

    def __init__(self, message: str, shown: Unavailable = BEING_MOVED) -> None:
        super().__init__(message, shown.reason)
