"""Write examples/data: simulated protein families of three made-up genomes, and reads.

The sequences are random. The names are only labels, and say nothing about them.
A read's id names the cluster that it was drawn from, or `none`.
"""

from pathlib import Path

import numpy as np

from kmerdb import simulate
from kmerdb.alphabet import decode
from kmerdb.vocabulary import Molecule

NAMES = (
    "ABC transporter ATP-binding protein", "DNA gyrase subunit B", "elongation factor Tu",
    "glycosyltransferase", "hypothetical protein", "MFS transporter", "recombinase RecA",
    "sensor histidine kinase", "TetR family transcriptional regulator", "thioredoxin",
)  # fmt: skip
GENOMES = ("alpha", "beta", "gamma")
FAMILIES, READS, UNRELATED_READS = 120, 900, 100


def main() -> None:
    rng, folder = np.random.default_rng(1), Path(__file__).parent / "data"
    founders = [simulate.random_protein(rng, int(rng.integers(90, 420))) for _ in range(FAMILIES)]
    fasta: dict[str, list[str]] = {genome: [] for genome in GENOMES}
    table = []
    for family, founder in enumerate(founders):
        for genome in GENOMES[: 1 + family % len(GENOMES)]:
            protein = founder if genome == "alpha" else simulate.mutate(rng, founder, 0.85, 0.003)
            header = f"{genome}_{family:03} {NAMES[family % len(NAMES)]} [Simulata {genome}]"
            fasta[genome].append(f">{header}\n{decode(protein)}\n")
            table.append(f"alpha_{family:03}\t{genome}_{family:03}\n")
    folder.mkdir(exist_ok=True)
    for genome, records in fasta.items():
        (folder / f"{genome}.faa").write_text("".join(records))
    (folder / "clusters.tsv").write_text("".join(table))
    (folder / "reads.fastq").write_text("".join(reads(rng, founders)))


def reads(rng: np.random.Generator, founders: list[np.ndarray]) -> list[str]:
    sources = [
        (f"alpha_{family:03}", simulate.mutate(rng, founders[family], 0.8))
        for family in rng.zipf(1.3, READS) % FAMILIES
    ]
    sources += [("none", simulate.random_protein(rng, 90)) for _ in range(UNRELATED_READS)]
    records = []
    for number, (cluster, protein) in enumerate(sources):
        bases = simulate.reads_from(
            rng, protein, rng.integers(len(protein) - 52, size=1), 150, 0.005
        )
        letters = simulate.as_sequences(bases, Molecule.DNA).letters.at(0)
        records.append(f"@read{number}:{cluster}\n{letters}\n+\n{'I' * len(letters)}\n")
    return records


if __name__ == "__main__":
    main()
