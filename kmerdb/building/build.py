"""Build a database from proteins and their clusters."""

from collections.abc import Sequence
from pathlib import Path

from kmerdb.building.cuts import write_cuts
from kmerdb.building.frequencies import write_frequencies
from kmerdb.building.seeds import seed_pattern, seed_rows
from kmerdb.building.staging import Stage
from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, label, refuse_to_overwrite
from kmerdb.formats.membership import read_membership
from kmerdb.progress import Progress, silent
from kmerdb.storage.database import Database
from kmerdb.storage.digest import record_digest
from kmerdb.storage.proteins import load_targets
from kmerdb.storage.publish import new_database
from kmerdb.storage.seed_rows import write_seed_rows
from kmerdb.vocabulary import DEFAULT_K, K_RANGE

# CD-HIT cuts ids to this length unless it is run with -d 0.
_CD_HIT_ID_LENGTH = 19


def build(
    path: PathLike,
    proteins: Sequence[PathLike],
    clusters: PathLike,
    *,
    k: int = DEFAULT_K,
    threads: int | None = None,
    replace: bool = False,
    progress: Progress = silent,
) -> None:
    """Write a new database. `clusters` is a representative/member table or a .clstr file."""
    if k not in K_RANGE:
        raise InputError(f"k must be from {K_RANGE[0]} to {K_RANGE[-1]}, not {k}")
    refuse_to_overwrite(path, *proteins, clusters)
    with new_database(path, replace) as database:
        _write_clusters(database, proteins, clusters, progress)
        write_kmer_tables(database, k, threads, progress)
        record_digest(database)


def _write_clusters(
    database: Database, proteins: Sequence[PathLike], clusters: PathLike, progress: Progress
) -> None:
    representative_of = read_membership(clusters)
    stage = Stage(database)
    stage.add_files(proteins, progress)
    if not (ids := stage.ids()):
        raise InputError(f"{', '.join(map(label, proteins))}: no proteins")
    _check_same_proteins(stage, ids, representative_of, label(clusters))
    progress("Writing proteins", 0, None)
    stage.write(representative_of)
    database.record(cluster_file=Path(clusters).name)


def _check_same_proteins(stage: Stage, ids: list[str], listed: dict[str, str], table: str) -> None:
    def others(missing: list[str]) -> str:
        return f" (and {len(missing) - 1:,} more)" if len(missing) > 1 else ""

    if unlisted := [name for name in ids if name not in listed]:
        first = unlisted[0]
        hint = "; run CD-HIT with -d 0 to keep whole ids" * (first[:_CD_HIT_ID_LENGTH] in listed)
        raise InputError(
            f"{table}: protein {first} of {stage.genome_of(first)}{others(unlisted)} "
            f"is in no cluster{hint}"
        )
    if unread := sorted(listed.keys() - ids):
        raise InputError(f"{table}: {unread[0]}{others(unread)} is in none of the protein files")


def write_kmer_tables(
    database: Database, k: int, threads: int | None = None, progress: Progress = silent
) -> None:
    """Write, or write anew, everything that the stored proteins and clusters determine."""
    targets = load_targets(database)
    pattern = seed_pattern(targets)
    write_seed_rows(
        database, pattern, seed_rows(targets, pattern, database.folder, threads, progress)
    )
    write_frequencies(database, targets, k, threads, progress)
    write_cuts(database, targets.residues, threads, progress)
