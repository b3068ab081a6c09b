"""Reads as fragments: each with its mate, from a second file or from the next record."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Integers
from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, label
from kmerdb.formats.pairing import LONGEST_MATE, Pairing
from kmerdb.formats.sequences import Sequences, read_sequences
from kmerdb.kernels.mate_names import STRANGERS, mate_suffixes
from kmerdb.vocabulary import Molecule

Chunks = Iterator[Sequences]

_RECORDS_TO_JUDGE = 200
# Fewer ids such as gene_1, gene_2 could stand side by side by chance.
_LEAST_UNCERTAIN_PAIRS = 4
_FIRST_FILE_MARK = re.compile(r"(?<![^/._-])(R|read|mate)?1(?=[._-])")


class Fragments(NamedTuple):
    """mates[i] belongs to reads[i], and their ids differ in the last suffixes[i] bytes.

    An orphan among pairs has an empty mate, and STRANGERS for its suffix.
    """

    reads: Sequences
    mates: Sequences | None = None
    suffixes: Integers | None = None

    @property
    def is_paired(self) -> NDArray[np.bool_]:
        if self.suffixes is None:
            return np.zeros(len(self.reads), np.bool_)
        return np.asarray(self.suffixes != STRANGERS)

    @property
    def named(self) -> Sequences:
        """The reads, with what the mates' ids share for ids."""
        if self.suffixes is None:
            return self.reads
        ids = self.reads.ids
        return replace(self.reads, ids=ids._replace(ends=ids.ends - np.maximum(self.suffixes, 0)))

    def split(self, size: int) -> Iterator["Fragments"]:
        for start in range(0, len(self.reads), size):
            part = slice(start, start + size)
            if self.mates is None or self.suffixes is None:
                yield Fragments(self.reads.take(part))
            else:
                yield Fragments(self.reads.take(part), self.mates.take(part), self.suffixes[part])


def read_fragments(
    path: PathLike,
    mates: PathLike | None = None,
    pairing: Pairing = Pairing.AUTO,
    molecule: Molecule | None = None,
) -> Iterator[Fragments]:
    """The fragments of one file, or of two that hold the mates in the same order."""
    chunks = read_sequences(path, molecule)
    if mates is None:
        return _of_one_file(chunks, pairing)
    return _side_by_side(chunks, read_sequences(mates, molecule), (label(path), label(mates)))


def read_files(
    paths: Sequence[PathLike], pairing: Pairing = Pairing.AUTO, molecule: Molecule | None = None
) -> Iterator[Fragments]:
    """Files named like x_R1.fq and x_R2.fq are read as a pair, if their reads' ids agree."""
    waiting = [os.fspath(path) for path in paths]
    while waiting:
        path = waiting.pop(0)
        partner = next((other for other in waiting if _are_named_as_mates(path, other)), None)
        if partner is None or pairing is not Pairing.AUTO:
            yield from read_fragments(path, None, pairing, molecule)
            continue
        waiting.remove(partner)
        names = min(path, partner), max(path, partner)
        (head, reads), (mate_head, mates) = (_peek(read_sequences(n, molecule)) for n in names)
        if head and mate_head and _could_be_mates(head) and _share_fragments(head, mate_head):
            yield from _side_by_side(reads, mates, names)
        else:
            for chunks in (reads, mates) if path == names[0] else (mates, reads):
                yield from _of_one_file(chunks, pairing)


def _are_named_as_mates(path: str, other: str) -> bool:
    first, second = sorted((path, other))
    marks = _FIRST_FILE_MARK.finditer(first, len(os.path.dirname(first)))
    return any(second == f"{first[: mark.end() - 1]}2{first[mark.end() :]}" for mark in marks)


def _peek(chunks: Chunks) -> tuple[Sequences | None, Chunks]:
    """The first few records, and all."""
    first = next(chunks, None)
    if first is None:
        return None, chunks
    return first.take(slice(_RECORDS_TO_JUDGE)), itertools.chain([first], chunks)


def _could_be_mates(head: Sequences) -> bool:
    return head.molecule is Molecule.DNA and bool(np.median(head.letters.lengths) <= LONGEST_MATE)


def _share_fragments(reads: Sequences, mates: Sequences) -> bool:
    """True also if they are out of step, which is then reported."""
    both = slice(min(len(reads), len(mates)))
    in_step = mate_suffixes(reads.ids.take(both), mates.ids.take(both)) != STRANGERS
    stems = [set(map(without_slash, some.ids.tolist())) for some in (reads, mates)]
    return bool(in_step.mean() > 0.5 or stems[0] & stems[1])


def _side_by_side(reads: Chunks, mates: Chunks, names: tuple[str, str]) -> Iterator[Fragments]:
    left, right = next(reads, None), next(mates, None)
    while left and right:
        size = min(len(left), len(right))
        yield _in_step(left.take(slice(size)), right.take(slice(size)))
        left = left.take(slice(size, None)) or next(reads, None)
        right = right.take(slice(size, None)) or next(mates, None)
    if surplus := left or right:
        raise InputError(
            f"{surplus.where(0)}: it has no mate, as {names[bool(left)]} ends before it"
        )


def _in_step(reads: Sequences, mates: Sequences) -> Fragments:
    suffixes = mate_suffixes(reads.ids, mates.ids)
    if len(wrong := np.flatnonzero(suffixes == STRANGERS)):
        raise InputError(
            f"{reads.where(wrong[0])}: the mates are out of step; "
            f"beside it is {mates.where(wrong[0])}"
        )
    for records in (reads, mates):
        _check_mates(records, np.arange(len(records)))
    return Fragments(reads, mates, suffixes)


def _check_mates(records: Sequences, mates: Integers) -> None:
    if len(mates) and records.molecule is not Molecule.DNA:
        raise InputError(
            f"{records.where(mates[0])}: a mate must be DNA, but this reads as protein"
        )
    if len(long := mates[records.letters.lengths[mates] > LONGEST_MATE]):
        raise InputError(f"{records.where(long[0])}: a mate has at most {LONGEST_MATE:,} bases")


def _of_one_file(chunks: Chunks, pairing: Pairing) -> Iterator[Fragments]:
    head, chunks = _peek(chunks)
    is_required = pairing is Pairing.INTERLEAVED
    if head and (is_required or (pairing is Pairing.AUTO and head.molecule is Molecule.DNA)):
        suffixes = mate_suffixes(head.ids.take(slice(-1)), head.ids.take(slice(1, None)))
        # Where mates have equal ids, as the archives' do, X.1 and X.2 are two fragments.
        has_equal_ids = int((suffixes == 0).sum()) >= max(int((suffixes > 0).sum()), 1)
        if has_equal_ids:
            suffixes[suffixes > 0] = STRANGERS
        any_mark = is_required or _looks_interleaved(head, suffixes)
        yield from _Interleaved(is_required, any_mark, has_equal_ids).read(chunks)
    else:
        yield from map(Fragments, chunks)


def _looks_interleaved(head: Sequences, suffixes: Integers) -> bool:
    """Whether ids without /1 and /2 come in twos: equal, or with some other mark."""
    firsts = np.flatnonzero(suffixes != STRANGERS)
    if not len(firsts) or (np.diff(firsts) == 1).any() or not _could_be_mates(head):
        return False
    # A FASTA file may repeat an id by accident, unless Illumina's comment says that it is a mate.
    is_read = head.is_fastq or " 2:N:" in head.headers.at(firsts[0] + 1)
    least = 1 if is_read and not suffixes[firsts].any() else _LEAST_UNCERTAIN_PAIRS
    return len(firsts) >= max(least, len(head) // 4)


class _Interleaved(NamedTuple):
    """Neighbours whose ids end in /1 and /2 are always mates; others only with `any_mark`.

    If the file `has_equal_ids`, those others must be equal.
    """

    is_required: bool
    any_mark: bool
    has_equal_ids: bool

    def read(self, chunks: Iterable[Sequences]) -> Iterator[Fragments]:
        is_taken = False
        for chunk, following in itertools.pairwise(itertools.chain(chunks, [None])):
            assert chunk is not None
            chunk, is_taken = chunk.take(slice(int(is_taken), None)), False
            suffixes = self._suffixes(chunk.take(slice(-1)), chunk.take(slice(1, None)))
            # In a run of equal ids, the second is a mate and cannot also have one.
            places = np.arange(len(suffixes))
            run_starts = np.maximum.accumulate((places + 1) * (suffixes == STRANGERS))
            suffixes[(places - run_starts) % 2 == 1] = STRANGERS
            if following and len(chunk) and (suffixes[-1:] == STRANGERS).all():
                last, mate = chunk.take(slice(len(chunk) - 1, None)), following.take(slice(1))
                is_taken = self._suffixes(last, mate)[0] != STRANGERS
            if records := chunk.take(slice(len(chunk) - is_taken)):
                yield self._fragments(records, np.append(suffixes, STRANGERS)[: len(records)])
            if is_taken:
                yield _in_step(last, mate)

    def _suffixes(self, reads: Sequences, mates: Sequences) -> Integers:
        suffixes = mate_suffixes(reads.ids, mates.ids)
        if not self.any_mark:
            suffixes[(suffixes != 2) | ~_has_slash(reads)] = STRANGERS
        elif self.has_equal_ids:
            is_slashed = (suffixes == 2) & _has_slash(reads)
            suffixes[(suffixes != 0) & ~is_slashed] = STRANGERS
        if not self.is_required:
            longer = np.maximum(reads.letters.lengths, mates.letters.lengths)
            suffixes[longer > LONGEST_MATE] = STRANGERS
        return suffixes

    def _fragments(self, records: Sequences, suffixes: Integers) -> Fragments:
        has_mate = suffixes != STRANGERS
        is_mate = np.roll(has_mate, 1)
        orphans = np.flatnonzero(~has_mate & ~is_mate)
        if self.is_required and len(orphans):
            raise InputError(f"{records.where(orphans[0])}: the next record is not its mate")
        if has_mate.any() or not records.first:
            self._refuse_parted_mates(records, orphans)
        if not has_mate.any():
            return Fragments(records)
        _check_mates(records, np.flatnonzero(has_mate | is_mate))
        firsts = np.flatnonzero(~is_mate)
        mates = records.take(firsts + has_mate[firsts])
        ends = np.where(has_mate[firsts], mates.letters.ends, mates.letters.starts)
        mates = replace(mates, letters=mates.letters._replace(ends=ends))
        return Fragments(records.take(firsts), mates, suffixes[firsts])

    def _refuse_parted_mates(self, records: Sequences, orphans: Integers) -> None:
        is_slashed = _has_slash(records)
        orphans = orphans[is_slashed[orphans] | self.any_mark]
        met: dict[str, tuple[int, str]] = {}
        for number, name in zip(orphans.tolist(), records.ids.take(orphans).tolist(), strict=True):
            stem = name[:-2] if is_slashed[number] else name
            earlier, its_name = met.setdefault(stem, (number, name))
            if earlier != number and (its_name != name or not is_slashed[number]):
                raise InputError(
                    f"{records.where(earlier)}: the mates are out of step; its mate is record "
                    f"{records.first + number + 1}. To count them apart, pass --pairing none"
                )


def without_slash(name: str) -> str:
    """An id without its final /1 or /2."""
    return re.sub("/[12]$", "", name)


def _has_slash(records: Sequences) -> NDArray[np.bool_]:
    ids = records.ids
    return np.asarray((ids.lengths > 2) & (ids.data[np.maximum(ids.ends - 2, 0)] == ord("/")))
