"""Errors and notes keep their cause and their remedy apart, whatever their text holds."""

from mixbt.model.errors import CutOffError, TargetError
from mixbt.model.gaps import Note


def test_a_note_keeps_the_remedy_of_a_wrapped_error():
    error = TargetError("a.dll is missing", "supply it").within("no name")
    note = Note.of(error, "clr")
    assert note == ("clr: no name: a.dll is missing", "supply it")
    assert str(note) == f"clr: {error}" == "clr: no name: a.dll is missing; supply it"


def test_a_semicolon_in_a_cause_starts_no_remedy():
    assert Note.of(TargetError("/opt/a; b/libc.so is damaged")) == ("/opt/a; b/libc.so is damaged", None)


def test_the_cause_of_an_unreadable_address_says_why():
    assert Note.of(CutOffError(16)) == ("cannot read memory at 0x10: the core is truncated", None)
