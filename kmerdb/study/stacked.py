"""Notice a file of first mates followed by their second mates, which would count twice."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from kmerdb.errors import InputError
from kmerdb.formats.fragments import Fragments, without_slash
from kmerdb.formats.pairing import LONGEST_MATE
from kmerdb.formats.sequences import Sequences
from kmerdb.kernels.mate_names import STRANGERS, mate_suffixes
from kmerdb.vocabulary import Molecule

_MATE_NUMBER = re.compile(r"/([12])(?:\s|$)|\s([12]):[YN]:")
# The archives give one id to the two mates of a fragment, and to nothing else.
_ARCHIVE_ID = re.compile(r"([SED]RR\d+\.\d+)(?:\.[12])?")
# Besides its mate, a read X.1 matches itself, X.2 and X.3, and their mates.
_MOST_LOOKALIKES = 8


def refusing_stacked_mates(chunks: Iterable[Fragments]) -> Iterator[Fragments]:
    """Each file's first read is compared with all later ones, so memory does not grow."""
    first: Sequences | None = None
    for chunk in chunks:
        reads = chunk.reads
        if first is None or first.source != reads.source:
            first = None if chunk.is_paired[:1].all() else reads.take(slice(1))
        if first is not None and first.molecule is Molecule.DNA:
            _refuse_its_mate(first, reads)
        yield chunk


def _refuse_its_mate(first: Sequences, reads: Sequences) -> None:
    suffixes = mate_suffixes(first.ids.take(np.zeros(len(reads), np.int64)), reads.ids)
    for number in np.flatnonzero(suffixes != STRANGERS)[:_MOST_LOOKALIKES].tolist():
        if _are_mates(first, reads.take(slice(number, number + 1))):
            raise InputError(
                f"{reads.where(number)}: this is the mate of an earlier read, so fragments would "
                "count twice. Give the mates as two files, or side by side in one"
            )


def _are_mates(one: Sequences, other: Sequences) -> bool:
    """Ids alone do not show it: files that are joined may each number their reads from 1."""
    letters = {one.letters.at(0), other.letters.at(0)}
    if max(map(len, letters)) > LONGEST_MATE:
        return False
    if _fragment_of(one) != _fragment_of(other):
        return False
    marks = [_MATE_NUMBER.search(read.headers.at(0)) for read in (one, other)]
    if {mark and (mark[1] or mark[2]) for mark in marks} == {"1", "2"}:
        return True
    return len(letters) == 2 and bool(_ARCHIVE_ID.fullmatch(one.ids.at(0)))


def _fragment_of(read: Sequences) -> str:
    name = without_slash(read.ids.at(0))
    return found[1] if (found := _ARCHIVE_ID.fullmatch(name)) else name
