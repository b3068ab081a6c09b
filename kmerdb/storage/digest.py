"""A digest of the model's content, by which results can be traced to it."""

import hashlib

from kmerdb.storage.database import Database
from kmerdb.storage.proteins import column_chunks

_COLUMNS = {"cluster": ("id", "name", "size"), "protein": ("id", "sequence")}


def record_digest(database: Database) -> None:
    digest = hashlib.sha256(repr(database.rows("SELECT * FROM kmer_table")).encode())
    for table, columns in _COLUMNS.items():
        for column in columns:
            for chunk in column_chunks(database, table, column, "\n"):
                digest.update(chunk)
    database.record(digest=digest.hexdigest())
