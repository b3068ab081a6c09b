"""The `seed` table. Rows are read when a query first needs them, and then kept."""

import threading
from collections.abc import Iterable

import numpy as np

from kmerdb.alphabet import SEED_CLASSES, Bytes, Integers, Pattern
from kmerdb.errors import DatabaseError
from kmerdb.kernels.seeds import (
    DIRECTORY_BYTES,
    KEYS_PER_ROW,
    POSITION_BYTES,
    POSTING_BYTES,
    SLACK,
    SeedIndex,
)
from kmerdb.storage.catalog import KmerTable, read_entry, write_entry
from kmerdb.storage.database import Database

TABLE = "seed"


def write_seed_rows(
    database: Database, pattern: Pattern, rows: Iterable[tuple[int, Bytes]]
) -> None:
    database.rows("DELETE FROM seed")
    seeds = postings = 0
    for number, blob in rows:
        database.rows("INSERT INTO seed VALUES (?, ?)", number, blob.data)
        directory = blob[:DIRECTORY_BYTES].view("<u4")
        seeds += int(np.count_nonzero(np.diff(directory)))
        postings += int(directory[-1])
    entry = KmerTable(TABLE, pattern, True, seeds, postings, POSTING_BYTES, 8 * POSITION_BYTES)
    write_entry(database, entry)


class SeedRows:
    """A `SeedIndex` that fills as needed. An unread or absent row points at an empty directory."""

    def __init__(self, pattern: Pattern, postings: int) -> None:
        self.pattern = pattern
        rows = pattern.key_count // KEYS_PER_ROW
        size = (rows + 1) * DIRECTORY_BYTES + postings * POSTING_BYTES
        # Memory is only taken as it is written.
        self.index = SeedIndex(np.zeros(size + SLACK, np.uint8), np.zeros((rows, 2), np.int64))
        self._free = DIRECTORY_BYTES

    @property
    def is_complete(self) -> bool:
        return True

    def fetch(self, keys: Integers | None = None) -> None:
        """Make sure that the index holds these seeds, or all."""

    def add(self, number: int, blob: Bytes) -> None:
        self._room_for(len(blob))[:] = blob
        self._enter(number, len(blob))

    def _room_for(self, size: int) -> Bytes:
        return self.index.blobs[self._free : min(self._free + size, len(self.index.blobs) - SLACK)]

    def _enter(self, number: int, size: int) -> None:
        self.index.rows[number] = self._free, (size - DIRECTORY_BYTES) // POSTING_BYTES
        self._free += size


class StoredSeedRows(SeedRows):
    def __init__(self, database: Database) -> None:
        entry = read_entry(database, TABLE)
        if entry is None:
            raise DatabaseError(f"{database.name} has no seed table, which this method needs")
        if entry.pattern.classes != SEED_CLASSES or not 4 <= entry.pattern.k <= 8:
            raise database.damage("the seed table has an unknown pattern")
        super().__init__(entry.pattern, entry.postings)
        self._database, self._lock = database, threading.Lock()
        self._unread = np.ones(len(self.index.rows), np.bool_)

    @property
    def is_complete(self) -> bool:
        return not self._unread.any()

    def fetch(self, keys: Integers | None = None) -> None:
        with self._lock, self._database.using() as connection:
            wanted = (
                np.flatnonzero(self._unread) if keys is None else np.unique(keys // KEYS_PER_ROW)
            )
            wanted = wanted[self._unread[wanted]]
            present = connection.execute(
                "SELECT number FROM seed WHERE number IN (SELECT value FROM json_each(?))",
                (str(wanted.tolist()),),
            )
            for (number,) in present.fetchall():
                with connection.blob_open("main", TABLE, "postings", number, False) as blob:  # type: ignore[arg-type]
                    room = self._room_for(blob.length())
                    blob.read_into(room.data)
                    if len(room) != blob.length() or not _is_sound(room):
                        raise self._database.damage(
                            f"row {number!r} of the seed table is malformed"
                        )
                self._enter(number, len(room))  # type: ignore[arg-type]
            self._unread[wanted] = False


def _is_sound(blob: Bytes) -> bool:
    """Positions are checked where they are used; this covers every other index."""
    if len(blob) < DIRECTORY_BYTES:
        return False
    directory = blob[:DIRECTORY_BYTES].view("<u4")
    fills_blob = DIRECTORY_BYTES + POSTING_BYTES * int(directory[-1]) == len(blob)
    return fills_blob and not (directory[1:] < directory[:-1]).any()
