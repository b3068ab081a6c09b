"""An open database. A file may come from anyone, so nothing in it is taken on trust."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import apsw

from kmerdb.errors import DamageError, DatabaseError
from kmerdb.parallel import ordered_map, usable_cores
from kmerdb.storage import schema

Part = TypeVar("Part")
Result = TypeVar("Result")
_MOST_READERS = 4


class Database:
    """One connection, which threads may share, and the name that messages give its file."""

    def __init__(self, connection: apsw.Connection, name: str) -> None:
        self.connection, self.name = connection, name
        self.threads: int | None = None
        self._identity: int | None = None
        self._lock = threading.RLock()

    @classmethod
    def open(cls, path: str | os.PathLike[str], writable: bool = False) -> Self:
        """Readers never write, and see one state of the file even if it is replaced."""
        if not os.path.isfile(path):
            raise DatabaseError(f"{path}: no such database file")
        flags = apsw.SQLITE_OPEN_READWRITE if writable else apsw.SQLITE_OPEN_READONLY
        try:
            inode = os.stat(path).st_ino
            connection = apsw.Connection(os.path.abspath(path), flags)
        except apsw.Error as fault:
            raise DatabaseError(f"{path}: {fault}") from None
        connection.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
        connection.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
        connection.set_busy_timeout(30_000)
        database = cls(connection, str(path))
        database._identity = inode if os.stat(path).st_ino == inode else None
        try:
            database._check_format()
        except BaseException:
            database.close()
            raise
        return database

    def _check_format(self) -> None:
        if self.value("PRAGMA application_id") != schema.APPLICATION_ID:
            raise DatabaseError(f"{self.name}: not a kmerdb database")
        version = self.value("PRAGMA user_version")
        if version > schema.FORMAT_VERSION:
            raise DatabaseError(
                f"{self.name}: made by a newer kmerdb (format {version}; this one reads up to "
                f"{schema.FORMAT_VERSION}). Upgrade kmerdb"
            )
        with self.using() as connection:
            found = schema.definitions(connection)
        for name, definition in schema.expected_definitions().items():
            if found.get(name) != definition:
                raise self.damage(f"{name} is missing or was redefined")

    def damage(self, what: str) -> DamageError:
        return DamageError(f"{self.name} is damaged: {what}")

    @contextlib.contextmanager
    def naming_damage(self) -> Iterator[None]:
        """Kernels raise `DamageError` without knowing the file; this adds its name."""
        try:
            yield
        except DamageError as fault:
            raise (fault if str(fault).startswith(self.name) else self.damage(str(fault))) from None

    @contextlib.contextmanager
    def using(self) -> Iterator[apsw.Connection]:
        """The connection, for this thread alone, with SQLite's complaints made readable."""
        with self._lock:
            try:
                yield self.connection
            except apsw.NotADBError:
                raise DatabaseError(f"{self.name}: not a kmerdb database") from None
            except (apsw.CorruptError, UnicodeDecodeError) as fault:
                raise self.damage(str(fault)) from None
            except apsw.Error as fault:
                raise DatabaseError(f"{self.name}: {fault}") from None

    def rows(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        with self.using() as connection:
            return connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first value of the first row, or None."""
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def read_in_parts(
        self, read: Callable[["Database", Part], Result], parts: Iterable[Part]
    ) -> Iterator[Result]:
        """`read` each part, in order of results, sharing the work among `threads` connections."""
        with contextlib.ExitStack() as stack:
            readers: queue.SimpleQueue[Database] = queue.SimpleQueue()
            for reader in (self, *map(stack.enter_context, self._twins())):
                readers.put(reader)

            def work(part: Part) -> Result:
                reader = readers.get()
                try:
                    with reader.using():
                        return read(reader, part)
                finally:
                    readers.put(reader)

            yield from ordered_map(work, parts, readers.qsize())

    def _twins(self) -> Iterator["Database"]:
        """More connections to the same file, unless it is being written or has been replaced."""
        if self._identity is None or not self.connection.readonly("main"):
            return
        for _ in range(min(self.threads or usable_cores(), _MOST_READERS) - 1):
            try:
                twin = Database.open(self.connection.filename)
            except DatabaseError:
                return
            if twin._identity != self._identity:
                twin.close()
                return
            twin.name = self.name
            yield twin

    def row_count(self, numbered_table: str) -> int:
        """The rows of `cluster` or `protein`, without a scan."""
        count = self.value(f"SELECT coalesce(max(number) + 1, 0) FROM {numbered_table}")
        if not 0 <= count <= self.size:
            raise self.damage(f"the numbers in {numbered_table} are out of range")
        return int(count)

    @property
    def size(self) -> int:
        """In bytes. No count that the file states can exceed it."""
        return int(self.value("PRAGMA page_count") * self.value("PRAGMA page_size"))

    @property
    def folder(self) -> Path:
        return Path(self.connection.filename).parent

    def provenance(self) -> dict[str, str]:
        return dict(self.rows("SELECT key, value FROM provenance"))

    def record(self, **facts: object) -> None:
        """Add facts to the provenance."""
        for key, value in facts.items():
            self.rows("INSERT OR REPLACE INTO provenance VALUES (?, ?)", key, str(value))

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
