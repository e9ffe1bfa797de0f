"""The offsets, against CPython's own headers and against wrong copies of themselves."""

import copy
import json

import pytest

from mixbt.model.errors import TargetError
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.runtimes.python.code import lines
from mixbt.runtimes.python.layout import releases
from mixbt.runtimes.python.layout.discovery import find_build
from mixbt.walk.session import Session
from tests.support import cores, processes, programs, python

STRUCTURES = {
    "runtime": "_PyRuntimeState: interpreters=interpreters.head gil=ceval.gil",
    "interpreter": "PyInterpreterState: threads=threads.head gil=ceval.gil modules=imports.modules",
    "thread": "PyThreadState: frame=current_frame raised=current_exception handled=exc_info "
    "pthread=thread_id tid=native_thread_id root=root_cframe sentinel=on_delete_data",
    "cframe": "_PyCFrame: frame=current_frame",
    "frame": "_PyInterpreterFrame: code=f_executable namespace=f_locals instruction=instr_ptr "
    "variables=localsplus globals=f_globals top=stackpointer",
    "generator": "PyGenObject gi_: state=gi_frame_state frame=gi_iframe",
    "weakref": "PyWeakReference: referent=wr_object",
    "function": "PyFunctionObject func_:",
    "method": "PyMethodObject im_: function=im_func",
    "builtin": "PyCFunctionObject m_: definition=m_ml",
    "descriptor": "PyDescrObject d_:",
    "frame_object": "PyFrameObject: frame=f_frame",
    "code": "PyCodeObject co_: variable_names=co_localsplusnames variable_kinds=co_localspluskinds "
    "instructions=co_code_adaptive",
    "gil": "struct_gil:",
    "type": "PyHeapTypeObject ht_type.tp_: cached_keys=ht_cached_keys",
    "str": "PyASCIIObject:",
    "bytes": "PyBytesObject: data=ob_sval",
    "bytearray": "PyByteArrayObject ob_:",
    "int": "PyLongObject: digits=long_value.ob_digit",
    "float": "PyFloatObject: value=ob_fval",
    "module": "PyModuleObject md_:",
    "cell": "PyCellObject: value=ob_ref",
    "tuple": "PyTupleObject: items=ob_item",
    "list": "PyListObject: items=ob_item",
    "set": "PySetObject:",
    "dict": "PyDictObject ma_:",
    "keys": "PyDictKeysObject dk_:",
    "traceback": "PyTracebackObject tb_:",
    "exception": "PyBaseExceptionObject:",
    "handled": "_PyErr_StackItem: value=exc_value previous=previous_item",
}
"""Each one's C type, the prefix of its fields, and the fields that have other names."""
EARLIER = {
    13: {"frame": "_PyInterpreterFrame: top=stacktop"},
    12: {"frame": "_PyInterpreterFrame: code=f_code instruction=prev_instr"},
    11: {
        "interpreter": "PyInterpreterState: modules=modules",
        "thread": "PyThreadState: raised=curexc_value",
        "int": "PyLongObject: digits=ob_digit",
    },
    10: {
        "interpreter": "PyInterpreterState: threads=tstate_head",
        "thread": "PyThreadState: frame=frame",
        "cframe": "CFrame:",
        "frame": "PyFrameObject f_: previous=f_back depth=f_stackdepth variables=f_localsplus "
        "operands=f_valuestack block_count=f_iblock blocks=f_blockstack",
        "generator": "PyGenObject gi_: frame=gi_frame",
    },
}
SIZES = {"ascii_data": "sizeof(PyASCIIObject)", "compact_data": "sizeof(PyCompactUnicodeObject)"}
HEADERS = ("Python.h", "frameobject.h", "pycore_runtime.h", "pycore_interp.h", "pycore_moduleobject.h")
LATER_HEADERS = ("pycore_frame.h", "pycore_dict.h")
# Only values, waits and tasks are read with these, and the headers alone vouch for them.
NOT_FOR_FRAMES = {"keys", "handled", "frame_object", "thread.raised", "thread.handled", "type.cached_keys"}
NOT_FOR_FRAMES |= {
    "exception.args",
    "frame.namespace",
    "frame.globals",
    "interpreter.modules",
    "thread.sentinel",
    "generator",
    "code.exceptiontable",
    *(f"frame.{name}" for name in ("top", "operands", "block_count", "blocks")),
}
WIDTHS = {"is_entry": 1, "owner": 1, "depth": 4, "lasti": 4, "flags": 4, "firstlineno": 4, "argcount": 4}


def c_offset(minor, structure, field):
    if field in SIZES:
        return SIZES[field]
    renamed = {}
    for table in (STRUCTURES, *(table for last, table in EARLIER.items() if minor <= last)):
        if structure in table:
            head, pairs = table[structure].split(":")
            renamed |= dict(pair.split("=") for pair in pairs.split())
    c_type, _, prefix = head.partition(" ")
    return f"offsetof({c_type}, {renamed.get(field, prefix + field)})"


def core_target(minor):
    return Target(CoreSource(str(cores.kernel_core(python.launch(minor, "scenes.py"), ready="ready").path)))


@pytest.mark.parametrize("minor", python.RELEASES)
@pytest.mark.needs_runtime
def test_every_offset_is_that_of_the_headers(minor, tmp_path):
    headers = HEADERS + (LATER_HEADERS if minor > 10 else ())
    source = ["#define Py_BUILD_CORE 1", *(f"#include <{name}>" for name in headers), "#include <stddef.h>"]
    source.append("typedef struct _gil_runtime_state struct_gil;")
    for structure, fields in find_build(core_target(minor)).offsets.items():
        # 3.10 does not install the header of a dict's keys.
        if (minor, structure) != (10, "keys"):
            source += [
                f'_Static_assert({c_offset(minor, structure, name)} == {offset}, "{structure}.{name}");'
                for name, offset in fields.items()
            ]
    if minor > 10:
        distance = f"{c_offset(minor, 'code', 'instructions')} - offsetof(PyCodeObject, _co_firsttraceable)"
        source.append(f'_Static_assert({distance} == {releases.FIRST_TRACEABLE_BEFORE_INSTRUCTIONS}, "");')
    (tmp_path / "offsets.c").write_text("\n".join(source))
    include = python.home(minor) / f"include/python3.{minor}"
    programs.compile_program(tmp_path / "offsets.c", flags=["-c", f"-I{include}", f"-I{include}/internal"])


@pytest.mark.parametrize("minor", python.RELEASES)
@pytest.mark.needs_runtime
def test_an_entry_that_is_off_by_one_is_noticed(minor, monkeypatch):
    target, table = core_target(minor), releases.TABLES[minor]

    def complaints():
        session = Session(target, ())
        try:
            runtime = session.runtime("python")
            assert [frame for thread in runtime.threads() for frame in runtime.frames(thread)]
        except TargetError as error:
            return str(error)
        return None

    assert complaints() is None
    unnoticed = []
    for structure, fields in table.items():
        for name in fields:
            if {structure, f"{structure}.{name}"} & NOT_FOR_FRAMES:
                continue
            for step in {1, -1, WIDTHS.get(name, 8), -WIDTHS.get(name, 8)}:
                shifted = copy.deepcopy(table)
                shifted[structure][name] += step
                monkeypatch.setitem(releases.TABLES, minor, shifted)
                if complaints() is None:
                    unnoticed.append((structure, name, step))
    assert unnoticed == []


@pytest.mark.parametrize("minor", python.RELEASES)
@pytest.mark.needs_runtime
def test_line_tables_decode_as_cpython_decodes_them(minor):
    script = python.SOURCES / "line_tables.py"
    decode = lines.ranges_3_10 if minor == 10 else lines.ranges
    records = processes.run([python.interpreter(minor), "-B", script]).output.splitlines()
    assert len(records) > 100
    for table, first, expected in map(json.loads, records):
        found = []
        for end, line in decode(bytes.fromhex(table), first):
            found += [line] * (end // 2 - len(found))
        assert found == expected
