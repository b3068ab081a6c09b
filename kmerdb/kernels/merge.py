"""Carry stored postings over to a changed model, and merge new ones in among them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Bytes, Integers
from kmerdb.errors import DamageError
from kmerdb.kernels.jit import kernel, step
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
def _next_target(fresh: Fresh, at: int, key: int, shift: int, mask: int) -> int:
    has_key = at < len(fresh.keys) and fresh.keys[at] == key
    return fresh.values[at] >> shift & mask if has_key else _NONE_LEFT


@kernel
def merge_lists(old: Lists, new_numbers: NDArray[np.int32], fresh: Fresh, out: Lists) -> int:
    """Returns the number of keys. Fresh values are whole postings."""
    row = taken = start = size = count = 0
    mask = (1 << out.bits) - 1
    while row < len(old.keys) or taken < len(fresh.keys):
        key = old.keys[row] if row < len(old.keys) else _NONE_LEFT
        key = min(key, fresh.keys[taken]) if taken < len(fresh.keys) else key
        end, first = start, size
        if row < len(old.keys) and old.keys[row] == key:
            row, end = row + 1, start + old.sizes[row]
        coming = _next_target(fresh, taken, key, 0, mask)
        while start < end or coming != _NONE_LEFT:
            cluster = _new_number(old, start, new_numbers) if start < end else _NONE_LEFT
            if coming < cluster:
                store_word(out.packed, size, fresh.values[taken])
                size, taken = size + out.width, taken + 1
                coming = _next_target(fresh, taken, key, 0, mask)
            else:
                store_word(out.packed, size, _value(old, start) << out.bits | cluster)
                size, start = size + out.width * (cluster != GONE), start + old.width
        out.keys[count], out.sizes[count] = key, size - first
        count += size > first
    return count


@kernel
def move_positions(moves: Moves, positions: NDArray[np.uint32], moved: Integers) -> None:
    for at in range(len(positions)):
        position = np.int64(positions[at])
        if position >= moves.ends[-1]:
            raise DamageError("a seed points outside the sequences")
        stretch = np.uint64(moves.of_page[np.uint64(position >> STRETCH_PAGE_BITS)])
        stretch += np.uint64(position >= moves.ends[stretch])
        while position >= moves.ends[stretch]:
            stretch += np.uint64(1)
        moved[at] = position + moves.shifts[stretch]


@kernel
def merge_seeds(old: SeedRow, moved: Integers, lowest: int, fresh: Fresh, out: SeedRow) -> None:
    """`moved` has the old row's new positions, negative for those that go."""
    taken = size = out.directory[0] = 0
    for entry in range(KEYS_PER_ROW):
        at, end = np.int64(old.directory[entry]), np.int64(old.directory[entry + 1])
        coming = _next_target(fresh, taken, lowest + entry, FLANK_BITS, -1)
        while at < end or coming != _NONE_LEFT:
            position = moved[np.uint64(at)] if at < end else _NONE_LEFT
            place = np.uint64(size)
            if coming < position:
                out.flanks[place], out.positions[place] = fresh.values[taken], coming
                size, taken = size + 1, taken + 1
                coming = _next_target(fresh, taken, lowest + entry, FLANK_BITS, -1)
            else:
                out.flanks[place], out.positions[place] = old.flanks[np.uint64(at)], position
                size, at = size + (position >= 0), at + 1
        out.directory[entry + 1] = size
