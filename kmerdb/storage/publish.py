"""Write a database under a temporary name, and give it the real one only when it is whole."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import apsw

from kmerdb import __version__
from kmerdb.errors import DatabaseError, InputError
from kmerdb.formats.files import PathLike, temporary_beside
from kmerdb.storage.database import Database
from kmerdb.storage.schema import apply_migrations


@contextlib.contextmanager
def new_database(path: PathLike, replace: bool = False) -> Iterator[Database]:
    """An empty database in an open transaction. It has a throwaway schema named `scratch`."""
    _refuse_existing(path, replace)
    target = os.path.realpath(path)
    with writer_lock(path), temporary_beside(target) as temporary:
        apply_migrations(temporary)
        with _bulk_writer(temporary, str(path)) as database:
            yield database
        _refuse_existing(path, replace)
        _publish(temporary, target)


@contextlib.contextmanager
def edited_copy(path: PathLike) -> Iterator[Database]:
    """For large edits: like `new_database`, but it starts as a copy, and replaces the file."""
    target = os.path.realpath(path)
    with small_edit(path), temporary_beside(target) as temporary:
        with (
            Database.open(path) as original,
            original.using() as source,
            contextlib.closing(apsw.Connection(str(temporary))) as copy,
        ):
            copy.pragma("journal_mode", "off")
            copy.pragma("synchronous", 0)
            with copy.backup("main", source, "main") as backup:
                backup.step()
        shutil.copymode(target, temporary)
        with _bulk_writer(temporary, str(path)) as database:
            yield database
        _publish(temporary, target)


@contextlib.contextmanager
def small_edit(path: PathLike) -> Iterator[Database]:
    """The file itself, in one transaction."""
    with writer_lock(path), Database.open(path, writable=True) as database:
        database.rows("BEGIN IMMEDIATE")
        yield database
        database.rows("COMMIT")


@contextlib.contextmanager
def writer_lock(path: PathLike) -> Iterator[None]:
    """Keep other kmerdb writers out. The lock outlasts a rename of the database, but no process."""
    target = Path(os.path.realpath(path))
    lock_path = target.with_name(f".{target.name}.lock")
    try:
        lock = open(lock_path, "ab")  # noqa: SIM115
    except OSError as fault:
        raise InputError(f"{path}: cannot write here: {fault.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = os.path.samestat(os.fstat(lock.fileno()), lock_path.stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        if not is_ours:
            raise DatabaseError(f"{path}: another kmerdb command is writing it")
        try:
            yield
        finally:
            lock_path.unlink(missing_ok=True)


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
