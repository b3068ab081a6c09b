"""NCBI genetic codes as look-up tables, with the odds that a codon is read in its true frame."""

import functools
import itertools
from typing import Any

import numpy as np
from Bio.Data import CodonTable
from numpy.typing import NDArray

from kmerdb.alphabet import RESIDUE_OF_BYTE, STOP, UNKNOWN, USUAL_FREQUENCIES, Bytes
from kmerdb.errors import InputError

BASES = "ACGT"
# A codon's number is three bases of three bits: 0 to 3 for ACGT, 4 for anything else.
CODONS = 512
BASE_OF_BYTE = np.full(256, len(BASES), np.uint8)
BASE_OF_BYTE[list(b"ACGTU")] = 0, 1, 2, 3, 3
IS_GC = np.isin(np.arange(256), list(b"GC")).astype(np.uint8)
GC_BINS = 16
TRIPLETS = np.array(list(itertools.product(range(4), repeat=3)))
_STRONG_BASES = np.isin(TRIPLETS, (1, 2)).sum(axis=1)
# How far a genome's GC content shifts its choice of amino acids, beyond its choice of codons.
_AMINO_ACID_DRIFT = 0.35


@functools.cache
def residue_of_triplet(code: int) -> Bytes:
    if code not in CodonTable.unambiguous_dna_by_id:
        known = ", ".join(map(str, sorted(CodonTable.unambiguous_dna_by_id)))
        raise InputError(f"there is no NCBI genetic code {code}; choose from {known}")
    letter_of = CodonTable.unambiguous_dna_by_id[code].forward_table
    letters = (letter_of.get("".join(BASES[b] for b in triplet), "*") for triplet in TRIPLETS)
    return RESIDUE_OF_BYTE[[ord(letter) for letter in letters]]


def codon_usage(code: int, gc: float) -> NDArray[np.float64]:
    """How often genes of a given GC content use each triplet, by a simple model."""
    residues = residue_of_triplet(code)
    synonymous = residues[:, None] == residues
    weights = np.exp(np.linspace(-3, 3, 121)[:, None] * _STRONG_BASES)
    totals = weights @ synonymous
    usage = np.append(USUAL_FREQUENCIES, (0, 1e-9))[residues] * weights / totals
    usage *= (totals / synonymous.sum(axis=0)) ** _AMINO_ACID_DRIFT
    usage /= usage.sum(axis=1, keepdims=True)
    return np.asarray(usage[np.argmin(abs(usage @ _STRONG_BASES / 3 - gc))])


def _coding_odds(code: int, gc: float) -> NDArray[Any]:
    by_chance = (gc / 2) ** _STRONG_BASES * ((1 - gc) / 2) ** (3 - _STRONG_BASES)
    return np.asarray(np.round(10 * np.log(codon_usage(code, gc) / by_chance)).clip(-127, 127))


@functools.cache
def codon_table(code: int) -> NDArray[np.int16]:
    """For each bin of GC content: every codon, then every codon's reverse complement.

    An entry's low byte is the residue. Its high byte is the log odds, in tenths, of meeting
    the codon in a gene's frame against meeting it in random DNA.
    """
    table = np.full((GC_BINS, 2 * CODONS), UNKNOWN, np.int16)
    digits = np.array([64, 8, 1])
    for number, row in enumerate(table):
        odds = _coding_odds(code, min(max((number + 0.5) / GC_BINS, 0.25), 0.75))
        residues = residue_of_triplet(code)
        entries = residues + 256 * np.where(residues == STOP, 0, odds)
        row[TRIPLETS @ digits] = row[CODONS + (3 - TRIPLETS[:, ::-1]) @ digits] = entries
    return table
