"""LLDB loads this file as an operating-system plug-in. It wants a class of this name in a file of its own."""

from mixbt.adapters.lldb.every_stop import EveryStop as OperatingSystemPlugIn

__all__ = ["OperatingSystemPlugIn"]
