"""Stream files through a classifier into a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kmerdb.classify.model import Model
from kmerdb.classify.settings import Settings
from kmerdb.formats.files import PathLike, open_output, refuse_to_overwrite, require_files
from kmerdb.parallel import ordered_map
from kmerdb.progress import Progress, silent
from kmerdb.storage.database import Database
from kmerdb.vocabulary import Method, Molecule


@dataclass
class Summary:
    method: Method
    digest: str
    queries: int = 0
    assigned: int = 0


def classify_files(
    path: PathLike,
    files: Sequence[PathLike],
    output: PathLike | None,
    settings: Settings,
    *,
    molecule: Molecule | None = None,
    unassigned: bool = False,
    threads: int | None = None,
    batch_size: int = 8192,
    progress: Progress = silent,
) -> Summary:
    refuse_to_overwrite(output, path, *files)
    require_files(files)
    with Database.open(path) as database, open_output(output) as out:
        database.threads = threads
        model = Model(database)
        with model.warming_up(settings.method):
            from kmerdb.classify.classifier import Classifier
            from kmerdb.formats.sequences import Sequences, read_sequences
            from kmerdb.formats.tables import header_line

            classifier = Classifier(model, settings)

        def work(batch: Sequences) -> tuple[int, int, bytes]:
            calls = classifier.classify(batch)
            table = calls.table if unassigned else calls.assigned()
            return len(batch), int(np.count_nonzero(calls.clusters >= 0)), table.to_tsv()

        batches = (
            batch
            for file in files
            for chunk in read_sequences(file, molecule)
            for batch in chunk.split(batch_size)
        )
        summary = Summary(classifier.method, str(database.provenance().get("digest", "")))
        out.write(header_line(classifier.column_names))
        for queries, assigned, rows in ordered_map(work, batches, threads):
            out.write(rows)
            summary.queries += queries
            summary.assigned += assigned
            progress("Classifying", summary.queries, None)
        return summary
