"""Says what the JNI handles in a C frame refer to."""

from __future__ import annotations

from collections.abc import Sequence

from mixbt.model.capabilities import JniHandles
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.runtime import Runtime
from mixbt.model.values import Literal, Value

METHOD_ID = "jmethodID"
_ELEMENTS = ("boolean", "byte", "char", "short", "int", "long", "float", "double", "object")
TYPE_NAMES = frozenset(
    (
        METHOD_ID,
        "jobject",
        "jclass",
        "jstring",
        "jthrowable",
        "jweak",
        "jarray",
        *(f"j{each}Array" for each in _ELEMENTS),
    )
)
"""The typedefs of jni.h."""


def referent(runtimes: Sequence[Runtime], type_name: str, handle: int) -> Value:
    """What a handle of one of these types refers to. None for null, and for a pointer that is no handle."""
    for runtime in runtimes:
        if handle and isinstance(runtime, JniHandles):
            with dropping(TargetError):
                return (
                    Literal(runtime.jni_method(handle))
                    if type_name == METHOD_ID
                    else runtime.jni_object(handle)
                )
    return None
