"""Give each sequence a cluster, by either method, and lay the calls out as a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmerdb.classify.frequency import DefaultCuts
from kmerdb.classify.model import Model
from kmerdb.classify.queries import queries_of
from kmerdb.classify.search import DEFAULT, SENSITIVE
from kmerdb.classify.settings import Settings
from kmerdb.formats.sequences import Sequences, sequences_of
from kmerdb.formats.tables import SCIENTIFIC, Column, Numbers, Table
from kmerdb.genetic_code import codon_table
from kmerdb.kernels.frames import Queries
from kmerdb.kernels.significance import evalues
from kmerdb.scoring import bit_scores
from kmerdb.texts import Texts
from kmerdb.vocabulary import Method

UNASSIGNED = -1
# A runner-up with this share of the best score makes a call close.
CLOSE_SHARE = 0.95
_FRAME_NAMES = np.array([1, 2, 3, -1, -2, -3])
_NO_YES = Texts.of(["no", "yes"])


@dataclass(frozen=True)
class Calls:
    """A row for each query, in order. `clusters` holds cluster numbers, or UNASSIGNED."""

    clusters: NDArray[np.int32]
    table: Table

    def assigned(self) -> Table:
        return self.table.take(np.flatnonzero(self.clusters != UNASSIGNED))


class Classifier:
    """Threads may share one, and a query's call never depends on its batch."""

    def __init__(self, model: Model, settings: Settings | None = None) -> None:
        self.model, self.settings = model, settings or Settings()
        self.method = self.settings.method or model.default_method
        self.effort = SENSITIVE if self.settings.sensitive else DEFAULT
        codon_table(self.settings.genetic_code)
        if self.method is Method.FREQUENCY and self.settings.min_score is None:
            self._cuts = DefaultCuts(model.database)

    @property
    def column_names(self) -> list[str]:
        return list(self.classify(sequences_of([])).table.columns)

    def classify(self, batch: Sequences) -> Calls:
        queries = queries_of(batch, self.settings.genetic_code)
        if self.method is Method.VERIFIED:
            clusters, columns = self._verified(queries)
        else:
            clusters, columns = self._by_frequency(batch, queries)
        labels = self.model.labels
        for name, column in columns.items():
            if isinstance(column, Numbers):
                columns[name] = column._replace(
                    values=np.where(clusters < 0, np.nan, column.values)
                )
        named = {"cluster": labels.ids.pick(clusters), "name": labels.names.pick(clusters)}
        source = {"name_source": labels.name_sources.pick(clusters)}
        return Calls(clusters, Table({"query": batch.ids, **named, **columns, **source}))

    def _verified(self, queries: Queries) -> tuple[NDArray[np.int32], dict[str, Column]]:
        with self.model.database.naming_damage():
            best, second = self.model.searcher.hits(queries, 2, self.effort).T
        lengths = queries.ends - queries.starts
        frame_lengths = lengths // 3 if queries.is_dna else lengths
        chance = evalues(best["score"], frame_lengths, self.model.searcher.targets)
        bits = bit_scores(best["score"])
        is_called = (best["score"] > 0) & (chance <= self.settings.max_evalue)
        is_called &= bits >= (self.settings.min_score or 0)
        is_close = is_called & (second["score"] >= CLOSE_SHARE * best["score"])
        start, end = query_coordinates(best, lengths, queries.is_dna)
        return np.where(is_called, best["cluster"], UNASSIGNED), {
            "score": Numbers(bits, 1),
            "evalue": Numbers(chance, SCIENTIFIC),
            "identity": Numbers(100 * best["identities"] / np.maximum(best["columns"], 1), 1),
            "frame": _frames(best["frame"], queries),
            "query_start": Numbers(start),
            "query_end": Numbers(end),
            "protein": self.model.protein_ids.pick(np.where(is_called, best["protein"], -1)),
            "protein_start": Numbers(best["target_start"] + 1),
            "protein_end": Numbers(best["target_end"]),
            "close": _NO_YES.pick(np.where(is_called, is_close, -1)),
            "runner_up": self.model.labels.ids.pick(np.where(is_close, second["cluster"], -1)),
        }

    def _by_frequency(
        self, batch: Sequences, queries: Queries
    ) -> tuple[NDArray[np.int32], dict[str, Column]]:
        if self.settings.min_score is None:
            cuts = self._cuts.least_support(batch.molecule, batch.letters.lengths)
            best = self.model.frequencies.best(queries, least_support=cuts)
        else:
            best = self.model.frequencies.best(queries, self.settings.min_score)
        return best["cluster"], {
            "score": Numbers(best["score"], 2),
            "support": Numbers(best["support"], 2),
            "frame": _frames(best["frame"], queries),
        }


def _frames(numbers: NDArray[Any], queries: Queries) -> Numbers:
    return Numbers(_FRAME_NAMES[numbers] if queries.is_dna else np.full(len(numbers), np.nan))


def query_coordinates(
    hits: NDArray[np.void], lengths: NDArray[Any], is_dna: bool
) -> tuple[NDArray[Any], NDArray[Any]]:
    """First and last letter of each hit, from 1. On the reverse strand the first is higher."""
    if not is_dna:
        return hits["query_start"] + 1, hits["query_end"]
    phase, is_reverse = hits["frame"] % 3, hits["frame"] >= 3
    first, last = phase + 3 * hits["query_start"] + 1, phase + 3 * hits["query_end"]
    return np.where(is_reverse, lengths + 1 - first, first), np.where(
        is_reverse, lengths + 1 - last, last
    )
