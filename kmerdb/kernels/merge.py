"""Carry stored postings over to a changed model, and merge new ones in among them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Bytes, Integers
from kmerdb.errors import DamageError
from kmerdb.kernels.jit import kernel, never_inline, step
from kmerdb.kernels.kmers import WORD, Keys, field
from kmerdb.kernels.seeds import FLANK_BITS, KEYS_PER_ROW
from kmerdb.kernels.simd import store_word

GONE = -1
STRETCH_PAGE_BITS = 10
_NONE_LEFT = 1 << 62


class Fresh(NamedTuple):
    """New postings, in order of key and then of target."""

    keys: Keys
    values: Integers


class Lists(NamedTuple):
    """Key i's postings are the next sizes[i] bytes of `packed`, which ends with a spare word."""

    keys: Integers
    sizes: Integers
    packed: Bytes
    width: int
    bits: int


class Moves(NamedTuple):
    """The old positions up to ends[i] moved by shifts[i]; a shift below all positions drops them.

    `of_page` has the first such stretch for each page of positions.
    """

    ends: Integers
    shifts: Integers
    of_page: NDArray[np.int32]


class SeedRow(NamedTuple):
    directory: NDArray[np.uint32]
    flanks: NDArray[np.uint16]
    positions: NDArray[np.uint32]


@step
def _new_number(old: Lists, at: int, new_numbers: NDArray[np.int32]) -> int:
    cluster = field(old.packed, at, 0, old.bits)
    if cluster >= len(new_numbers):
        raise DamageError("a k-mer's posting has no cluster")
    return new_numbers[np.uint64(cluster)]


@step
def _value(old: Lists, at: int) -> int:
    return field(old.packed, at, old.bits, 8 * old.width - old.bits)


@kernel
def highest_kept_value(old: Lists, new_numbers: NDArray[np.int32]) -> int:
    highest = 0
    for at in range(0, len(old.packed) - WORD, old.width):
        if _value(old, at) > highest and _new_number(old, at, new_numbers) != GONE:
            highest = _value(old, at)
    return highest


@step
def _carry_over(
    old: Lists, start: int, end: int, new_numbers: NDArray[np.int32], before: int, out: Lists,
    size: int,
) -> tuple[int, int]:  # fmt: skip
    """Copy postings up to the first whose new number exceeds `before`. Returns both cursors."""
    while start < end:
        cluster = _new_number(old, start, new_numbers)
        if cluster > before:
            break
        # A branch, since a store whose address waits for a load holds up all later loads.
        if cluster != GONE:
            store_word(out.packed, size, _value(old, start) << out.bits | cluster)
            size += out.width
        start += old.width
    return start, size


@kernel
def merge_lists(old: Lists, new_numbers: NDArray[np.int32], fresh: Fresh, out: Lists) -> int:
    """Returns the number of keys. Fresh values are whole postings."""
    row = taken = start = size = count = 0
    while row < len(old.keys) or taken < len(fresh.keys):
        key = old.keys[row] if row < len(old.keys) else _NONE_LEFT
        key = min(key, fresh.keys[taken]) if taken < len(fresh.keys) else key
        end, first = start, size
        if row < len(old.keys) and old.keys[row] == key:
            row, end = row + 1, start + old.sizes[row]
        while taken < len(fresh.keys) and fresh.keys[taken] == key:
            cluster = fresh.values[taken] & ((1 << out.bits) - 1)
            start, size = _carry_over(old, start, end, new_numbers, cluster, out, size)
            store_word(out.packed, size, fresh.values[taken])
            size, taken = size + out.width, taken + 1
        start, size = _carry_over(old, start, end, new_numbers, _NONE_LEFT, out, size)
        out.keys[count], out.sizes[count] = key, size - first
        count += size > first
    return count


@step
def _move(moves: Moves, positions: NDArray[np.uint32], moved: Integers) -> None:
    never_inline()
    ends, shifts, of_page = moves
    for at in range(len(positions)):
        position = np.int64(positions[at])
        if position >= ends[-1]:
            raise DamageError("a seed points outside the sequences")
        stretch = np.uint64(of_page[np.uint64(position >> STRETCH_PAGE_BITS)])
        stretch += np.uint64(position >= ends[stretch])
        while position >= ends[stretch]:
            stretch += np.uint64(1)
        moved[at] = position + shifts[stretch]


@step
def _place_of(old: SeedRow, moved: Integers, entry: int, position: int, least: int) -> int:
    """The old posting before which a fresh one goes."""
    at = np.int64(max(least, old.directory[entry]))
    while at < old.directory[entry + 1] and moved[at] < position:
        at += 1
    return at


@kernel
def merge_seeds(
    old: SeedRow, moves: Moves, lowest: int, fresh: Fresh, scratch: Integers, out: SeedRow
) -> int:
    """Returns the number of postings. `scratch` has two rows, each longer than the old row."""
    moved, kept_before = scratch[0], scratch[1]
    _move(moves, old.positions, moved)
    at = size = 0
    for taken in range(len(fresh.keys) + 1):
        end, value = len(old.positions), 0
        if taken < len(fresh.keys):
            value = fresh.values[taken]
            end = _place_of(old, moved, fresh.keys[taken] - lowest, value >> FLANK_BITS, at)
        for here in range(np.uint64(at), np.uint64(end)):
            kept_before[here] = size - taken
            if moved[here] >= 0:
                place, size = np.uint64(size), size + 1
                out.flanks[place], out.positions[place] = old.flanks[here], moved[here]
        out.flanks[size], out.positions[size] = value, value >> FLANK_BITS
        at, size = end, size + (taken < len(fresh.keys))
    kept_before[at] = size - len(fresh.keys)
    out.directory[:] = 0
    for key in fresh.keys:
        out.directory[key - lowest + 1] += 1
    fresh_before = 0
    for entry in range(KEYS_PER_ROW + 1):
        fresh_before += out.directory[entry]
        out.directory[entry] = kept_before[old.directory[entry]] + fresh_before
    return size
