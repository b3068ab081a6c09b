"""Keep the best of the spans that compete for the same bases."""

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Integers
from kmerdb.kernels.jit import kernel

_FREE = -1


@kernel
def _claim(starts: Integers, ends: Integers, owners: NDArray[np.int32], winners: Integers) -> None:
    for span in range(len(starts)):
        places = owners[starts[span] : ends[span]]
        taken = 0
        for at in range(len(places)):
            taken += places[np.uint64(at)] != _FREE
        if 2 * taken > len(places):
            # With over half of it taken, its second half has an owner.
            at = len(places) // 2
            while places[at] == _FREE:
                at += 1
            winners[span] = places[at]
        else:
            winners[span] = span
            for at in range(len(places)):
                owner = places[np.uint64(at)]
                places[np.uint64(at)] = span if owner == _FREE else owner


def winners_of(starts: Integers, ends: Integers) -> Integers:
    """For spans in order of merit: the span itself, or one of the winners that hide most of it."""
    winners = np.empty(len(starts), np.int64)
    _claim(starts, ends, np.full(ends.max(initial=0), _FREE, np.int32), winners)
    return winners
