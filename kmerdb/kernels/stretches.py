"""Find the stop-free stretches of a query's frames, and judge how coding each looks."""

import numpy as np
from numpy.typing import NDArray

from kmerdb.kernels.frames import FRAMES, Frames, next_stop
from kmerdb.kernels.jit import step
from kmerdb.kernels.simd import LANES, load_bytes, ramp, spread, total, where_negative

# `coding` is log odds in tenths. `turns` counts how often the stretch has offered seeds.
STRETCH = np.dtype([(name, np.int32) for name in ("coding", "frame", "start", "end", "turns")])
SHORTEST_STRETCH = 12
# Most reads lie inside a gene, so a stretch that meets a stop is less likely to be one.
_ODDS_OF_GENE_END = -28


@step
def _sum(values: NDArray[np.int8], start: int, end: int) -> int:
    sums = spread(0)
    for at in range(start, end, LANES):
        sums = sums + where_negative(ramp(at - end), load_bytes(values, at), 0)
    return total(sums)


@step
def find_stretches(frames: Frames, first_frame: int, stretches: NDArray[np.void]) -> int:
    """Fill `stretches`, leaving out those too short to hold much of their frame."""
    count = 0
    for frame in range(first_frame, first_frame + FRAMES):
        start, frame_end = frames.starts[frame], frames.ends[frame]
        shortest = max(SHORTEST_STRETCH, min((frame_end - start) * 2 // 5, 30))
        while start + shortest <= frame_end:
            end = next_stop(frames.residues, start)
            if end - start >= shortest:
                gene_ends = (start > frames.starts[frame]) + (end < frame_end)
                stretch = stretches[count]
                stretch["coding"] = _sum(frames.odds, start, end) + _ODDS_OF_GENE_END * gene_ends
                stretch["frame"], stretch["start"], stretch["end"] = frame, start, end
                stretch["turns"] = 0
                count += 1
            start = end + 1
    return count
