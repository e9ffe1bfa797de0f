"""The offsets of each release, for 64-bit builds with a GIL. Tests compare them with its headers."""

from __future__ import annotations

Offsets = dict[str, dict[str, int]]
"""By structure and field. A field has one name here, though CPython may have renamed it."""

OB_TYPE, OB_SIZE = 8, 16
"""Every object starts with its reference count and its type. Those that vary in size have that next."""
REFERENCE_TAGS = 3
"""From 3.14 on, a frame keeps flags in these bits of its references."""

SHARED: Offsets = {
    "interpreter": {"next": 0},
    "thread": {"prev": 0, "next": 8, "interp": 16},
    "gil": {"interval": 0, "last_holder": 8, "locked": 16, "cond": 32, "switch_cond": 120},
    "type": {
        "name": 24,
        "basicsize": 32,
        "itemsize": 40,
        "flags": 168,
        "members": 240,
        "base": 256,
        "dict": 264,
        "dictoffset": 288,
    },
    "str": {"length": 16, "state": 32},
    "bytes": {"data": 32},
    "bytearray": {"start": 40},
    "int": {"digits": 24},
    "float": {"value": 16},
    "module": {"dict": 16},
    "cell": {"value": 16},
    "tuple": {"items": 24},
    "list": {"items": 24},
    "set": {"used": 24, "mask": 32, "table": 40},
    "dict": {"used": 16, "keys": 32, "values": 40},
    "traceback": {"next": 16, "frame": 24, "lasti": 32},
    "weakref": {"referent": 16},
    "function": {"qualname": 40},
    "method": {"function": 16, "self": 24},
    "builtin": {"definition": 16, "self": 24},
    "descriptor": {"name": 24},
}
"""What is the same in every release, unless its own table or debug offsets say otherwise."""

_SINCE_3_11: Offsets = {
    "keys": {"log2_index_bytes": 9, "kind": 10, "nentries": 24, "indices": 32},
    "exception": {"args": 24, "traceback": 40, "context": 48, "cause": 56, "suppress_context": 64},
    "frame_object": {"frame": 24},
    "handled": {"value": 0, "previous": 8},
}
_SINCE_3_12: Offsets = {
    **_SINCE_3_11,
    "generator": {"qualname": 32, "state": 67, "frame": 72},
    "type": {"cached_keys": 880},
    "str": {"ascii_data": 40, "compact_data": 56},
}
_SINCE_3_13: Offsets = {
    **_SINCE_3_12,
    "thread": {"raised": 112, "handled": 120},
    "frame": {"globals": 24, "namespace": 40, "top": 64},
    "code": {"exceptiontable": 40, "flags": 48, "kwonlyargcount": 60},
}

TABLES: dict[int, Offsets] = {
    10: {
        "runtime": {"interpreters": 32, "gil": 352},
        "interpreter": {"threads": 8, "modules": 856},
        "thread": {
            "frame": 24,
            "cframe": 48,
            "raised": 96,
            "handled": 144,
            "pthread": 176,
            "sentinel": 208,
            "root": 264,
        },
        "cframe": {"previous": 8},
        "frame": {
            "previous": 24,
            "code": 32,
            "globals": 48,
            "namespace": 56,
            "operands": 64,
            "depth": 80,
            "lasti": 96,
            "block_count": 104,
            "blocks": 112,
            "variables": 352,
        },
        "code": {
            "argcount": 16,
            "kwonlyargcount": 24,
            "flags": 36,
            "firstlineno": 40,
            "code": 48,
            "varnames": 72,
            "freevars": 80,
            "cellvars": 88,
            "filename": 104,
            "name": 112,
            "linetable": 120,
        },
        "type": {"cached_keys": 872},
        "str": {"ascii_data": 48, "compact_data": 72},
        "generator": {"frame": 16, "qualname": 48},
        "keys": {"size": 8, "nentries": 32, "indices": 40},
        "exception": {"args": 24, "traceback": 32, "context": 40, "cause": 48, "suppress_context": 56},
        "handled": {"value": 8, "previous": 24},
    },
    11: {
        **_SINCE_3_11,
        "runtime": {"interpreters": 40, "gil": 360},
        "interpreter": {"threads": 16, "modules": 888},
        "thread": {
            "cframe": 56,
            "raised": 104,
            "handled": 120,
            "pthread": 152,
            "tid": 160,
            "sentinel": 192,
            "root": 336,
        },
        "cframe": {"frame": 8, "previous": 16},
        "frame": {
            "globals": 8,
            "namespace": 24,
            "code": 32,
            "previous": 48,
            "instruction": 56,
            "top": 64,
            "is_entry": 68,
            "owner": 69,
            "variables": 72,
        },
        "code": {
            "exceptiontable": 40,
            "flags": 48,
            "argcount": 56,
            "kwonlyargcount": 64,
            "firstlineno": 72,
            "variable_names": 96,
            "variable_kinds": 104,
            "filename": 112,
            "name": 120,
            "linetable": 136,
            "instructions": 184,
        },
        "generator": {"qualname": 40, "state": 75, "frame": 80},
        "type": {"cached_keys": 872},
        "str": {"ascii_data": 48, "compact_data": 72},
    },
    12: {
        **_SINCE_3_12,
        "runtime": {"interpreters": 40},
        "interpreter": {"threads": 72, "gil": 384, "modules": 944},
        "thread": {
            "cframe": 56,
            "raised": 96,
            "handled": 104,
            "pthread": 136,
            "tid": 144,
            "sentinel": 176,
            "root": 272,
        },
        "cframe": {"frame": 0, "previous": 8},
        "frame": {
            "code": 0,
            "previous": 8,
            "globals": 24,
            "namespace": 40,
            "instruction": 56,
            "top": 64,
            "owner": 70,
            "variables": 72,
        },
        "code": {
            "exceptiontable": 40,
            "flags": 48,
            "argcount": 52,
            "kwonlyargcount": 60,
            "firstlineno": 68,
            "variable_names": 96,
            "variable_kinds": 104,
            "filename": 112,
            "name": 120,
            "linetable": 136,
            "instructions": 192,
        },
    },
    13: _SINCE_3_13,
    14: _SINCE_3_13,
}
"""By minor version. From 3.13 on, they hold only what the debug offsets leave out."""

FIRST_TRACEABLE_BEFORE_INSTRUCTIONS = 16
"""From 3.11 on, a code object keeps the index of its first real instruction this far before its bytecode."""

_CODE = "code: - filename name - linetable firstlineno argcount variable_names variable_kinds instructions"
_FRAME = "frame: - previous code instruction variables owner"
_THREAD = "thread: - prev next interp frame pthread tid - -"
_OBJECTS = ("object: - -", "type: - name - flags", "tuple: - items -", "list: - items -")
DEBUG_OFFSETS: dict[int, tuple[str, ...]] = {
    13: (
        "runtime: - - interpreters",
        "interpreter: - - next threads - modules - - gil - - - -",
        *(_THREAD, _FRAME, _CODE, *_OBJECTS),
    ),
    14: (
        "runtime: - - interpreters",
        "interpreter: - - next threads - - modules - - gil - - - - - -",
        *(_THREAD, f"{_FRAME} - -", f"{_CODE} -", *_OBJECTS),
    ),
}
"""The words of `_Py_DebugOffsets` after its header, in order. A dash is one that is not needed."""
