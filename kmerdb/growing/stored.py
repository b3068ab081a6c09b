"""Read the k-mer tables as they were, and digest rows so that they need no second reading."""

import contextlib
import queue
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from kmerdb.alphabet import Bytes, Pattern
from kmerdb.formats.tables import Numbers, Table
from kmerdb.kernels.kmers import WORD
from kmerdb.kernels.merge import Lists
from kmerdb.storage.database import Database
from kmerdb.storage.digest import digest_of_chunks, recorded_digests
from kmerdb.storage.kmer_rows import KmerRows, all_kmer_rows, frequency_entry
from kmerdb.storage.schema import own_tables
from kmerdb.storage.seed_rows import is_sound_row

# What `storage.digest` would select from some rows: a column's types, sizes and values in turn.
Chunk = tuple[Any, ...]


def _chunk(table: str, **streams: Chunk) -> Chunk:
    return tuple(data for column in own_tables()[table].column_types for data in streams[column])


def kmer_chunk(pattern: Pattern, rows: KmerRows) -> Chunk:
    count, sizes = len(rows.keys), Table({"": Numbers(rows.sizes)}).to_tsv().replace(b"\n", b",")
    spelled = pattern.spell(rows.keys.astype(np.int32)).ravel()
    kmers = b"text" * count, b"%d," % pattern.k * count, spelled
    return _chunk("kmer", kmer=kmers, postings=(b"blob" * count, sizes, rows.packed))


def seed_chunk(number: int, blob: Bytes) -> Chunk:
    return _chunk("seed", number=(b"%d," % number,), postings=(b"blob", b"%d," % len(blob), blob))


class Hasher(contextlib.AbstractContextManager["Hasher"]):
    """Digests chunks in a thread of its own, while they are also used otherwise."""

    def __init__(self) -> None:
        self._chunks: queue.SimpleQueue[Chunk | None] = queue.SimpleQueue()
        self._pool = ThreadPoolExecutor(1)
        self._digest = self._pool.submit(digest_of_chunks, iter(self._chunks.get, None))

    def add(self, chunk: Chunk) -> None:
        self._chunks.put(chunk)

    def digest(self) -> str:
        """Ask only after the end of the `with` block."""
        return self._digest.result()

    def __exit__(self, *_: object) -> None:
        self._chunks.put(None)
        self._pool.shutdown()


def require_digest(database: Database, table: str, found: str) -> None:
    """A new digest must not vouch for old damage. A database still being built has none yet."""
    if recorded_digests(database).get(table, found) != found:
        raise database.damage(f"the table {table} does not match its digest")


def load_lists(database: Database) -> list[Lists]:
    """The frequency table, in parts."""
    entry, parts = frequency_entry(database), []

    def chunks() -> Iterator[Chunk]:
        for rows in all_kmer_rows(database, entry):
            packed, keys = np.append(rows.packed, np.zeros(WORD, np.uint8)), rows.keys.astype(int)
            parts.append(Lists(keys, rows.sizes, packed, entry.posting_bytes, entry.target_bits))
            yield kmer_chunk(entry.pattern, rows)

    require_digest(database, "kmer", digest_of_chunks(chunks()))
    return parts


def seed_blobs(database: Database, numbers: range) -> dict[int, Bytes]:
    """Those of some rows that the seed table has."""
    blobs = {}
    for number, stored in database.rows(
        """SELECT number, CAST(postings AS BLOB) FROM seed
           WHERE number >= ? AND number < ? ORDER BY number""",
        numbers.start, numbers.stop,
    ):  # fmt: skip
        blobs[number] = np.frombuffer(stored or b"", np.uint8)
        if not is_sound_row(blobs[number]):
            raise database.damage(f"row {number} of the seed table is malformed")
    return blobs
