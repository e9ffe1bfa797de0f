"""Our quick `NamedTuple` against the standard library's."""

import copy
import typing

import pytest

from mixbt.model import records


def define(base):
    class Span(base):
        """Part of a file."""

        start: int
        size: int = 1
        name: "str | None" = None

        @property
        def end(self):
            return self.start + self.size

    return Span


def outcome(use, base):
    try:
        return repr(use(define(base)))
    except (TypeError, ValueError):
        return "refused"
    except AttributeError:
        return "no such attribute"


USES = {
    "defaults": lambda span: span(4),
    "keywords": lambda span: span(name="a", start=4),
    "too few": lambda span: span(),
    "too many": lambda span: span(1, 2, 3, 4),
    "unknown keyword": lambda span: span(1, other=2),
    "fields": lambda span: (span(4, 2).size, span(4, 2).end, span._fields, span.__doc__),
    "as a tuple": lambda span: (span(4) == (4, 1, None), hash(span(4)) == hash((4, 1, None)), [*span(4)]),
    "replace": lambda span: span(4)._replace(name="b", start=0),
    "replace an unknown field": lambda span: span(4)._replace(other=0),
    "make": lambda span: span._make([1, 2, "c"])._asdict(),
    "copy": lambda span: copy.deepcopy(span(4, 2)),
    "assign": lambda span: setattr(span(4), "size", 3),
    "add an attribute": lambda span: setattr(span(4), "other", 3),
}


@pytest.mark.parametrize("use", USES.values(), ids=list(USES))
def test_a_record_acts_as_the_standard_one(use):
    assert outcome(use, records.NamedTuple) == outcome(use, typing.NamedTuple)
