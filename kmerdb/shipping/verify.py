"""Check a database from its pages up. Digests find any accident; the rest, a file made wrong."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import apsw

from kmerdb.errors import DamageError, DatabaseError
from kmerdb.formats.files import PathLike
from kmerdb.shipping import blobs
from kmerdb.storage.database import Database
from kmerdb.storage.digest import altered_tables, content_digest
from kmerdb.storage.schema import own_tables, quoted

_MOST_FAULTS = 10
# Each query finds the id of a row that breaks the rule.
_RULES = {
    "cluster {} is not numbered in order of id": """
        SELECT this.id FROM cluster AS this
        LEFT JOIN cluster AS before ON before.number = this.number - 1
        WHERE this.number != 0 AND (before.id < this.id) IS NOT true""",
    "protein {} is not numbered cluster by cluster": """
        SELECT this.id FROM protein AS this
        LEFT JOIN protein AS before ON before.number = this.number - 1
        WHERE this.number != 0 AND (before.cluster <= this.cluster) IS NOT true""",
    "cluster {} has the wrong size or representative": """
        SELECT id FROM cluster
        WHERE size IS NOT (SELECT count(*) FROM protein WHERE protein.cluster = cluster.id)
        OR representative IS NOT (
            SELECT id FROM protein WHERE protein.cluster = cluster.id ORDER BY number LIMIT 1)""",
    "cluster {} has the wrong length": """
        SELECT cluster.id FROM cluster CROSS JOIN protein ON protein.id = representative
        WHERE length != octet_length(sequence)""",
    **{
        f"{table} {{}} does not lie within its parent": f"""
            SELECT this.{key} FROM {table} AS this
            LEFT JOIN {table} AS above ON above.{key} = this.parent
            WHERE this.last < this.number OR this.last > (SELECT max(number) FROM {table})
            OR above.number >= this.number OR above.last < this.last"""
        for table, key in (("taxon", "name"), ("hog", "id"))
    },
    "the HOG of protein {} is not in its cluster": """
        SELECT protein.id FROM hog_member CROSS JOIN hog ON hog.id = hog_member.hog
        CROSS JOIN protein ON protein.id = hog_member.protein WHERE family != cluster""",
}


class Report(NamedTuple):
    """The faults that each check found."""

    name: str
    faults: dict[str, list[str]]
    digest: str
    left_out: list[str]

    def require_sound(self) -> None:
        if faults := [fault for found in self.faults.values() for fault in found]:
            others = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
            raise DamageError(f"{self.name} is damaged: {faults[0]}{others}")


def verify(path: PathLike, threads: int | None = None) -> Report:
    with Database.open(path) as database:
        database.threads = threads
        faults = dict(zip(_CHECKS, database.read_each(_run, list(_CHECKS.values())), strict=True))
        digest = database.provenance().get("digest", "")
        return Report(database.name, faults, digest, database.left_out())


def blame_damage(words: Iterable[str]) -> None:
    """After an unforeseen exception: if a command's word is a damaged database, say that instead.

    SQLite lets any column hold any type, and look-ups do not test every value that they read.
    """
    for path in filter(os.path.isfile, words):
        try:
            report = verify(path)
        except DatabaseError:
            continue
        report.require_sound()


def require_consistent(database: Database) -> None:
    """The checks of the rows from which the k-mer tables are made."""
    for check in (_references, _rows):
        for fault in check(database):
            raise database.damage(fault)


def _run(database: Database, check: Callable[[Database], Iterator[str]]) -> list[str]:
    # The checks run side by side already, and this thread holds the connection.
    database.threads, faults = 1, []
    try:
        with database.using():
            for found in check(database):
                faults.append(found)
    except DatabaseError as fault:
        faults.append(str(fault))
    return [fault.removeprefix(f"{database.name} is damaged: ") for fault in faults[:_MOST_FAULTS]]


def _integrity(database: Database) -> Iterator[str]:
    try:
        rows = database.connection.execute(f"PRAGMA integrity_check({_MOST_FAULTS})").fetchall()
    except apsw.SQLError:
        # A user's table may need a function or collation that only their own program has.
        sql = "SELECT * FROM pragma_integrity_check(?)"
        rows = [row for name in own_tables() for row in database.rows(sql, name)]
    lines = (line for (text,) in rows for line in str(text).splitlines())
    yield from (line for line in lines if line != "ok" and not line.startswith("***"))


def _references(database: Database) -> Iterator[str]:
    for name in own_tables():
        sql = "SELECT parent, count(*) FROM pragma_foreign_key_check(?) GROUP BY parent"
        for parent, count in database.rows(sql, name):
            yield f"rows of {name} refer to a {parent} that does not exist: {count:,}"


def _rows(database: Database) -> Iterator[str]:
    for table in own_tables().values():
        wrong = [
            f"typeof({quoted(column)}) NOT IN ('{kind.lower()}', 'null')"
            for column, kind in table.column_types.items()
            if kind and "postings" not in table.column_types
        ]
        if wrong and database.rows(
            f"SELECT 1 FROM {table.name} WHERE {' OR '.join(wrong)} LIMIT 1"
        ):
            yield f"a value in {table.name} has the wrong type"
    for fault, sql in _RULES.items():
        for (culprit,) in database.rows(f"{sql} LIMIT 1"):
            yield fault.format(culprit)


def _digests(database: Database) -> Iterator[str]:
    for name in altered_tables(database):
        yield f"the table {name} does not match its digest"
    if database.provenance().get("digest") != content_digest(database):
        yield "the content digest does not match those of the tables"


# The slowest come first.
_CHECKS = {
    "integrity": _integrity,
    "digest": _digests,
    "blobs": blobs.faults,
    "rows": _rows,
    "references": _references,
}
