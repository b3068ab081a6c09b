"""Change the proteins of an open database, and then everything that is derived from them."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from kmerdb.building.cuts import write_cuts
from kmerdb.formats.files import PathLike
from kmerdb.growing.change import Change, Layout
from kmerdb.growing.frequencies import update_frequencies
from kmerdb.growing.rows import Revision
from kmerdb.growing.seeds import update_seeds
from kmerdb.progress import Progress
from kmerdb.storage.catalog import read_entry
from kmerdb.storage.database import Database
from kmerdb.storage.digest import recorded_digests, require_intact
from kmerdb.storage.proteins import load_targets
from kmerdb.storage.publish import edited_copy

_LARGE_TABLES = {"cluster", "protein", "protein_origin", "kmer", "seed"}


@contextlib.contextmanager
def editing(path: PathLike, threads: int | None) -> Iterator[Database]:
    """`edited_copy`, with the original checked against its digests while the edit goes on."""
    with edited_copy(path) as database, ThreadPoolExecutor(1) as pool:
        database.threads = threads
        check = pool.submit(_check_original, path)
        database.renewed.update(_LARGE_TABLES)
        try:
            yield database
        except Exception:
            # Damage explains a failure best.
            check.result()
            raise
        check.result()


def _check_original(path: PathLike) -> None:
    with Database.open(path) as original:
        original.threads = 1
        require_intact(original, recorded_digests(original).keys() & _LARGE_TABLES)


def load_layout(database: Database) -> Layout:
    return Layout.of(load_targets(database), database.row_count("cluster"))


@contextlib.contextmanager
def revising(
    database: Database, before: Layout, threads: int | None, progress: Progress
) -> Iterator[Revision]:
    """Afterwards the tables are those of a fresh build with the same clusters."""
    database.require_whole()
    revision = Revision(database)
    yield revision
    progress("Writing proteins", 0, None)
    renumbering = revision.finish()
    if renumbering.is_nothing(len(before.firsts) - 1):
        return
    change = Change(before, load_layout(database), renumbering)
    if entry := read_entry(database, "seed"):
        update_seeds(database, entry, change, threads, progress)
    if entry := read_entry(database, "kmer"):
        update_frequencies(database, entry, change, threads, progress)
        if entry.rebuildable:
            write_cuts(database, change.after.targets.residues, threads, progress)
