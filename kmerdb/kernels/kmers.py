"""K-mer keys from residues, and the sorting and packing that turn them into postings."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Bytes, Integers, Pattern
from kmerdb.kernels.jit import kernel, step
from kmerdb.kernels.simd import (
    LANES,
    Vector,
    bit_length,
    load_word,
    look_up,
    spread,
    store,
    store_word,
    where_negative,
)

Keys = NDArray[np.int32]
# Postings are read and written as 8-byte words, so their arrays end with this much slack.
WORD = 8


class KeyRule(NamedTuple):
    """A `Pattern` as kernels take it."""

    digit_of_residue: NDArray[np.int8]
    base: int
    offsets: Integers


def key_rule(pattern: Pattern) -> KeyRule:
    return KeyRule(pattern.class_of_residue, len(pattern.classes), pattern.offsets)


@step
def keys_at(rule: KeyRule, residues: Bytes, position: int) -> Vector:
    """The keys of 16 consecutive k-mers; -1 for one that holds a code without a digit."""
    keys = missing = spread(0)
    for offset in rule.offsets:
        digits = look_up(rule.digit_of_residue, 0, residues, position + offset)
        keys = keys * rule.base + digits
        missing = missing | digits
    return where_negative(missing, -1, keys)


@kernel
def fill_keys(rule: KeyRule, residues: Bytes, start: int, end: int, keys: Keys) -> None:
    """keys[i] becomes the key at start + i. `keys` needs 16 elements of slack."""
    for position in range(start, end, LANES):
        store(keys, position - start, keys_at(rule, residues, position))


def keys_between(rule: KeyRule, residues: Bytes, start: int, end: int) -> Keys:
    keys = np.empty(end - start + LANES, np.int32)
    fill_keys(rule, residues, start, end, keys)
    return keys[: end - start]


@step
def scramble(key: int, bits: int) -> int:
    """A slot for a key in a hash table of 2**bits entries."""
    return ((key * 0x9E3779B1) & 0xFFFFFFFF) >> (32 - bits)


@kernel
def find_first_occurrences(keys: Keys, start: int, end: int, slots: Keys, first: Keys) -> None:
    """first[i] becomes the index of the first equal key from `start` on; -1 where keys[i] is.

    `slots` is scratch for four times as many keys, and at least four.
    """
    bits = bit_length(end - start) + 1
    slots[: 1 << bits] = -1
    for at in range(start, end):
        first[at] = -1
        if keys[at] >= 0:
            slot = scramble(keys[at], bits)
            while slots[slot] >= 0 and keys[slots[slot]] != keys[at]:
                slot = (slot + 1) & ((1 << bits) - 1)
            if slots[slot] < 0:
                slots[slot] = at
            first[at] = slots[slot]


@kernel
def _find_first_in_groups(keys: Keys, bounds: Integers, slots: Keys, first: Keys) -> None:
    for group in range(len(bounds) - 1):
        find_first_occurrences(keys, bounds[group], bounds[group + 1], slots, first)


def first_in_groups(keys: Keys, bounds: Integers) -> Keys:
    """For each key, the index of its first occurrence in its group, bounds[g] to bounds[g + 1]."""
    slots = np.empty(4 * int(np.diff(bounds).max(initial=1)) + 4, np.int32)
    first = np.empty(len(keys), np.int32)
    _find_first_in_groups(keys, bounds, slots, first)
    return first


@kernel
def _sort_into_bins(
    keys: Keys, values: Integers, lowest: int, width: int, ends: Integers,
    sorted_keys: Keys, sorted_values: Integers,
) -> None:  # fmt: skip
    for key in keys:
        ends[np.uint32(key - lowest) // np.uint32(width) + np.uint32(2)] += 1
    for number in range(2, len(ends)):
        ends[number] += ends[number - 1]
    for at in range(len(keys)):
        cursor = np.uint32(keys[at] - lowest) // np.uint32(width) + np.uint32(1)
        place = np.uint64(ends[cursor])
        sorted_keys[place], sorted_values[place] = keys[at], values[at]
        ends[cursor] += 1


def sort_into_bins(
    keys: Keys, values: Integers, lowest: int, width: int, bins: int
) -> tuple[Keys, Integers, Integers]:
    """A stable sort by (key - lowest) // width. Also gives the bounds of each bin."""
    ends = np.zeros(bins + 2, np.int64)
    sorted_keys, sorted_values = np.empty_like(keys), np.empty_like(values)
    _sort_into_bins(keys, values, lowest, width, ends, sorted_keys, sorted_values)
    return sorted_keys, sorted_values, ends[:-1]


@kernel
def _pack(postings: Integers, width: int, packed: Bytes) -> None:
    for at in range(len(postings)):
        store_word(packed, at * width, postings[at])


def pack(postings: Integers, width: int) -> Bytes:
    """Each posting as `width` bytes, little-endian."""
    packed = np.empty(len(postings) * width + WORD, np.uint8)
    _pack(postings, width, packed)
    return packed[:-WORD]


@step
def field(packed: Bytes, at: int, shift: int, bits: int) -> int:
    """One field of the posting that starts at byte `at`."""
    return int((load_word(packed, at) >> shift) & ((1 << bits) - 1))
