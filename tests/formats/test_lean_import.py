import sys

from tests.support import processes

PROGRAM = """
import sys
import mixbt.formats.dwarf.call_frame_rows, mixbt.formats.dwarf.functions, mixbt.formats.llvm_stack_maps
print([name for name in ("inspect", "pdb", "pprint", "traceback") if name in sys.modules])
from elftools.construct import Container, ListContainer
print(ListContainer([Container(a=1)]))
import pdb
print(pdb.Pdb.__name__)
"""


def test_the_aids_are_not_imported_yet_still_work():
    lines = processes.run(
        [sys.executable, "-S", "-c", PROGRAM], {"PYTHONPATH": ":".join(sys.path)}
    ).output.splitlines()
    assert lines == ["[]", "[Container({'a': 1})]", "Pdb"]
