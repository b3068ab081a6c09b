"""Look a query's k-mers up, count them by family, and test the counts."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Bytes, Integers
from kmerdb.kernels.hog_kmers import HogIndex, Records, bucket_of, list_in_bucket
from kmerdb.kernels.jit import kernel, step
from kmerdb.kernels.kmers import KeyRule, Keys, fill_keys, find_first_occurrences
from kmerdb.kernels.simd import LANES, prefetch

Floats = NDArray[np.float64]
# OMAmer's limits: the highest -ln p, and the fewest residues that a family's k-mers must span.
HIGHEST_SIGNIFICANCE, LEAST_SPAN = 20_000.0, 25
NONE = -1
# `kmers` is the number of the query's distinct k-mers, and `count` of those in the family.
MATCH = np.dtype([
    ("family", np.int32), ("kmers", np.int32), ("count", np.int32), ("span", np.int32),
    ("normcount", np.float64), ("significance", np.float64),
])  # fmt: skip
_AHEAD = 12


class Trees(NamedTuple):
    """The first four are indexed by HOG, the others by cluster; a root of NONE means no HOGs.

    A chance is the probability that a foreign k-mer counts for a HOG's best path or a family.
    """

    parents: Keys
    last: Keys
    families: Keys
    hog_chances: Floats
    roots: Keys
    family_chances: Floats
    family_count: int


class Segments(NamedTuple):
    """Segment i is residues[starts[i]:ends[i]]."""

    residues: Bytes
    starts: Integers
    ends: Integers

    def take(self, chosen: Integers) -> "Segments":
        return Segments(self.residues, self.starts[chosen], self.ends[chosen])


class Lookup(NamedTuple):
    """An index, and scratch in which the k-mer at positions[i] has words[starts[i]:ends[i]]."""

    rule: KeyRule
    table: HogIndex
    keys: Keys
    first: Keys
    slots: Keys
    positions: Keys
    starts: Integers
    ends: Integers


@kernel
def look_up_kmers(lookup: Lookup, residues: Bytes, start: int, end: int) -> tuple[int, int]:
    """Returns how many lists were found, and how many distinct k-mers the segment has.

    As in OMAmer, all k-mers with an unknown residue count as one more.
    """
    rule, index, keys, first, slots, positions, starts, ends = lookup
    size = max(end - start - rule.offsets[-1], 0)
    fill_keys(rule, residues, start, start + size, keys)
    find_first_occurrences(keys, 0, size, slots, first)
    distinct = has_unknown = found = 0
    for at in range(size):
        key = keys[at]
        positions[np.uint64(distinct)], keys[np.uint64(distinct)] = at, key
        distinct += first[at] == at
        has_unknown |= key < 0
    # Each k-mer waits on memory twice: for its bucket's bounds, and for the bucket.
    for at in range(distinct + 2 * _AHEAD):
        if at < distinct:
            prefetch(index.bounds, bucket_of(index, keys[at]))
        if _AHEAD <= at < distinct + _AHEAD:
            near = np.uint64(at - _AHEAD)
            bucket = np.uint64(bucket_of(index, keys[near]))
            starts[near], ends[near] = index.bounds[bucket], index.bounds[bucket + np.uint64(1)]
            prefetch(index.words, starts[near])
            prefetch(index.words, starts[near] + LANES - 1)
        if at >= 2 * _AHEAD:
            due, free = np.uint64(at - 2 * _AHEAD), np.uint64(found)
            low, high = list_in_bucket(index, keys[due], starts[due], ends[due])
            positions[free], starts[free], ends[free] = positions[due], low, high
            found += high > low
    return found, distinct + has_unknown


@step
def _hog_at(index: HogIndex, at: int) -> int:
    return index.words[np.uint64(at)] & ((1 << index.hog_bits) - 1)


@kernel
def binomial_surprise(count: int, trials: int, chance: float) -> float:
    """-ln P(X >= count), for a count that is not below the mean."""
    term = total = 1.0
    for more in range(count, trials):
        term *= (trials - more) / (more + 1) * chance / (1 - chance)
        total += term
        if term < 1e-15 * total:
            break
    ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
    one_way = count * math.log(chance) + (trials - count) * math.log1p(-chance)
    return -(ways + one_way + math.log(total))


@kernel
def describe(match: np.void, trees: Trees, family: int, kmers: int, count: int, span: int) -> None:
    chance = trees.family_chances[family]
    # Only a damaged file posts a family twice for one k-mer.
    count = min(count, kmers)
    match["family"], match["kmers"], match["count"], match["span"] = family, kmers, count, span
    match["normcount"] = (count - chance * kmers) / (max(kmers, 1) * (1 - chance))
    match["significance"] = 0.0
    if count > chance * kmers:
        corrected = binomial_surprise(count, kmers, chance) - math.log(trees.family_count)
        match["significance"] = min(max(corrected, 0.0), HIGHEST_SIGNIFICANCE)


@kernel
def gather_hogs(
    lookup: Lookup, found: int, trees: Trees, family: int, hogs: Keys
) -> tuple[int, int]:
    """List the HOG of each k-mer that a family has. Returns their number and their span."""
    root, count, first, last = trees.roots[family], 0, 0, 0
    size = np.uint64(trees.last[root] + 1 - root)
    for number in range(found):
        ours = NONE
        for at in range(lookup.starts[number], lookup.ends[number]):
            hog = _hog_at(lookup.table, at)
            ours = hog if np.uint64(hog - root) < size else ours
        hogs[np.uint64(count)] = ours
        first = first if count else lookup.positions[number]
        last = last if ours == NONE else lookup.positions[number]
        count += ours != NONE
    return count, last - first + lookup.rule.offsets[-1] + 1 if count else 0


@step
def _count_families(lookup: Lookup, found: int, trees: Trees, tallies: Keys, met: Keys) -> int:
    """tallies[f] gets family f's count and its first and last position. Returns the families."""
    families = number = 0
    at, end = lookup.starts[0], lookup.ends[0]
    # One loop over all lists: a loop for each would be mispredicted at every end.
    while number < found:
        family = np.uint64(trees.families[np.uint64(_hog_at(lookup.table, at))])
        count, position = tallies[family, 0], lookup.positions[np.uint64(number)]
        met[np.uint64(families)] = family
        families += count == 0
        tallies[family, 1] = min(tallies[family, 1] | (count == 0) << 30, position)
        tallies[family, 0], tallies[family, 2] = count + 1, position
        following, is_done = lookup.starts[np.uint64(number + 1)], at + 1 == end
        at, number = following if is_done else at + 1, number + is_done
        end = lookup.ends[np.uint64(number)]
    return families


@step
def _most_surprise(count: int, trials: int, chance: float) -> float:
    """A quick upper bound on `binomial_surprise`."""
    return count * math.log(count / (trials * chance)) + trials * chance / (1 - chance)


@step
def _outranks(one: np.void, other: np.void) -> bool:
    return other["family"] == NONE or (one["normcount"], one["span"], -one["family"]) > (
        other["normcount"], other["span"], -other["family"],
    )  # fmt: skip


@step
def _admit(best: Records) -> None:
    """Sort the last match in among the others. The one before it takes what drops out."""
    place = len(best) - 2
    while place > 0 and _outranks(best[-1], best[place - 1]):
        best[place] = best[place - 1]
        place -= 1
    best[place] = best[-1]


@kernel
def rank_families(
    lookup: Lookup, trees: Trees, queries: Segments, least_significance: float,
    least_counts: Keys, tallies: Keys, met: Keys, ranked: Records, best_hogs: Keys,
) -> None:  # fmt: skip
    """ranked[q] gets query q's significant families, best first; its last two places are scratch.

    `best_hogs`, from the query's start on, gets what `gather_hogs` lists for the best family.
    No family is significant below its `least_counts`. `tallies` starts and ends with counts of 0.
    """
    needed = least_significance + math.log(trees.family_count)
    for query in range(len(queries.starts)):
        start, best = queries.starts[query], ranked[query]
        found, kmers = look_up_kmers(lookup, queries.residues, start, queries.ends[query])
        for family in met[: _count_families(lookup, found, trees, tallies, met)]:
            tally = tallies[np.uint64(family)]
            count, tally[0] = tally[0], 0
            if count < least_counts[np.uint64(family)]:
                continue
            span = tally[2] - tally[1] + lookup.rule.offsets[-1] + 1
            if (
                span < LEAST_SPAN
                or _most_surprise(count, kmers, trees.family_chances[family]) < needed
            ):
                continue
            describe(best[-1], trees, np.int64(family), kmers, np.int64(count), span)
            if best[-1]["significance"] >= least_significance and best[-1]["significance"] > 0:
                _admit(best)
        if best[0]["family"] != NONE:
            gather_hogs(lookup, found, trees, np.int64(best[0]["family"]), best_hogs[start:])
