"""Bring the frequency table up to date, counting k-mers only in the clusters that changed."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kmerdb.building.frequencies import (
    cluster_bits,
    counted,
    posting_width,
    replace_rows,
    write_frequencies,
)
from kmerdb.growing.change import Change, between
from kmerdb.kernels.kmers import WORD, key_rule
from kmerdb.kernels.merge import Fresh, Lists, highest_kept_value, merge_lists
from kmerdb.parallel import ordered_map
from kmerdb.progress import Progress
from kmerdb.storage.catalog import KmerTable
from kmerdb.storage.database import Database
from kmerdb.storage.kmer_rows import KmerRows, all_kmer_rows


def update_frequencies(
    database: Database, entry: KmerTable, change: Change, threads: int | None, progress: Progress
) -> None:
    """Imported frequencies rest on proteins that the file lacks, so old clusters keep theirs."""
    targets, (old_numbers, is_changed) = change.after.targets, change.renumbering
    is_fresh = is_changed if entry.rebuildable else old_numbers < 0
    if entry.rebuildable and not change.is_small(is_fresh):
        write_frequencies(database, targets, entry.pattern.k, threads, progress)
        return
    rule, bits, numbers = (
        key_rule(entry.pattern),
        cluster_bits(database),
        change.new_numbers(is_fresh),
    )
    fresh = change.fresh_postings(is_fresh, lambda block: counted(targets, rule, bits, block))
    if entry.frequency_scale:
        clusters = fresh.values & ((1 << bits) - 1)
        scaled = (
            (fresh.values >> bits) * entry.frequency_scale / np.diff(change.after.firsts)[clusters]
        )
        fresh.values[:] = np.maximum(scaled.round(), 1).astype(np.int64) << bits | clusters
    parts = [_lists_of(rows, entry) for rows in all_kmer_rows(database, entry)]
    with database.naming_damage():
        kept = max(ordered_map(lambda part: highest_kept_value(part, numbers), parts, threads))
        width = posting_width(max(kept << bits, int(fresh.values.max(initial=0))), bits)
        merged = _merged(
            parts, numbers, fresh, width, bits, entry.pattern.key_count, threads, progress
        )
        replace_rows(database, entry.pattern, merged, width, entry.frequency_scale)


def _lists_of(rows: KmerRows, entry: KmerTable) -> Lists:
    packed = np.append(rows.packed, np.zeros(WORD, np.uint8))
    keys = rows.keys.astype(np.int64)
    return Lists(keys, rows.sizes, packed, entry.posting_bytes, entry.target_bits)


def _merged(
    parts: list[Lists], numbers: NDArray[np.int32], fresh: Fresh, width: int, bits: int,
    key_count: int, threads: int | None, progress: Progress,
) -> Iterator[KmerRows]:  # fmt: skip
    filled = [part for part in parts if len(part.keys)] or parts[:1]
    bounds = [0, *(int(part.keys[0]) for part in filled[1:]), key_count]

    def merge(number: int) -> KmerRows:
        old, new = filled[number], between(fresh, bounds[number], bounds[number + 1])
        keys, sizes = np.empty((2, len(old.keys) + len(new.keys)), np.int64)
        packed = np.empty((len(old.packed) // old.width + len(new.keys)) * width + WORD, np.uint8)
        count = merge_lists(old, numbers, new, Lists(keys, sizes, packed, width, bits))
        return KmerRows(keys[:count], sizes[:count], packed[: sizes[:count].sum()])

    for done, rows in enumerate(ordered_map(merge, range(len(filled)), threads), 1):
        yield rows
        progress("Updating k-mers", done, len(filled))
