"""Write a database under a temporary name, and give it the real one only when it is whole."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import apsw

from kmerdb import __version__
from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, temporary_beside
from kmerdb.storage.database import Database
from kmerdb.storage.schema import apply_migrations


@contextlib.contextmanager
def new_database(path: PathLike, replace: bool = False) -> Iterator[Database]:
    """An empty database in an open transaction. It has a throwaway schema named `scratch`."""
    _refuse_existing(path, replace)
    target = os.path.realpath(path)
    with temporary_beside(target) as temporary:
        apply_migrations(temporary)
        with _bulk_writer(temporary, str(path)) as database:
            yield database
        _refuse_existing(path, replace)
        _publish(temporary, target)


def _refuse_existing(path: PathLike, replace: bool) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is not a regular file")
    if os.path.exists(path) and not replace:
        raise InputError(f"{path} exists already; pass --force to replace it")


@contextlib.contextmanager
def _bulk_writer(temporary: Path, name: str) -> Iterator[Database]:
    """No journal is needed: a failure discards the whole file."""
    with (
        temporary_beside(temporary) as scratch,
        Database(apsw.Connection(str(temporary.absolute())), name) as database,
        database.using() as connection,
    ):
        connection.execute("ATTACH ? AS scratch", (str(scratch.absolute()),))
        for schema in ("main", "scratch"):
            for pragma, value in (
                ("journal_mode", "off"),
                ("synchronous", 0),
                ("cache_size", -65536),
            ):
                connection.pragma(pragma, value, schema=schema)
        connection.execute("BEGIN")
        # A handle of its own, whose lock the caller's threads can take.
        yield Database(connection, name)
        database.record(kmerdb_version=__version__)
        connection.execute("COMMIT")


def _publish(temporary: Path, target: str) -> None:
    with open(temporary, "rb+") as written:
        os.fsync(written.fileno())
    temporary.replace(target)
