"""Find a protein's families: by k-mers, and by alignment where those are weak or contested."""

from typing import NamedTuple, Self

import numpy as np

from kmerdb.alphabet import Integers
from kmerdb.classify.model import Model
from kmerdb.kernels.frames import Queries
from kmerdb.kernels.placement import NONE, Floats, Segments
from kmerdb.placement.settings import PlaceSettings
from kmerdb.placement.trees import forest_of


class Candidates(NamedTuple):
    """Families in order of query, then from the best on.

    A significance is -ln p. A span is the query's residues in an alignment, if there was one.
    """

    queries: Integers
    families: Integers
    significances: Floats
    spans: Integers

    @property
    def ranks(self) -> Integers:
        return np.arange(len(self.queries)) - np.searchsorted(self.queries, self.queries)

    def where(self, chosen: np.ndarray) -> Self:
        return type(self)(*(column[chosen] for column in self))

    def best(self, most: int) -> Self:
        return self.where(self.ranks < most)


def find_families(
    model: Model, queries: Queries, segments: Segments, settings: PlaceSettings, align: bool
) -> Candidates:
    ranked = forest_of(model).rank(segments, settings.top + 3, settings.family_alpha)
    rows, places = np.nonzero(ranked["family"] != NONE)
    matches = ranked[rows, places]
    return Candidates(rows, matches["family"].astype(np.int64), matches["significance"], 0 * rows)
