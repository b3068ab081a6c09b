"""Bring the seed table up to date, finding seeds only where the model changed."""

from collections.abc import Iterator

import numpy as np

from kmerdb.alphabet import Bytes, Integers
from kmerdb.building.seeds import seed_pattern, seed_postings, seed_rows
from kmerdb.growing.change import Change, Flags, between
from kmerdb.kernels.merge import (
    GONE,
    STRETCH_PAGE_BITS,
    Fresh,
    Moves,
    SeedRow,
    merge_seeds,
    move_positions,
)
from kmerdb.kernels.seeds import (
    DIRECTORY_BYTES,
    FLANK_BYTES,
    KEYS_PER_ROW,
    POSTING_BYTES,
    seed_rules,
)
from kmerdb.parallel import ordered_map
from kmerdb.progress import Progress
from kmerdb.storage.catalog import KmerTable
from kmerdb.storage.database import Database
from kmerdb.storage.seed_rows import StoredSeedRows, write_seed_rows

_ROWS_AT_ONCE = 50
_DROP = -(1 << 40)


def update_seeds(
    database: Database, entry: KmerTable, change: Change, threads: int | None, progress: Progress
) -> None:
    targets, is_fresh = change.after.targets, change.in_new_surroundings()
    pattern = seed_pattern(targets)
    if pattern != entry.pattern or not change.is_small(is_fresh):
        rows = seed_rows(targets, pattern, database.folder, threads, progress)
    else:
        stored, rules = StoredSeedRows(database), seed_rules(pattern)
        stored.fetch()
        fresh = change.fresh_postings(is_fresh, lambda block: seed_postings(targets, rules, block))
        rows = _merged_rows(stored, _moves(change, is_fresh), fresh, threads, progress)
    with database.naming_damage():
        write_seed_rows(database, pattern, rows)


def _moves(change: Change, is_fresh: Flags) -> Moves:
    numbers, starts = change.new_numbers(is_fresh), change.before.starts
    shifts = np.where(numbers == GONE, _DROP, change.after.starts[numbers] - starts[:-1])
    lasts = np.flatnonzero(np.diff(shifts, append=_DROP - 1))
    ends = starts[lasts + 1]
    pages = np.arange(0, ends[-1], 1 << STRETCH_PAGE_BITS)
    return Moves(ends, shifts[lasts], np.searchsorted(ends, pages, "right").astype(np.int32))


def _merged_rows(
    stored: StoredSeedRows, moves: Moves, fresh: Fresh, threads: int | None, progress: Progress
) -> Iterator[tuple[int, Bytes]]:
    def merged(number: int) -> Bytes:
        start, size = stored.index.rows[number].tolist()
        blob = stored.index.blobs[start:][: DIRECTORY_BYTES + size * POSTING_BYTES]
        lowest = number * KEYS_PER_ROW
        return _merged_blob(
            blob, size, moves, lowest, between(fresh, lowest, lowest + KEYS_PER_ROW)
        )

    def some_rows(numbers: Integers) -> list[tuple[int, Bytes]]:
        return [(number, merged(number)) for number in numbers.tolist()]

    count = len(stored.index.rows)
    parts = np.array_split(np.arange(count), count // _ROWS_AT_ONCE + 1)
    for done, rows in enumerate(ordered_map(some_rows, parts, threads), 1):
        yield from (row for row in rows if len(row[1]) > DIRECTORY_BYTES)
        progress("Updating seeds", done, len(parts))


def _merged_blob(blob: Bytes, size: int, moves: Moves, lowest: int, fresh: Fresh) -> Bytes:
    parts = np.split(blob, [DIRECTORY_BYTES, DIRECTORY_BYTES + size * FLANK_BYTES])
    old = SeedRow(parts[0].view("<u4"), parts[1].view("<u2"), parts[2].view("<u4"))
    moved, room = np.empty(size, np.int64), size + len(fresh.keys) + 1
    out = SeedRow(np.empty_like(old.directory), np.empty(room, "<u2"), np.empty(room, "<u4"))
    move_positions(moves, old.positions, moved)
    merge_seeds(old, moved, lowest, fresh, out)
    kept = out.directory, out.flanks[: out.directory[-1]], out.positions[: out.directory[-1]]
    return np.concatenate([part.view(np.uint8) for part in kept])
