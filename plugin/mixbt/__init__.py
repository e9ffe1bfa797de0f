"""Mixed native and managed backtraces, from memory alone. docs/python.md describes the API.

The debuggers import this package when they start, so each of its names is imported on first use.
"""

# Importing `typing` would double the time that loading takes.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mixbt.adapters.current import current as current
    from mixbt.analysis.survey import Finding as Finding
    from mixbt.api.frames import Frame as Frame
    from mixbt.api.opening import LiveProcess as LiveProcess
    from mixbt.api.opening import attach as attach
    from mixbt.api.opening import open_core as open_core
    from mixbt.api.processes import Process as Process
    from mixbt.api.stops import StaleError as StaleError
    from mixbt.api.threads import Snapshot as Snapshot
    from mixbt.api.threads import Thread as Thread
    from mixbt.api.values import Array as Array
    from mixbt.api.values import Enum as Enum
    from mixbt.api.values import List as List
    from mixbt.api.values import Literal as Literal
    from mixbt.api.values import Map as Map
    from mixbt.api.values import Object as Object
    from mixbt.api.values import String as String
    from mixbt.api.values import Type as Type
    from mixbt.api.values import Unknown as Unknown
    from mixbt.model.errors import TargetError as TargetError
    from mixbt.model.gaps import Gap as Gap
    from mixbt.model.gaps import GapKind as GapKind
    from mixbt.model.locks import Wait as Wait

__version__ = "0.1.0"

_HOMES = {
    "current": "adapters.current",
    "Finding": "analysis.survey",
    "Frame": "api.frames",
    "LiveProcess": "api.opening",
    "attach": "api.opening",
    "open_core": "api.opening",
    "Process": "api.processes",
    "StaleError": "api.stops",
    "Snapshot": "api.threads",
    "Thread": "api.threads",
    "Array": "api.values",
    "Enum": "api.values",
    "List": "api.values",
    "Map": "api.values",
    "Literal": "api.values",
    "Object": "api.values",
    "String": "api.values",
    "Type": "api.values",
    "Unknown": "api.values",
    "TargetError": "model.errors",
    "Gap": "model.gaps",
    "GapKind": "model.gaps",
    "Wait": "model.locks",
}

# Even Python 2 must be able to read this file, in order to say that it is too old.
if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name):  # type: (str) -> object
        if name not in _HOMES:
            raise AttributeError("module 'mixbt' has no attribute " + repr(name))
        from importlib import import_module

        return getattr(import_module("mixbt." + _HOMES[name]), name)

    def __dir__():  # type: () -> list[str]
        return list(globals()) + __all__
