"""The frequency method: kMermaid's score, with a cut that fits the database and read length."""

import threading

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Integers
from kmerdb.classify.queries import keys_of, letter_count
from kmerdb.errors import DamageError
from kmerdb.kernels.frames import Queries, frames_for
from kmerdb.kernels.frequency import BEST, KmerIndex, Tally, score_queries
from kmerdb.kernels.kmers import key_rule
from kmerdb.kernels.simd import LANES
from kmerdb.storage.database import Database
from kmerdb.storage.kmer_rows import frequency_entry, load_index
from kmerdb.storage.proteins import load_sizes
from kmerdb.vocabulary import Molecule

# Looking a k-mer up costs about as much as reading this many in bulk.
_LOOKUP_COST = 20
# A sum's base rises with every frame, and must not overflow.
_QUERIES_PER_TALLY = 1 << 17


class FrequencyScorer:
    """Looks up only the k-mers that queries have, until reading the whole table is cheaper."""

    def __init__(self, database: Database) -> None:
        self._database, self._entry = database, frequency_entry(database)
        self.rule = key_rule(self._entry.pattern)
        sizes, scale = load_sizes(database), self._entry.frequency_scale
        self._divisors = np.maximum(sizes, 1) if scale is None else np.full(len(sizes), scale)
        self._least_divisor = int(self._divisors.min(initial=1 << 40))
        self._whole: KmerIndex | None = None
        self._looked_up, self._lock = 0, threading.RLock()

    def load_whole(self) -> KmerIndex:
        with self._lock:
            self._whole = self._whole or load_index(self._database, self._entry)
            return self._whole

    def index_for(self, queries: Queries) -> KmerIndex:
        with self._lock:
            self._looked_up += 2 * letter_count(queries)
            if self._whole or self._looked_up * _LOOKUP_COST > self._entry.kmers:
                return self.load_whole()
        return load_index(self._database, self._entry, keys_of(queries, self.rule))

    def best(self, queries: Queries, least_scores: NDArray[np.float64]) -> NDArray[np.void]:
        """Each query's best cluster, if it reaches the query's least score: see `BEST`."""
        results = np.zeros(len(least_scores), BEST)
        results["score"], results["cluster"] = least_scores, -1
        longest = int((queries.ends - queries.starts).max(initial=0))
        index, frames = self.index_for(queries), frames_for(longest)
        for first in range(0, len(results), _QUERIES_PER_TALLY):
            part = slice(first, first + _QUERIES_PER_TALLY)
            some = queries._replace(starts=queries.starts[part], ends=queries.ends[part])
            try:
                score_queries(
                    some, self.rule, index, self._divisors, self._least_divisor, frames,
                    _tally(len(self._divisors), longest), results[part],
                )  # fmt: skip
            except DamageError as fault:
                raise self._database.damage(str(fault)) from None
        return results


def _tally(clusters: int, longest: int) -> Tally:
    keys, first, slots = (np.empty(size * longest + LANES, np.int32) for size in (1, 1, 4))
    sums, base, entries = (np.zeros(size, np.int64) for size in (clusters, 1, longest))
    return Tally(sums, base, keys, first, slots, entries)


class DefaultCuts:
    """The scores that 1% of decoys exceed, as stored when the database was built."""

    def __init__(self, database: Database) -> None:
        self._stored = {}
        for molecule in Molecule:
            rows = database.rows(
                """SELECT CAST(length AS REAL), CAST(score AS REAL) FROM frequency_cut
                   WHERE molecule = ? ORDER BY length""",
                molecule.value,
            )
            if not rows:
                raise database.damage("the frequency method's cuts are missing")
            lengths, scores = np.array(rows, np.float64).T
            # Long decoys seldom have a stop-free frame, but one that does scores no lower.
            self._stored[molecule] = lengths, np.maximum.accumulate(scores)

    def least_scores(self, molecule: Molecule, lengths: Integers) -> NDArray[np.float64]:
        """A length takes the cut of the next stored one; longer proteins, a rising cut."""
        stored, scores = self._stored[molecule]
        cuts = scores[np.minimum(np.searchsorted(stored, lengths), len(stored) - 1)]
        if molecule is Molecule.PROTEIN:
            cuts = cuts * np.maximum(lengths / stored[-1], 1)
        return np.asarray(np.nextafter(cuts, np.inf))
