"""kMermaid's rule: a cluster scores the summed frequencies of a frame's distinct k-mers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Bytes, Integers
from kmerdb.errors import DamageError
from kmerdb.kernels.frames import FRAMES, Frames, Queries, next_stop, read_frames
from kmerdb.kernels.jit import kernel, step
from kmerdb.kernels.kmers import KeyRule, Keys, field, fill_keys, find_first_occurrences
from kmerdb.kernels.simd import prefetch, touch

# `cluster` is -1 where nothing reaches the floor.
BEST = np.dtype([("score", np.float64), ("cluster", np.int32), ("frame", np.int32)])
_LISTS_AHEAD, _CACHE_LINE = 3, 64


class KmerIndex(NamedTuple):
    """Sorted keys with their postings, packed[starts[i]:starts[i + 1]].

    Keys from b << shift on start at keys[buckets[b]].
    """

    keys: Keys
    starts: Integers
    packed: Bytes
    buckets: NDArray[np.int32]
    shift: int
    posting_bytes: int
    target_bits: int


class Tally(NamedTuple):
    """Scratch. A cluster's sum is sums[c] - base[0], or nothing if that is negative.

    Raising the base clears every sum at once.
    """

    sums: Integers
    base: Integers
    keys: Keys
    first: Keys
    slots: Keys
    entries: Integers


@step
def _distinct_keys(rule: KeyRule, residues: Bytes, start: int, end: int, tally: Tally) -> int:
    fill_keys(rule, residues, start, end, tally.keys)
    find_first_occurrences(tally.keys, 0, end - start, tally.slots, tally.first)
    count = 0
    for at in range(end - start):
        tally.keys[count] = tally.keys[at]
        count += tally.first[at] == at
    return count


@step
def find_entries(index: KmerIndex, keys: Keys, entries: Integers) -> int:
    """List the entries of those keys that the index has, and return their number."""
    for at, key in enumerate(keys):
        entries[at] = index.buckets[np.uint64(key >> index.shift)]
    for entry in entries[: len(keys)]:
        touch(index.keys, entry)
        touch(index.starts, entry)
    count = 0
    for at, key in enumerate(keys):
        entry = entries[at]
        # The last key is above every other, so the search ends.
        while index.keys[np.uint64(entry)] < key:
            entry += 1
        entries[count] = entry
        count += index.keys[np.uint64(entry)] == key
    for entry in entries[:count]:
        touch(index.packed, index.starts[entry])
    return count


@step
def _add_postings(
    index: KmerIndex, divisors: Integers, entry: int, tally: Tally, least_divisor: int,
    frame: int, best: np.void,
) -> None:  # fmt: skip
    sums, base, bits = tally.sums, tally.base[0], index.target_bits
    # Only a sum that could matter even with the least divisor is worth a division.
    worthwhile = base + int(best["score"] * least_divisor)
    at, end = index.starts[entry], index.starts[entry + 1]
    while at < end:
        posting = field(index.packed, at, 0, 8 * index.posting_bytes)
        cluster = posting & ((1 << bits) - 1)
        if cluster >= len(sums):
            raise DamageError("a k-mer points at a cluster that does not exist")
        total = max(sums[np.uint64(cluster)], base) + (posting >> bits)
        sums[np.uint64(cluster)] = total
        if total >= worthwhile:
            score = (total - base) / divisors[cluster]
            wins_tie = best["cluster"] < 0 or cluster < best["cluster"]
            if score > best["score"] or (score == best["score"] and wins_tie):
                best["score"], best["cluster"], best["frame"] = score, cluster, frame
                worthwhile = base + int(score * least_divisor)
        at += index.posting_bytes


@kernel
def score_queries(
    queries: Queries, rule: KeyRule, index: KmerIndex, divisors: Integers, least_divisor: int,
    frames: Frames, tally: Tally, results: NDArray[np.void],
) -> None:  # fmt: skip
    """results[i] starts with the lowest score of interest. Ties go to the lowest cluster."""
    for number in range(len(results)):
        read_frames(queries, number, frames, 0)
        for frame in range(FRAMES):
            start, end = frames.starts[frame], frames.ends[frame]
            if start == end or next_stop(frames.residues, start) < end:
                continue
            key_count = _distinct_keys(rule, frames.residues, start, end, tally)
            count = find_entries(index, tally.keys[:key_count], tally.entries)
            tally.base[0] += 1 << 42
            for at in range(count):
                coming = index.starts[tally.entries[min(at + _LISTS_AHEAD, count - 1)]]
                for line in range(1, 5):
                    prefetch(index.packed, coming + line * _CACHE_LINE)
                entry = tally.entries[at]
                _add_postings(index, divisors, entry, tally, least_divisor, frame, results[number])
