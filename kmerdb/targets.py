"""All of a model's proteins in one array of residue codes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import BORDER, PADDING, RESIDUE_OF_BYTE, Bytes, Integers

# One int32 for each 2**8 residues finds a position's protein in a step or two.
PAGE_BITS = 8


class Targets(NamedTuple):
    """Protein p is residues[starts[p]:starts[p + 1] - 1] and belongs to clusters[p].

    The proteins of a cluster lie side by side.
    """

    residues: Bytes
    starts: Integers
    clusters: NDArray[np.int32]
    protein_of_page: NDArray[np.int32]

    @property
    def residue_count(self) -> int:
        return int(self.starts[-1] - self.starts[0]) - len(self.clusters)


def targets_of_text(chunks: Iterable[bytes], clusters: NDArray[np.int32]) -> Targets:
    """From sequences in capitals, each followed by |."""
    coded, ends, size = [], [np.array([PADDING - 1])], PADDING
    for chunk in chunks:
        coded.append(np.frombuffer(chunk.translate(RESIDUE_OF_BYTE.data), np.uint8))
        ends.append(np.flatnonzero(coded[-1] == BORDER) + size)
        size += len(chunk)
    residues = np.empty(size + PADDING, np.uint8)
    residues[:PADDING] = residues[size:] = BORDER
    # Each chunk is freed as it is copied, so the sequences are never held twice.
    while coded:
        last = coded.pop()
        residues[size - len(last) : size] = last
        size -= len(last)
    starts = np.concatenate(ends) + 1
    first_pages = (starts[1:] + (1 << PAGE_BITS) - 1) >> PAGE_BITS
    protein_of_page = np.repeat(
        np.arange(len(first_pages), dtype=np.int32), np.diff(first_pages, prepend=0)
    )
    return Targets(residues, starts, clusters, protein_of_page)
