"""Write a compact copy of a database: whole, a subset, or slim."""

from pathlib import Path

from kmerdb.formats.files import PathLike, refuse_to_overwrite, temporary_beside
from kmerdb.growing.rows import LISTED, listed
from kmerdb.progress import Progress, silent
from kmerdb.shipping.derived import leave_out_derived, rebuildable_tables
from kmerdb.shipping.selection import Criteria, Selection, select
from kmerdb.storage.database import Database
from kmerdb.storage.digest import recorded_digests, require_intact
from kmerdb.storage.drafts import copy_pages, writing_draft
from kmerdb.storage.publish import new_file


def export_database(
    path: PathLike,
    output: PathLike,
    criteria: Criteria | None = None,
    *,
    slim: bool = False,
    threads: int | None = None,
    replace: bool = False,
    progress: Progress = silent,
) -> None:
    """Users' own tables and views are copied as they are."""
    refuse_to_overwrite(output, path)
    with Database.open(path) as source, new_file(output, replace) as target:
        source.threads = threads
        selection = select(source, criteria or Criteria())
        is_subset = selection != Selection()
        if is_subset:
            source.require_whole()
        progress("Checking digests", 0, None)
        unused = rebuildable_tables(source) if slim and not is_subset else ()
        require_intact(source, recorded_digests(source).keys() - unused)
        if not is_subset and not slim:
            _compact(source, target, str(output), progress)
            return
        with temporary_beside(target) as edited:
            progress("Copying", 0, None)
            copy_pages(source, edited, str(output))
            with writing_draft(edited, str(output)) as database:
                database.threads = threads
                if is_subset:
                    _keep_only(database, selection, progress)
                if slim:
                    leave_out_derived(database)
            with Database.open(edited) as finished:
                _compact(finished, target, str(output), progress)


def _keep_only(database: Database, selection: Selection, progress: Progress) -> None:
    from kmerdb.growing.drop import drop

    def others(table: str, kept: set[str] | None) -> list[str]:
        sql = f"SELECT id FROM {table} WHERE id NOT IN {LISTED}"
        return [] if kept is None else [row[0] for row in database.rows(sql, listed(kept))]

    database.record(subset_of=database.provenance().get("digest", ""))
    clusters, proteins = map(others, ("cluster", "protein"), selection)
    drop(
        database, proteins=proteins, clusters=clusters, threads=database.threads, progress=progress
    )


def _compact(database: Database, target: Path, name: str, progress: Progress) -> None:
    """The copy has no free pages, and so no trace of deleted rows."""
    progress("Compacting", 0, None)
    database.name = name
    database.rows("VACUUM INTO ?", str(target))
    # The tables' sizes have changed, and a draft ends by recording them.
    with writing_draft(target, name):
        pass
