"""A user's names for clusters. They outrank all others, which stay in the file."""

from collections.abc import Mapping

from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, label
from kmerdb.formats.sheets import read_rows
from kmerdb.growing.remove import require_known
from kmerdb.storage.publish import small_edit

MAX_NAME_LENGTH = 1000


def read_names(path: PathLike) -> dict[str, str]:
    """From a table with a cluster and a name on each line."""
    names: dict[str, str] = {}
    for count, (number, cells) in enumerate(read_rows(path)):
        where = f"{label(path)}, line {number}"
        if len(cells) != 2 or not cells[0]:
            found = sum(map(bool, cells))
            raise InputError(f"{where}: expected two columns, cluster and name, but found {found}")
        if count == 0 and cells[0].lower().lstrip("#") in ("cluster", "id", "cluster_id"):
            continue
        if names.setdefault(cells[0], cells[1]) != cells[1]:
            raise InputError(f"{where}: {cells[0]} was given another name before")
    return names


def rename(path: PathLike, names: Mapping[str, str | None]) -> None:
    """Name clusters, all or none. None takes a user's name back."""
    given = [(cluster, _tidy(cluster, name)) for cluster, name in names.items() if name is not None]
    with small_edit(path) as database, database.using() as connection:
        require_known(database, "cluster", names, "SELECT id FROM cluster")
        connection.executemany(
            "DELETE FROM annotation WHERE cluster = ? AND origin = 'user'", zip(names)
        )
        connection.executemany(
            "INSERT INTO annotation (cluster, origin, name) VALUES (?, 'user', ?)", given
        )


def _tidy(cluster: str, name: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(
            f"the name for {cluster} must have 1 to {MAX_NAME_LENGTH:,} printable characters"
        )
    return name
