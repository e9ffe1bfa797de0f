"""The one error that bad or missing target data raises."""


class TargetError(Exception):
    """The target's memory or files cannot be used. The message is one line, written for the user."""


class UnreadableMemoryError(TargetError):
    def __init__(self, address: int) -> None:
        super().__init__(f"cannot read memory at {address:#x}")
        self.address = address


class NotInCoreError(UnreadableMemoryError):
    """Neither the core nor a file that it maps holds this memory."""
