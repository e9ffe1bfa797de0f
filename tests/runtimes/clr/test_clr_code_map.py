"""A composite ReadyToRun image with cold code, on laid-out memory: no such image ships with the runtime."""

from struct import pack, pack_into
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from mixbt.formats.dotnet.access import reader_of
from mixbt.formats.dotnet.ready_to_run import HOT_COLD_MAP, RUNTIME_FUNCTIONS
from mixbt.model.arch import X86_64
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.code.code_map import CodeMap, ColdCodeError
from mixbt.runtimes.clr.code.machines import machine_for
from mixbt.runtimes.clr.layout.offsets import Offsets
from mixbt.runtimes.clr.layout.releases import RELEASES

OFFSETS = RELEASES[10].offsets
ROOT, FRAGMENT, SECTION, MODULE, COMPONENT, COMPOSITE, BUCKETS = range(0x4000, 0xB000, 0x1000)
HEADER, FUNCTIONS, COLD_MAP, UNWIND_INFO, HOT, COLD, END = range(0x100, 0x800, 0x100)
METHOD_DESC = 0xABC0
JUMP_TO_COLD, TAIL_CALL = HOT + 1, HOT + 7


@pytest.fixture
def memory():
    data = bytearray(0xC000)
    # Every level of the map is indexed by 0 here.
    levels = [ROOT + 8 * level for level in range(5)]
    words = dict(zip(levels, [*levels[1:], FRAGMENT], strict=True)) | {
        FRAGMENT + OFFSETS["RangeSectionFragment.RangeEndOpen"]: END,
        FRAGMENT + OFFSETS["RangeSectionFragment.RangeSection"]: SECTION,
        SECTION + OFFSETS["RangeSection.RangeBegin"] + 8: END,
        SECTION + OFFSETS["RangeSection.R2RModule"]: MODULE,
        MODULE + OFFSETS["Module.ReadyToRunInfo"]: COMPONENT,
        COMPONENT + OFFSETS["ReadyToRunInfo.CompositeInfo"]: COMPOSITE,
        COMPOSITE + OFFSETS["ReadyToRunInfo.ReadyToRunHeader"]: HEADER,
        COMPOSITE + OFFSETS["ReadyToRunInfo.EntryPointToMethodDescMap"] + OFFSETS["HashMap.Buckets"]: BUCKETS,
        BUCKETS: 2,
        BUCKETS + 64: HOT,
        BUCKETS + 96: METHOD_DESC >> 1,
    }
    for address, word in words.items():
        pack_into("<Q", data, address, word)
    pack_into("<4s8x7I", data, HEADER, b"RTR", 2, RUNTIME_FUNCTIONS, FUNCTIONS, 24, HOT_COLD_MAP, COLD_MAP, 8)
    pack_into("<6I", data, FUNCTIONS, HOT, HOT + 12, UNWIND_INFO, COLD, COLD + 8, UNWIND_INFO)
    pack_into("<2I", data, COLD_MAP, 1, 0)
    pack_into("6s", data, UNWIND_INFO, bytes.fromhex("01 01 01 00 01 50"))
    # push rbp; jmp to the cold part; pop rbp; jmp to another method.
    code = pack("<BBiBBi", 0x55, 0xE9, COLD - JUMP_TO_COLD - 5, 0x5D, 0xE9, 0x40)
    data[HOT : HOT + len(code)] = code
    return Memory(reader_of(bytes(data)), 4096)


def find(memory, address):
    layout = SimpleNamespace(offsets=Offsets(Mock(memory=memory), "10", OFFSETS, {}), code_range_map=ROOT)
    return CodeMap(memory, layout, machine_for(X86_64, memory)).find(address)


@pytest.mark.parametrize(("pc", "frame_size"), [(JUMP_TO_COLD, 16), (TAIL_CALL, 8)])
def test_a_jump_to_cold_code_is_no_tail_call(memory, pc, frame_size):
    body = find(memory, pc)
    rule, _ = machine_for(X86_64, memory).rule(body.function, pc, True, body.cold_code)

    assert (body.start, body.method_desc, rule.cfa.offset) == (HOT, METHOD_DESC, frame_size)


def test_cold_code_is_refused(memory):
    with pytest.raises(ColdCodeError, match="hot-cold-splitting"):
        find(memory, COLD)
