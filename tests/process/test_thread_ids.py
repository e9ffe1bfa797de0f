"""Thread ids that mean one thing inside a PID namespace and another outside."""

from types import SimpleNamespace

import pytest

from mixbt.process.thread_ids import ThreadTable, listed_ids

A, B, C = 0x1000, 0x2000, 0x3000
RECORDED = {A: 2, B: 3, C: 4}


@pytest.mark.parametrize(
    ("by_stack", "own_ids", "wanted"),
    [
        ({2: A, 3: B, 4: None}, {}, RECORDED),
        ({70: A, 71: B, 72: C}, {}, {A: 70, B: 71, C: 72}),
        ({2: None, 3: A, 4: B, 5: C}, {}, {A: 3, B: 4, C: 5}),
        ({70: A, 71: B, 72: None}, {72: 4}, {A: 70, B: 71, C: 72}),
        ({3: A, 4: B}, {}, {A: 3, B: 4, C: None}),
    ],
    ids=["one namespace", "another", "overlapping numbers", "on a signal stack", "an id that is another's"],
)
def test_each_record_gets_the_id_of_its_own_thread(by_stack, own_ids, wanted):
    target = SimpleNamespace(
        thread_ids=lambda: list(by_stack), thread=lambda tid: tid, own_id=lambda tid: own_ids.get(tid, tid)
    )

    assert listed_ids(target, RECORDED, by_stack.get) == wanted


def test_an_address_finds_the_thread_whose_span_holds_it():
    table = ThreadTable({B: range(300, 400), A: range(100, 200), C: range(0)})

    found = [table.owning(address) for address in (0, 99, 100, 199, 200, 300, 400)]

    assert found == [None, None, A, A, None, B, None]
