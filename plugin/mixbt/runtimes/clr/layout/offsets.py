"""The offsets of one runtime's structures. One that came from a table is given out only once it is proven."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.process.target import Target
from mixbt.runtimes.common.fields import Fields

_NEAR = 1 << 30


class Proof(NamedTuple):
    """A check on the target that fails if any of some entries of a table is off."""

    subject: str
    """What users lose if it fails, in the plural."""
    entries: tuple[str, ...]
    holds: Callable[[], bool]
    is_checked_again: bool = False
    """Whether what is read with them is also checked, so that they can serve in a dump with no witness."""


class MismatchError(TargetError):
    """The target does not fit the table. A note already says so."""


class NoWitnessError(TargetError):
    """The target holds nothing that could prove an entry, or refute it."""


class Offsets(dict[str, int], Fields):
    """The offsets of fields, by "Type.Field".

    Asking for an entry whose proof fails raises TargetError, and leaves a note. An entry with no Proof has no
    witness until it is used, and its reader checks what it finds there.
    """

    def __init__(
        self, target: Target, version: str, table: dict[str, int], described: dict[str, int]
    ) -> None:
        super().__init__(table | described)
        Fields.__init__(self, target.memory, lambda structure, name: self[f"{structure}.{name}"])
        self._target = target
        self._version = version
        self._table = {entry: offset for entry, offset in table.items() if entry not in described}
        self._proofs: dict[str, Proof] = {}
        # A structure that is being built may fail now and pass later.
        self._failures: dict[str, TargetError] = target.stop_cache()

    def await_proofs(self, proofs: Iterable[Proof]) -> None:
        for proof in proofs:
            for entry in self._table.keys() & proof.entries:
                self._proofs[entry] = proof
                del self[entry]

    def mismatch(self, subject: str) -> MismatchError:
        """Notes that something is withheld, and returns the error to raise."""
        error = MismatchError(
            f"{subject} are left out, as they do not fit the known layout of .NET {self._version}",
            "this build differs, or the memory is damaged",
        )
        self._target.report(str(error))
        return error

    @contextmanager
    def reading(self, subject: str) -> Iterator[None]:
        """Takes an error for a mismatch, unless it comes from memory that a dump may have left out."""
        try:
            yield
        except (MismatchError, NoWitnessError):
            raise
        except TargetError as error:
            if isinstance(error, UnreadableMemoryError) and self._may_be_left_out(error.address):
                raise
            raise self.mismatch(subject) from None

    def require(self, subject: str, holds: Callable[[], bool]) -> None:
        """Raises TargetError unless the check passes."""
        with self.reading(subject):
            if not holds():
                raise self.mismatch(subject)

    def __contains__(self, entry: object) -> bool:
        return super().__contains__(entry) or entry in self._proofs

    def __missing__(self, entry: str) -> int:
        proof = self._proofs[entry]
        if entry not in self._failures:
            self._prove(proof)
        if entry in self._failures:
            raise self._failures[entry].with_traceback(None)
        return self[entry]

    def _may_be_left_out(self, address: int) -> bool:
        """Whether a dump may simply lack the address.

        A small dump does not list what it omits, but a wrong offset seldom gives so good a pointer.
        """
        mappings = () if self._target.live else self._target.mappings
        return any(max(_NEAR, mapping.start - _NEAR) < address < mapping.end + _NEAR for mapping in mappings)

    def _prove(self, proof: Proof) -> None:
        on_trial = {entry: self._table[entry] for entry in proof.entries if entry in self._proofs}
        self.update(on_trial)
        try:
            self.require(proof.subject, proof.holds)
        except TargetError as error:
            if proof.is_checked_again and not (self._target.live or isinstance(error, MismatchError)):
                return
            for entry in on_trial:
                del self[entry]
                self._failures[entry] = error
