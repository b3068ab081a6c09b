"""The SQL in schema/, as sqlite-utils migrations: one folder, and one migration, per version."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING

import apsw

from kmerdb.resources import shipped

if TYPE_CHECKING:
    import sqlite_utils

APPLICATION_ID = int.from_bytes(b"kmdb", "big")
FORMAT_VERSION = 1
PAGE_SIZE = 16384


def _script(version: int) -> str:
    folder = shipped("schema")
    return "\n".join(path.read_text("utf-8") for path in sorted(folder.glob(f"v{version}/*.sql")))


def _migrate_to(version: int, database: "sqlite_utils.Database") -> None:
    database.executescript(_script(version))
    database.execute(f"PRAGMA user_version = {version}")


def apply_migrations(path: Path) -> None:
    """Bring an empty or older file to the current format.

    sqlite-utils uses another copy of SQLite than apsw does, and two copies in one process break
    each other's locks. So nothing else may have the file open.
    """
    import sqlite_utils

    migrations = sqlite_utils.Migrations("kmerdb")
    for version in range(1, FORMAT_VERSION + 1):
        migrations(name=f"v{version}")(functools.partial(_migrate_to, version))  # type: ignore[type-var]
    database = sqlite_utils.Database(path, execute_plugins=False)
    try:
        database.execute(f"PRAGMA page_size = {PAGE_SIZE}")
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        migrations.apply(database)
    finally:
        database.close()


def definitions(connection: apsw.Connection) -> dict[str, str]:
    """The SQL of each table, index and view, by name."""
    rows = connection.execute("SELECT name, sql FROM main.sqlite_schema WHERE sql IS NOT NULL")
    return {str(name): str(sql) for name, sql in rows}


@functools.cache
def expected_definitions() -> dict[str, str]:
    connection = apsw.Connection(":memory:")
    for version in range(1, FORMAT_VERSION + 1):
        connection.execute(_script(version)).fetchall()
    return definitions(connection)
