"""One call for both mates of a fragment."""

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Integers
from kmerdb.classify.matches import NONE, Matches, query_coordinates
from kmerdb.classify.search import Effort, Searcher
from kmerdb.kernels.frames import Queries
from kmerdb.kernels.mates import VERDICT, weigh_mates
from kmerdb.kernels.significance import evalues
from kmerdb.scoring import LAMBDA
from kmerdb.targets import Targets
from kmerdb.texts import Texts

# The mates that support a call. The first named is the one that the row describes.
MATES = Texts.of(["1", "2", "1+2", "2+1"])


def cluster_residues(targets: Targets) -> Integers:
    return np.bincount(targets.clusters, np.diff(targets.starts)).astype(np.int64)


def match_pairs(
    searcher: Searcher, residues: Integers, reads: Queries, mates: Queries, effort: Effort
) -> Matches:
    """A row for each fragment. A read whose mate is empty gets the row that it would alone."""
    keep = max(effort.shortlist.most, 2)
    hits = np.stack([searcher.hits(queries, keep, effort) for queries in (reads, mates)])
    lengths = np.stack([queries.ends - queries.starts for queries in (reads, mates)])
    verdicts, rows = np.zeros(hits.shape[1], VERDICT), np.arange(hits.shape[1])
    weigh_mates(searcher.targets, residues, hits, lengths // 3, verdicts)
    mate, bonus, is_pair = verdicts["mate"], verdicts["bonus"], lengths[1] > 0
    best, length = hits[mate, rows, verdicts["hit"]], lengths[mate, rows]
    # Either mate could have given the better hit, so a pair has two chances.
    chance = evalues(best["score"], length // 3, searcher.targets) * (1 + is_pair)
    best["score"] = verdicts["score"]
    return Matches(
        rows, best, chance * np.exp(-LAMBDA * bonus), *query_coordinates(best, length, True),
        verdicts["rival"], verdicts["rival_score"], np.full(len(rows), np.nan),
        np.where(is_pair, mate + 2 * (bonus > 0), NONE),
    )  # fmt: skip


def join_frequency_calls(
    reads: NDArray[np.void], mates: NDArray[np.void]
) -> tuple[NDArray[np.void], Integers]:
    """Mates that agree add their scores; else the higher wins. Also returns indexes of MATES."""
    scores = [np.where(best["cluster"] >= 0, best["score"], -1) for best in (reads, mates)]
    mate, agree = scores[1] > scores[0], reads["cluster"] == mates["cluster"]
    best = np.where(mate, mates, reads)
    for name in ("score", "support"):
        best[name][agree] = (reads[name] + mates[name])[agree]
    return best, mate + 2 * agree
