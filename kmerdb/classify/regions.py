"""The frequency method on long sequences: windows are called, and neighbours that agree join."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Integers
from kmerdb.classify.matches import NONE
from kmerdb.classify.windows import WINDOW_BASES, compete, run_starts, search_windows, windows_of
from kmerdb.kernels.frames import Queries

_LONGEST_GAP = 2 * WINDOW_BASES


class Regions(NamedTuple):
    """The frequency method's rows, like `Matches`. `best` are BEST records."""

    queries: Integers
    best: NDArray[np.void]
    starts: NDArray[Any]
    ends: NDArray[Any]
    mates: NDArray[Any]


def call_regions(
    call: Callable[[Queries], NDArray[np.void]], queries: Queries, threads: int | None
) -> Regions:
    """A row for each region, in order of query and position."""
    windows = windows_of(queries, WINDOW_BASES)
    best = search_windows(call, windows, threads)
    keys = (best["frame"] >= 3, best["cluster"], windows.owners)
    order = np.lexsort(keys)
    order = order[best["cluster"][order] >= 0]
    best, offsets = best[order], windows.offsets[order]
    is_first = run_starts(*(key[order] for key in keys))
    is_first[1:] |= np.diff(offsets) > WINDOW_BASES + _LONGEST_GAP
    firsts = np.flatnonzero(is_first)
    regions, owners = best[firsts], windows.owners[order][firsts]
    for name in ("score", "support"):
        regions[name] = np.add.reduceat(best[name], firsts)
    lows, highs = offsets[firsts] + 1, np.maximum.reduceat(offsets, firsts) + WINDOW_BASES
    merit = np.argsort(-regions["score"], kind="stable")
    kept = merit[
        compete(queries, owners[merit], lows[merit], highs[merit]) == np.arange(len(merit))
    ]
    kept = kept[np.lexsort((lows[kept], owners[kept]))]
    regions, lows, highs = regions[kept], lows[kept], highs[kept]
    starts, ends = np.where(regions["frame"] >= 3, (highs, lows), (lows, highs))
    lengths = (queries.ends - queries.starts)[owners[kept]]
    # A window's frame counts from the window's start; a region's, from the sequence's.
    before = np.where(regions["frame"] >= 3, lengths + 1 - WINDOW_BASES - lows, lows - 1)
    regions["frame"] = regions["frame"] // 3 * 3 + (regions["frame"] + before) % 3
    return Regions(owners[kept], regions, starts, ends, np.full(len(kept), NONE))
