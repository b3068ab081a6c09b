"""Count a query's k-mers by family, test the counts, and follow them down a family's tree."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Bytes, Integers
from kmerdb.kernels.hog_kmers import HogIndex, Records, bucket_of, list_in_bucket
from kmerdb.kernels.jit import kernel, step
from kmerdb.kernels.kmers import KeyRule, Keys, fill_keys, find_first_occurrences
from kmerdb.kernels.simd import prefetch

Floats = NDArray[np.float64]
# OMAmer's limits: the highest -ln p, and the fewest residues that a family's k-mers must span.
HIGHEST_SIGNIFICANCE, LEAST_SPAN = 20_000.0, 25
NONE = -1
# `kmers` is the number of the query's distinct k-mers, and `count` of those in the family.
MATCH = np.dtype([
    ("family", np.int32), ("kmers", np.int32), ("count", np.int32), ("span", np.int32),
    ("normcount", np.float64), ("significance", np.float64),
])  # fmt: skip
# One HOG on the way down. `support` counts the k-mers on the best path from it, `own` those
# of the HOG itself, `rival` the support of its best sibling, and `above` its ancestors' own.
STEP = np.dtype([
    (name, np.int32) for name in ("hog", "support", "own", "rival", "above")
] + [("score", np.float64)])  # fmt: skip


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


class Lists(NamedTuple):
    """Scratch: the k-mer at positions[i] has the words from starts[i] to ends[i]."""

    keys: Keys
    first: Keys
    slots: Keys
    positions: Keys
    starts: Integers
    ends: Integers


@kernel
def _look_up(
    rule: KeyRule, index: HogIndex, residues: Bytes, start: int, end: int, lists: Lists
) -> tuple[int, int]:
    """Returns how many lists were found, and how many distinct k-mers the segment has.

    As in OMAmer, all k-mers with an unknown residue count as one more.
    """
    size = max(end - start - rule.offsets[-1], 0)
    fill_keys(rule, residues, start, start + size, lists.keys)
    find_first_occurrences(lists.keys, 0, size, lists.slots, lists.first)
    distinct = has_unknown = found = 0
    for at in range(size):
        prefetch(index.bounds, bucket_of(index, lists.keys[at]))
        lists.positions[distinct] = at
        distinct += lists.first[at] == at
        has_unknown |= lists.keys[at] < 0
    for at in range(distinct):
        bucket = np.uint64(bucket_of(index, lists.keys[np.uint64(lists.positions[at])]))
        lists.starts[at], lists.ends[at] = index.bounds[bucket], index.bounds[bucket + np.uint64(1)]
        prefetch(index.words, lists.starts[at])
        prefetch(index.words, lists.starts[at] + 15)
    for at in range(distinct):
        position = lists.positions[at]
        key = lists.keys[np.uint64(position)]
        first, last = list_in_bucket(index, key, lists.starts[at], lists.ends[at])
        lists.positions[found], lists.starts[found], lists.ends[found] = position, first, last
        found += last > first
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


@step
def _describe(match: np.void, trees: Trees, family: int, kmers: int, count: int, span: int) -> None:
    # A sound file posts a family once for each k-mer.
    chance, count = trees.family_chances[family], min(count, kmers)
    match["family"], match["kmers"], match["count"], match["span"] = family, kmers, count, span
    match["normcount"] = (count - chance * kmers) / (max(kmers, 1) * (1 - chance))
    match["significance"] = 0.0
    if count > chance * kmers:
        corrected = binomial_surprise(count, kmers, chance) - math.log(trees.family_count)
        match["significance"] = min(max(corrected, 0.0), HIGHEST_SIGNIFICANCE)


@step
def _outranks(one: np.void, other: np.void) -> bool:
    return other["family"] == NONE or (one["normcount"], one["span"], -one["family"]) > (
        other["normcount"], other["span"], -other["family"],
    )  # fmt: skip


@step
def _count_families(
    index: HogIndex, trees: Trees, lists: Lists, found: int, tallies: Keys, met: Keys
) -> int:
    """tallies[f] gets family f's count and its first and last position. Returns the families."""
    families = 0
    for number in range(found):
        position = lists.positions[number]
        for at in range(lists.starts[number], lists.ends[number]):
            family = np.uint64(trees.families[np.uint64(_hog_at(index, at))])
            count = tallies[family, 0]
            met[families] = family
            families += count == 0
            tallies[family, 1] = tallies[family, 1] if count else position
            tallies[family, 0], tallies[family, 2] = count + 1, position
    return families


@kernel
def rank_families(
    rule: KeyRule, index: HogIndex, trees: Trees, queries: Segments, least_significance: float,
    least_counts: Keys, lists: Lists, tallies: Keys, met: Keys, ranked: Records,
) -> None:  # fmt: skip
    """ranked[q] gets query q's significant families, best first, and its last place is scratch.

    No family is significant below its `least_counts`. `tallies` starts and ends with counts of 0.
    """
    for query in range(len(queries.starts)):
        start, end, best = queries.starts[query], queries.ends[query], ranked[query]
        found, kmers = _look_up(rule, index, queries.residues, start, end, lists)
        for family in met[: _count_families(index, trees, lists, found, tallies, met)]:
            count, tallies[family, 0] = tallies[family, 0], 0
            span = tallies[family, 2] - tallies[family, 1] + rule.offsets[-1] + 1
            if count < least_counts[family] or span < LEAST_SPAN:
                continue
            _describe(best[-1], trees, family, kmers, count, span)
            if best[-1]["significance"] >= least_significance and best[-1]["significance"] > 0:
                place = len(best) - 2
                while place > 0 and _outranks(best[-1], best[place - 1]):
                    best[place] = best[place - 1]
                    place -= 1
                best[place] = best[-1]


@kernel
def add_best_paths(parents: Keys, first: int, own: Integers, support: Integers) -> None:
    """support[h] becomes the highest sum of `own` on a path down from the HOG first + h."""
    support[:] = 0
    for at in range(len(own) - 1, -1, -1):
        support[at] += own[at]
        parent = parents[first + at] - first
        if parent >= 0:
            support[parent] = max(support[parent], support[at])


@kernel
def find_last_descendants(parents: Keys, last: Keys) -> None:
    """`last` starts as each HOG's own number."""
    for hog in range(len(parents) - 1, -1, -1):
        if parents[hog] >= 0:
            last[parents[hog]] = max(last[parents[hog]], last[hog])


@step
def _count_hogs(
    index: HogIndex, lists: Lists, found: int, root: int, own: Integers
) -> tuple[int, int]:
    """own[h] counts the HOG root + h. Returns their sum, and how far apart its k-mers start."""
    own[:] = 0
    count = first = last = 0
    for number in range(found):
        for at in range(lists.starts[number], lists.ends[number]):
            hog = np.uint64(_hog_at(index, at) - root)
            if hog < np.uint64(len(own)):
                own[hog] += 1
                last = lists.positions[number]
                first, count = first if count else last, count + 1
    return count, last - first


@step
def _score(trees: Trees, hog: int, support: int, kmers: int) -> float:
    """OMAmer's: the share of the k-mers that are left which support a HOG, beyond chance."""
    return (support - trees.hog_chances[hog] * kmers) / max(kmers, 1)


@step
def _descend(
    trees: Trees, allowed: NDArray[np.bool_], root: int, kmers: int, own: Integers,
    support: Integers, steps: Records,
) -> int:  # fmt: skip
    """Follow the best allowed child while there is one. Returns the number of steps."""
    hog, rival, above, taken = root, 0, 0, 0
    while hog != NONE:
        here, parent = steps[taken], hog
        here["hog"], here["support"], here["own"] = hog, support[hog - root], own[hog - root]
        here["rival"], here["above"] = rival, above
        here["score"] = _score(trees, hog, support[hog - root], kmers - above)
        above, taken = above + own[hog - root], taken + 1
        hog, best, most, second, child = NONE, 0.0, 0, 0, parent + 1
        while child <= trees.last[parent]:
            count = support[child - root]
            score = _score(trees, child, count, kmers - above)
            if allowed[child] and score >= best:
                hog, best = child if score > best else NONE, score
            most, second = max(most, count), max(second, min(most, count))
            child = max(trees.last[child], child) + 1
        rival = second if hog != NONE and support[hog - root] == most else most
    return taken


@kernel
def trace_paths(
    rule: KeyRule, index: HogIndex, trees: Trees, allowed: NDArray[np.bool_], queries: Segments,
    lists: Lists, counts: Integers, matches: Records, bounds: Integers, steps: Records,
) -> None:  # fmt: skip
    """Complete matches[i], of segment i and a given family; its path is at steps[bounds[i]:].

    `counts` is scratch: two rows as long as the largest family.
    """
    found = kmers = 0
    for row in range(len(matches)):
        start, end = queries.starts[row], queries.ends[row]
        if row == 0 or (start, end) != (queries.starts[row - 1], queries.ends[row - 1]):
            found, kmers = _look_up(rule, index, queries.residues, start, end, lists)
        family = matches[row]["family"]
        root = np.int64(trees.roots[family])
        size = trees.last[root] + 1 - root
        own, support = counts[0, :size], counts[1, :size]
        count, apart = _count_hogs(index, lists, found, root, own)
        span = apart + rule.offsets[-1] + 1 if count else 0
        _describe(matches[row], trees, family, kmers, count, span)
        add_best_paths(trees.parents, root, own, support)
        taken = _descend(trees, allowed, root, kmers, own, support, steps[bounds[row] :])
        bounds[row + 1] = bounds[row] + taken


@kernel
def find_depths(parents: Keys, depths: Keys) -> None:
    """The number of HOGs on the path to each, itself included."""
    for hog, parent in enumerate(parents):
        depths[hog] = 1 + (depths[parent] if parent >= 0 else 0)
