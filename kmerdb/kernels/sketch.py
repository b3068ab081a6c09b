"""Sketches: a sample of each protein's seeds. Relatives sample the same seeds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import MAX_PROTEIN_LENGTH, Integers
from kmerdb.kernels.jit import kernel, step
from kmerdb.kernels.kmers import KeyRule, Keys, keys_at, scramble
from kmerdb.kernels.simd import LANES, store
from kmerdb.targets import Targets

DRAW_BITS = 16
# A posting is a protein, then the part of the key that its bucket leaves open, then an offset.
OFFSET_BITS, REST_BITS = MAX_PROTEIN_LENGTH.bit_length(), 17
_OFFSET_MASK = (1 << OFFSET_BITS) - 1


class Sampling(NamedTuple):
    """A seed is kept if its draw, of `DRAW_BITS`, is below `share`.

    Short proteins keep more: about `least` seeds.
    """

    rule: KeyRule
    share: int
    least: int
    buckets: int


class Sketch(NamedTuple):
    """Scratch with an element for each residue and 16 more. Only the start is the sample."""

    buckets: Keys
    postings: Integers


class SketchIndex(NamedTuple):
    """Bucket b has postings[bounds[b]:bounds[b + 1]], in order of protein."""

    bounds: NDArray[np.uint32]
    postings: Integers


@step
def protein_of(posting: int) -> int:
    return posting >> (OFFSET_BITS + REST_BITS)


@step
def offset_of(posting: int) -> int:
    return posting & _OFFSET_MASK


@step
def have_one_key(posting: int, other: int) -> bool:
    """For postings of one bucket."""
    return (posting ^ other) >> OFFSET_BITS & ((1 << REST_BITS) - 1) == 0


@kernel
def sketch_proteins(
    sampling: Sampling, proteins: Targets, first: int, end: int, sketch: Sketch
) -> int:
    """Sample the representatives among the proteins from `first` to `end`. Returns the count."""
    keys, postings, count = sketch.buckets, sketch.postings, 0
    for protein in range(first, end):
        if protein > first and proteins.clusters[protein] == proteins.clusters[protein - 1]:
            continue
        start = proteins.starts[protein]
        length = proteins.starts[protein + 1] - 1 - start
        below, base = max(sampling.share, (sampling.least << DRAW_BITS) // max(length, 1)), count
        for offset in range(0, length, LANES):
            store(keys, base + offset, keys_at(sampling.rule, proteins.residues, start + offset))
        # A seed that skips a border would reach into the next protein.
        for offset in range(length - sampling.rule.offsets[-1]):
            key = keys[np.uint64(base + offset)]
            keys[np.uint64(count)], postings[np.uint64(count)] = key, offset
            count += (key >= 0) & (scramble(key, DRAW_BITS) < below)
        for at in range(base, count):
            rest, keys[at] = divmod(np.uint32(keys[at]), np.uint32(sampling.buckets))
            postings[at] |= (protein << REST_BITS | np.int64(rest)) << OFFSET_BITS
    return count
