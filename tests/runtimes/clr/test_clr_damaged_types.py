"""Types whose records contradict their metadata."""

from unittest.mock import Mock

import pytest

from mixbt.languages.views import view_of
from mixbt.model.errors import TargetError
from mixbt.runtimes.clr.heap.values import Values
from mixbt.runtimes.clr.tasks import Tasks


def test_an_inline_array_that_has_no_field_has_no_view(monkeypatch):
    monkeypatch.setattr("mixbt.runtimes.clr.heap.values.LoadedTypes", Mock())
    kind = Mock(element_type=None, base_size=32, value_size=16, ancestry=list)
    kind.name = "Four"
    kind.assembly.metadata.attribute.return_value = b"\4\0\0\0"
    values = Values(Mock(), Mock())

    struct = values.shape_of(kind).read(values.load, 0x1000)

    assert struct.view is not None
    assert view_of(struct) is None


def test_a_task_whose_type_names_no_state_machine_is_refused():
    with pytest.raises(TargetError, match="names no state machine"):
        Tasks(Mock(), Mock())._place(Mock(arguments=()), None, 0)
