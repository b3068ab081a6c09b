"""Seeds: spaced k-mers whose postings are residue positions.

A posting also holds the seed's flank, one bit for each of 16 residues around it, set where
that residue is hydrophobic. Homologues keep this pattern, so comparing flanks rejects most
chance matches without a visit to the sequences.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import CODES, RESIDUE_OF_BYTE, SEED_CLASSES, Bytes, Integers, Pattern
from kmerdb.kernels.jit import kernel, step
from kmerdb.kernels.kmers import KeyRule, Keys, field, key_rule, keys_at
from kmerdb.kernels.simd import (
    LANES,
    Vector,
    look_up,
    negative_lanes,
    ramp,
    shift_right,
    spread,
    store,
)

CLASSES = len(SEED_CLASSES)
# Seeds that differ only in their last three classes share a row.
KEYS_PER_ROW = CLASSES**3
ENTRY_BYTES, FLANK_BITS, FLANK_BYTES, POSITION_BYTES = 4, 16, 2, 4
POSTING_BYTES = FLANK_BYTES + POSITION_BYTES
# Scans read past the end of a list, so the blobs end with this much slack.
SLACK = 256
DIRECTORY_BYTES = ENTRY_BYTES * (KEYS_PER_ROW + 1)
# Flanks lie within this many residues before a seed's start, and twice as many after it.
_REACH = 8


def _marks(letters: str) -> NDArray[np.int8]:
    marks = np.zeros(CODES, np.int8)
    marks[RESIDUE_OF_BYTE[list(letters.encode())]] = -1
    return marks


_HYDROPHOBIC = _marks("CFILMVWY")
# Alanine replaces both kinds of residue, so a query's alanines are not compared.
_TELLING = _marks("CDEFGHIKLMNPQRSTVWY")


class SeedIndex(NamedTuple):
    """Row r's blob starts at blobs[rows[r, 0]] and has rows[r, 1] postings."""

    blobs: Bytes
    rows: Integers


class SeedRules(NamedTuple):
    """`flank_runs` has the offset and length of each run of neighbouring flank positions."""

    key: KeyRule
    flank_runs: Integers


class Described(NamedTuple):
    """At each position: the seed's key, and its flank in the low half of `flanks`.

    The high half marks the flank's bits that are worth comparing.
    """

    keys: Keys
    flanks: Keys


def flank_offsets(pattern: Pattern) -> Integers:
    """The positions nearest to the seed's middle that the seed itself skips, in order."""
    skipped = np.setdiff1d(np.arange(-_REACH, 3 * _REACH), pattern.offsets)
    nearest = np.argsort(abs(2 * skipped - len(pattern.shape) + 1), kind="stable")
    return np.sort(skipped[nearest[:FLANK_BITS]])


def seed_rules(pattern: Pattern) -> SeedRules:
    offsets = flank_offsets(pattern)
    runs = np.split(offsets, np.flatnonzero(np.diff(offsets) > 1) + 1)
    return SeedRules(key_rule(pattern), np.array([(run[0], len(run)) for run in runs], np.int64))


@step
def _flanks_at(runs: Integers, marks: NDArray[np.int8], residues: Bytes, position: int) -> Vector:
    marked = 0
    for at in range(0, 3 * LANES, LANES):
        marked |= negative_lanes(look_up(marks, 0, residues, position - _REACH + at)) << at
    flanks = spread(0)
    for run in range(len(runs) - 1, -1, -1):
        bits = shift_right(marked >> (runs[run, 0] + _REACH), ramp(0))
        flanks = flanks * (1 << runs[run, 1]) | (bits & ((1 << runs[run, 1]) - 1))
    return flanks


@kernel
def describe_seeds(rules: SeedRules, residues: Bytes, start: int, end: int, out: Described) -> None:
    """`out` is indexed like `residues`, and needs 16 elements of slack."""
    for position in range(start, end, LANES):
        store(out.keys, position, keys_at(rules.key, residues, position))
        hydrophobic = _flanks_at(rules.flank_runs, _HYDROPHOBIC, residues, position)
        telling = _flanks_at(rules.flank_runs, _TELLING, residues, position)
        store(out.flanks, position, hydrophobic | telling * (1 << FLANK_BITS))


@step
def row_of(index: SeedIndex, key: int) -> tuple[int, int]:
    """Where a key's row starts, and how many postings it has."""
    row = np.uint32(key) // np.uint32(KEYS_PER_ROW)
    return index.rows[row, 0], index.rows[row, 1]


@step
def group_of(key: int) -> int:
    """Where the directory lists the seeds that differ from this one only in the last class."""
    entry = np.uint32(key) % np.uint32(KEYS_PER_ROW)
    return ENTRY_BYTES * np.int64(entry - entry % np.uint32(CLASSES))


@step
def list_bounds(index: SeedIndex, group: int, key: int, widen_up_to: int) -> tuple[int, int]:
    """The range of a seed's postings within their row.

    Where that adds up to a short list, the seed's whole group is taken: its lists lie side by
    side. So rare seeds match more loosely than common ones.
    """
    group_end = field(index.blobs, group + ENTRY_BYTES * CLASSES, 0, 32)
    is_narrow = group_end - field(index.blobs, group, 0, 32) > widen_up_to
    first = group + is_narrow * ENTRY_BYTES * np.int64(np.uint32(key) % np.uint32(CLASSES))
    last = first + ENTRY_BYTES * (CLASSES - is_narrow * (CLASSES - 1))
    return field(index.blobs, first, 0, 32), field(index.blobs, last, 0, 32)
