"""How Python spells its constants, and how it counts the parts of a value."""

from mixbt.model.values import Indexing, Literal, ManagedType, Meaning, Member, Object

LANGUAGE = "python"
INDEXING = Indexing(counts_from_end=True, counts_code_points=True)

NONE = Literal("None", Meaning.NULL)
TRUE = Literal("True", Meaning.TRUE)
FALSE = Literal("False", Meaning.FALSE)


def _named(literal: Literal) -> Member:
    return Member(literal.text, lambda: literal)


KEYWORDS = Object(ManagedType("keywords", LANGUAGE), None, lambda: list(map(_named, (NONE, TRUE, FALSE))))
"""The constants, as the fields of one object, so that an expression can name them."""
