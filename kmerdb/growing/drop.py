"""Take proteins or whole clusters out of a database."""

from collections.abc import Collection

from kmerdb.errors import InputError
from kmerdb.growing.revise import load_layout, revising
from kmerdb.progress import Progress, silent
from kmerdb.storage.database import Database


def drop(
    database: Database, *, proteins: Collection[str] = (), clusters: Collection[str] = (),
    threads: int | None = None, progress: Progress = silent,
) -> None:  # fmt: skip
    """From the database of `edited_copy` or `new_database`. Users' tables are left alone."""
    with revising(database, load_layout(database), threads, progress) as revision:
        revision.delete(proteins, clusters)
        if not database.row_count("cluster"):
            raise InputError(f"{database.name}: no cluster would be left")
