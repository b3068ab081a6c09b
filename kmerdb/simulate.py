"""Seeded, made-up reads: from proteins, with mutations, or as decoys."""

import numpy as np
from numpy.random import Generator

from kmerdb.alphabet import LETTERS, STOP, UNKNOWN, Bytes, Integers
from kmerdb.formats.sequences import Sequences
from kmerdb.genetic_code import BASES, TRIPLETS, codon_usage, residue_of_triplet
from kmerdb.texts import Texts
from kmerdb.vocabulary import Molecule

_BASE_LETTERS = np.frombuffer(BASES.encode(), np.uint8)
_RESIDUE_LETTERS = np.frombuffer(LETTERS.encode(), np.uint8)
_GC_CONTENTS = (0.35, 0.45, 0.55, 0.65)
_DRAWS = 64


def _triplet_draws(code: int, gc: float) -> Integers:
    """For each residue code, triplets in the proportions in which genes use them."""
    residues, usage = residue_of_triplet(code), codon_usage(code, gc)
    draws = np.empty((len(LETTERS), _DRAWS), np.int64)
    for residue in range(len(LETTERS)):
        coded = residues == residue if residue in residues else residues < UNKNOWN
        if residue > STOP and STOP in residues:
            coded = residues == STOP
        shares = np.cumsum(usage * coded) / (usage @ coded)
        draws[residue] = np.searchsorted(shares, (np.arange(_DRAWS) + 0.5) / _DRAWS)
    return draws


def back_translate(rng: Generator, residues: Bytes, code: int = 11) -> Bytes:
    """Bases 0 to 3 for rows of residue codes. Each row has the codons of some GC content."""
    draws = np.array([_triplet_draws(code, gc) for gc in _GC_CONTENTS])
    genome = rng.integers(len(draws), size=(len(residues), 1))
    triplets = draws[genome, residues, rng.integers(_DRAWS, size=residues.shape)]
    return np.asarray(TRIPLETS.astype(np.uint8)[triplets].reshape(len(residues), -1))


def windows(residues: Bytes, starts: Integers, length: int) -> Bytes:
    """Rows of residue codes; a window that passes the end goes on from the start."""
    return residues[(starts[:, None] + np.arange(length)) % len(residues)]


def reads_from(
    rng: Generator, residues: Bytes, starts: Integers, length: int, error_rate: float = 0
) -> Bytes:
    """Rows of bases that encode the residues from each start on, in any frame and strand."""
    bases = back_translate(rng, windows(residues, starts, length // 3 + 2))
    bases = np.take_along_axis(bases, rng.integers(3, size=(len(starts), 1)) + np.arange(length), 1)
    if error_rate:
        errors = rng.random(bases.shape) < error_rate
        bases[errors] = (bases[errors] + rng.integers(1, 4, errors.sum())) % 4
    other_strand = rng.random(len(bases)) < 0.5
    bases[other_strand] = 3 - bases[other_strand, ::-1]
    return bases


def decoys(
    rng: Generator, residues: Bytes, count: int, length: int, molecule: Molecule
) -> Sequences:
    """Pieces of proteins, or reads of them, written backwards: real composition, no homology."""
    starts = rng.integers(len(residues), size=count)
    if molecule is Molecule.DNA:
        return as_sequences(reads_from(rng, residues, starts, length)[:, ::-1], molecule)
    return as_sequences(np.minimum(windows(residues, starts, length), UNKNOWN)[:, ::-1], molecule)


def as_sequences(rows: Bytes, molecule: Molecule) -> Sequences:
    """Rows of bases or residue codes as a batch, with their numbers for ids."""
    alphabet = _BASE_LETTERS if molecule is Molecule.DNA else _RESIDUE_LETTERS
    starts = np.arange(len(rows)) * rows.shape[1]
    letters = Texts(alphabet[rows].ravel(), starts, starts + rows.shape[1])
    ids = Texts.of(map(str, range(len(rows))))
    return Sequences(ids, ids, letters, ids._replace(ends=ids.starts), molecule, "simulation")
