import sys

import pytest

from tests.support import processes

PROGRAM = """
import sys
from mixbt.formats.lean_import import own_process
if sys.argv[1:]:
    own_process()
import mixbt.formats.dwarf.call_frame_rows, mixbt.formats.dwarf.functions, mixbt.formats.llvm_stack_maps
print([name for name in ("inspect", "pdb", "pprint", "traceback") if name in sys.modules])
from elftools.construct import Container, ListContainer
print(ListContainer([Container(a=1)]))
import pdb
print(pdb.Pdb.__name__)
"""


@pytest.mark.parametrize(("arguments", "real"), [(["own"], False), ([], True)])
def test_only_our_own_process_goes_without_the_aids_and_they_still_work(arguments, real):
    argv = [sys.executable, "-S", "-c", PROGRAM, *arguments]
    imported, *rest = processes.run(argv, {"PYTHONPATH": ":".join(sys.path)}).output.splitlines()
    assert (imported != "[]", "pdb" in imported) == (real, False)
    assert rest == ["[Container({'a': 1})]", "Pdb"]
