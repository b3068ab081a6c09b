"""A batch of sequences as kernels take it."""

import numpy as np

from kmerdb.alphabet import MAX_PROTEIN_LENGTH, Integers
from kmerdb.errors import InputError
from kmerdb.formats.sequences import Sequences
from kmerdb.genetic_code import codon_table
from kmerdb.kernels.frames import Queries, frames_for, read_all_frames
from kmerdb.kernels.kmers import KeyRule, keys_between
from kmerdb.vocabulary import BACTERIAL_CODE, Molecule


def queries_of(batch: Sequences, genetic_code: int = BACTERIAL_CODE) -> Queries:
    is_dna = batch.molecule is Molecule.DNA
    limit = MAX_PROTEIN_LENGTH * (3 if is_dna else 1)
    if len(too_long := np.flatnonzero(batch.letters.lengths > limit)):
        raise InputError(f"{batch.where(too_long[0])}: longer than {limit:,} letters")
    data, starts, ends = batch.letters
    starts, ends = np.ascontiguousarray(starts), np.ascontiguousarray(ends)
    return Queries(data, starts, ends, is_dna, codon_table(genetic_code))


def letter_count(queries: Queries) -> int:
    return int((queries.ends - queries.starts).sum())


def keys_of(queries: Queries, rule: KeyRule) -> Integers:
    """The distinct keys in all frames of the queries."""
    frames = frames_for(letter_count(queries), len(queries.starts))
    read_all_frames(queries, frames)
    keys = keys_between(rule, frames.residues, 0, int(frames.ends.max(initial=0)))
    return np.unique(keys[keys >= 0]).astype(np.int64)
