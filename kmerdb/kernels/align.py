"""Local alignment of residue codes: along one diagonal, or with gaps inside a band.

A diagonal is a target position minus a query position. Positions index whole padded arrays.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import CODES, UNKNOWN, Bytes, Integers
from kmerdb.kernels.jit import kernel, step
from kmerdb.kernels.simd import (
    LANES,
    Vector,
    down_1,
    highest,
    load,
    look_up,
    lowest_bit,
    maximum,
    negative_lanes,
    ramp,
    spread,
    spread_last,
    store,
    up_1,
    up_2,
    up_4,
    up_8,
    where_negative,
)

Matrix = NDArray[np.int8]
Cells = NDArray[np.int32]

# BLAST's costs for BLOSUM62: a gap of n residues costs 11 + n.
GAP_OPEN, GAP_EXTEND = 11, 1
FORBIDDEN = -(1 << 28)
NO_PARTNER = -1
_POSITION_MASK = (1 << 20) - 1


class Band(NamedTuple):
    """The cells that an alignment may use. `width` diagonals, a multiple of 16."""

    query_start: int
    query_end: int
    target_start: int
    target_end: int
    first_diagonal: int
    width: int


class Alignment(NamedTuple):
    score: int
    query_start: int
    query_end: int
    target_start: int
    target_end: int
    identities: int
    columns: int


def cells_for(query_length: int, width: int) -> Cells:
    """Scratch for `align_in_band`."""
    return np.empty((query_length + 2) * (width + LANES), np.int32)


@step
def pair_score(matrix: Matrix, query_residue: int, target_residue: int) -> int:
    return np.int64(matrix[np.uint64(query_residue * CODES + target_residue)])


@step
def _are_identical(query_residue: int, target_residue: int) -> bool:
    return (query_residue == target_residue) & (query_residue < UNKNOWN)


@step
def diagonal_score(
    matrix: Matrix, query: Bytes, start: int, end: int, target: Bytes, diagonal: int
) -> int:
    """The best score without gaps. The caller keeps the diagonal inside `target`."""
    best = running = lowest = 0
    for at in range(start, end):
        running += pair_score(matrix, query[np.uint64(at)], target[np.uint64(at + diagonal)])
        lowest = min(lowest, running)
        best = max(best, running - lowest)
    return best


@step
def align_on_diagonal(
    matrix: Matrix, query: Bytes, start: int, end: int, target: Bytes, diagonal: int
) -> Alignment:
    """The alignment that has the `diagonal_score`."""
    # Positions ride in the low bits of the scores, which spares the loop every branch.
    best = running = 0
    lowest = _POSITION_MASK
    for length in range(1, end - start + 1):
        at = np.uint64(start + length - 1)
        running += (
            pair_score(matrix, query[at], target[np.uint64(start + length - 1 + diagonal)]) << 40
        )
        lowest = min(lowest, running + _POSITION_MASK - length)
        ends = ((_POSITION_MASK - length) << 20) + (lowest & _POSITION_MASK)
        best = max(best, running - (lowest & ~_POSITION_MASK) + ends)
    first = start + _POSITION_MASK - (best & _POSITION_MASK)
    last = start + _POSITION_MASK - (best >> 20 & _POSITION_MASK)
    if best >> 40 == 0:
        return Alignment(0, 0, 0, 0, 0, 0, 0)
    identities = 0
    for at in range(first, last):
        identities += _are_identical(query[np.uint64(at)], target[np.uint64(at + diagonal)])
    return Alignment(
        best >> 40, first, last, first + diagonal, last + diagonal, identities, last - first
    )


@step
def best_so_far(values: Vector, carried: Vector) -> Vector:
    """Each lane's maximum over `carried` and all lanes up to its own. Values are not negative."""
    values = maximum(values, up_1(0, values))
    values = maximum(values, up_2(0, values))
    values = maximum(values, up_4(0, values))
    return maximum(maximum(values, up_8(0, values)), carried)


@step
def pair_scores(matrix: Matrix, residue: int, target: Bytes, position: int, band: Band) -> Vector:
    # Loads may start a vector before the target or at its end, which padding allows.
    safe = min(max(position, band.target_start - LANES), band.target_end)
    scores = look_up(matrix, residue * CODES, target, safe)
    positions = ramp(position)
    outside = (positions - band.target_start) | (band.target_end - 1 - positions)
    return where_negative(outside, FORBIDDEN, scores)


@step
def _fill_row(
    matrix: Matrix, residue: int, target: Bytes, position: int, band: Band, cells: Cells, row: int
) -> Vector:
    """Fill the scores at cells[row:], given the row before. Returns each lane's best.

    cells[0:] holds, for each lane, the best score that ends in a gap from the row above.
    """
    above = row - band.width - LANES
    best = carried = spread(0)
    for lane in range(0, band.width, LANES):
        from_above = down_1(load(cells, lane), load(cells, lane + LANES))
        paired = load(cells, above + lane) + pair_scores(
            matrix, residue, target, position + lane, band
        )
        scores = maximum(maximum(paired, 0), from_above)
        best = maximum(best, scores)
        # Adding the slope turns "best gap from the left" into a running maximum.
        slope = ramp(lane) * GAP_EXTEND
        running = best_so_far(scores + slope, carried)
        carried = spread_last(running, 0)
        store(cells, row + lane, maximum(scores, running - slope - GAP_OPEN))
        store(cells, lane, maximum(from_above, scores - GAP_OPEN) - GAP_EXTEND)
    return best


@step
def first_lane_with(cells: Cells, row: int, width: int, score: int) -> int:
    for lane in range(0, width, LANES):
        found = negative_lanes(score - 1 - load(cells, row + lane))
        if found:
            return lane + lowest_bit(found)
    return 0


@step
def gap_before(
    cells: Cells, cell: int, lane: int, rows_above: int, width: int, rows_per_residue: int
) -> tuple[int, int]:
    """How many query and target residues the gap that ends in a cell skips."""
    for length in range(1, width):
        opened = cells[cell] + GAP_OPEN + length * GAP_EXTEND
        if length <= lane and cells[cell - length] == opened:
            return 0, length
        in_band = length * rows_per_residue <= rows_above and lane + length < width
        if in_band and cells[cell - length * (rows_per_residue * (width + LANES) - 1)] == opened:
            return length, 0
    return 1, 0


@step
def _trace_back(
    matrix: Matrix, query: Bytes, target: Bytes, band: Band, cells: Cells, partners: Integers,
    score: int, last: int,
) -> Alignment:  # fmt: skip
    stride = band.width + LANES
    at = last
    lane = first_lane_with(cells, (at - band.query_start + 2) * stride, band.width, score)
    target_end = target_start = at + band.first_diagonal + lane + 1
    identities = columns = 0
    cell = (at - band.query_start + 2) * stride + lane
    while cells[cell] > 0:
        position = at + band.first_diagonal + lane
        if cells[cell] == cells[cell - stride] + pair_score(matrix, query[at], target[position]):
            identities += _are_identical(query[at], target[position])
            partners[at] = target_start = position
            at, columns = at - 1, columns + 1
        else:
            in_query, in_target = gap_before(
                cells, cell, lane, at - band.query_start, band.width, 1
            )
            for skipped in range(in_query):
                partners[at - skipped] = NO_PARTNER
            at, lane = at - in_query, lane + in_query - in_target
            columns += in_query + in_target
        cell = (at - band.query_start + 2) * stride + lane
    return Alignment(score, at + 1, last + 1, target_start, target_end, identities, columns)


@kernel
def align_in_band(
    matrix: Matrix, query: Bytes, target: Bytes, band: Band, cells: Cells, partners: Integers
) -> Alignment:
    """Smith-Waterman with affine gaps; a gap in one sequence never follows one in the other.

    partners[i] becomes the target position of each aligned query position i, or NO_PARTNER.
    """
    first = max(band.query_start, band.target_start - band.first_diagonal - band.width + 1)
    end = min(band.query_end, band.target_end - band.first_diagonal)
    band = Band(first, end, band.target_start, band.target_end, band.first_diagonal, band.width)
    stride = band.width + LANES
    for lane in range(0, 2 * stride, LANES):
        store(cells, lane, spread(0))
    score = last = 0
    for at in range(first, end):
        row = (at - first + 2) * stride
        position = at + band.first_diagonal
        row_best = highest(_fill_row(matrix, query[at], target, position, band, cells, row))
        last = at if row_best > score else last
        score = max(score, row_best)
    if score == 0:
        return Alignment(0, 0, 0, 0, 0, 0, 0)
    return _trace_back(matrix, query, target, band, cells, partners, score, last)
