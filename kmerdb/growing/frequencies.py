"""Bring the frequency table up to date, counting k-mers only in the clusters that changed."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Bytes
from kmerdb.building.frequencies import bits_for, counted, posting_width, replace_rows
from kmerdb.classify.frequency import FrequencyScorer
from kmerdb.classify.model import Model
from kmerdb.growing.change import Change, between
from kmerdb.growing.stored import kmer_chunk, load_lists
from kmerdb.kernels.kmers import WORD, Keys, key_rule
from kmerdb.kernels.merge import Fresh, Lists, highest_kept_value, merge_lists
from kmerdb.progress import Progress
from kmerdb.storage.catalog import KmerTable
from kmerdb.storage.database import Database
from kmerdb.storage.digest import Hasher
from kmerdb.storage.kmer_rows import KmerRows, index_of


class Merged(NamedTuple):
    """The new table, in memory. The parts' blobs lie end to end in `packed`."""

    entry: KmerTable
    parts: list[KmerRows]
    packed: Bytes

    def digest(self) -> str:
        return Hasher(kmer_chunk(self.entry.pattern, rows) for rows in self.parts).digest()

    def scorer(self, database: Database) -> FrequencyScorer:
        keys: Keys = np.concatenate([rows.keys for rows in self.parts], dtype=np.int32)
        sizes = np.concatenate([rows.sizes for rows in self.parts])
        return FrequencyScorer(database, index_of(self.entry, KmerRows(keys, sizes, self.packed)))


def merge(old: Model, entry: KmerTable, change: Change) -> Merged | None:
    """None if so much changed that the table is better written anew.

    Imported frequencies rest on proteins that the file lacks, so there old clusters keep theirs.
    """
    is_fresh = change.order.is_changed if entry.rebuildable else change.order.old_numbers < 0
    if entry.rebuildable and not change.is_small(is_fresh):
        return None
    targets, rule, bits = change.after.targets, key_rule(entry.pattern), bits_for(len(is_fresh))
    fresh = change.fresh_postings(is_fresh, lambda block: counted(targets, rule, bits, block))
    if entry.frequency_scale:
        counts, clusters = np.divmod(fresh.values, 1 << bits)
        scaled = counts * entry.frequency_scale / np.diff(change.after.firsts)[clusters]
        fresh.values[:] = np.maximum(scaled.round(), 1).astype(np.int64) << bits | clusters
    lists, numbers = old.part("kmer", load_lists), change.new_numbers(is_fresh)
    kept = max(highest_kept_value(part, numbers) for part in lists)
    width = posting_width(max(kept << bits, int(fresh.values.max(initial=0))), bits)
    entry = dataclasses.replace(entry, posting_bytes=width, target_bits=bits)
    room = sum(len(part.packed) // part.width for part in lists) + len(fresh.keys)
    packed = np.empty(room * width + WORD, np.uint8)
    parts = list(_merged_parts(lists, numbers, fresh, entry, packed))
    kmers, size = sum(len(rows.keys) for rows in parts), sum(len(rows.packed) for rows in parts)
    return Merged(dataclasses.replace(entry, kmers=kmers, postings=size // width), parts, packed)


def _merged_parts(
    lists: list[Lists], numbers: NDArray[np.int32], fresh: Fresh, entry: KmerTable, free: Bytes
) -> Iterator[KmerRows]:
    """It empties `lists` as it goes, so that memory holds the table only once."""
    lists[:] = [part for part in lists if len(part.keys)] or lists[:1]
    lowest, width = 0, entry.posting_bytes
    while lists:
        old, end = lists.pop(0), int(lists[0].keys[0]) if lists else entry.pattern.key_count
        new, lowest = between(fresh, lowest, end), end
        keys, sizes = np.empty((2, len(old.keys) + len(new.keys)), np.int64)
        count = merge_lists(old, numbers, new, Lists(keys, sizes, free, width, entry.target_bits))
        packed, free = np.split(free, [sizes[:count].sum()])
        yield KmerRows(keys[:count], sizes[:count], packed)


def write(database: Database, table: Merged, progress: Progress) -> None:
    def parts() -> Iterator[KmerRows]:
        for done, rows in enumerate(table.parts, 1):
            yield rows
            progress("Writing k-mers", done, len(table.parts))

    entry = table.entry
    replace_rows(database, entry.pattern, parts(), entry.posting_bytes, entry.frequency_scale)
    # Stored, the lists' lengths need not be counted from the table.
    spread = np.bincount(
        np.concatenate([rows.sizes for rows in table.parts]) // entry.posting_bytes
    )
    database.rows("DELETE FROM statistic WHERE kind = 'kmers'")
    for clusters in np.flatnonzero(spread).tolist():
        database.rows(
            "INSERT INTO statistic VALUES ('kmers', ?, ?)", clusters, int(spread[clusters])
        )
