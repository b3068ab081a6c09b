"""Substitution scores and their statistics."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import BORDER, CODES, LETTERS

# Karlin-Altschul parameters of BLOSUM62 with gap costs 11 and 1.
LAMBDA, K = 0.267, 0.041
_SEPARATOR_SCORE = -100


@functools.cache
def blosum62() -> NDArray[np.int8]:
    """The score of residue codes a and b is at a * CODES + b."""
    from Bio.Align import substitution_matrices

    scores = substitution_matrices.load("BLOSUM62").select(LETTERS[:BORDER])
    matrix = np.full((CODES, CODES), _SEPARATOR_SCORE, np.int8)
    matrix[:BORDER, :BORDER] = scores
    return matrix.ravel()


def bit_scores(raw: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray((LAMBDA * raw - math.log(K)) / math.log(2))
