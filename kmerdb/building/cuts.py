"""Find the frequency method's default cuts by scoring decoys against the finished table."""

import numpy as np

from kmerdb.alphabet import Bytes
from kmerdb.classify.frequency import FrequencyScorer
from kmerdb.classify.queries import queries_of
from kmerdb.parallel import ordered_map
from kmerdb.progress import Progress
from kmerdb.simulate import decoys
from kmerdb.storage.database import Database
from kmerdb.vocabulary import Molecule

DECOY_SHARE = 0.01
LENGTHS = {
    Molecule.DNA: (30, 45, 60, 75, 90, 102, 126, 150, 201, 252, 300, 450),
    Molecule.PROTEIN: (10, 25, 50, 100, 200, 400, 1000, 3000),
}
_DECOYS = {Molecule.DNA: 5000, Molecule.PROTEIN: 1000}
_MOST_LETTERS = 900_000


def write_cuts(
    database: Database, residues: Bytes, threads: int | None, progress: Progress
) -> None:
    """`residues` is what decoys are made from: the proteins, or text like them."""
    scorer = FrequencyScorer(database)
    scorer.load_whole()

    def cut_for(kind: tuple[Molecule, int]) -> float:
        molecule, length = kind
        count = min(_DECOYS[molecule], _MOST_LETTERS // length)
        batch = decoys(np.random.default_rng(length), residues, count, length, molecule)
        scores = scorer.best(queries_of(batch))["most_support"]
        return float(np.sort(scores)[-int(DECOY_SHARE * count) - 1])

    kinds = [(molecule, length) for molecule, lengths in LENGTHS.items() for length in lengths]
    database.rows("DELETE FROM frequency_cut")
    for done, cut in enumerate(ordered_map(cut_for, kinds, threads)):
        molecule, length = kinds[done]
        database.rows("INSERT INTO frequency_cut VALUES (?, ?, ?)", molecule.value, length, cut)
        progress("Scoring decoys", done + 1, len(kinds))
