"""Inputs that several benchmarks draw from the shared data. Each is made once and kept."""

import lzma
import shutil
from pathlib import Path

import numpy as np

from kmerdb import simulate
from kmerdb.formats.sequences import read_sequences
from kmerdb.genetic_code import BASE_OF_BYTE
from kmerdb.vocabulary import Molecule

_READS_AT_ONCE = 100_000


def unpacked(target: Path, archives: list[Path]) -> Path:
    if not target.exists():
        with target.open("wb") as out:
            for archive in archives:
                with lzma.open(archive) as stream:
                    shutil.copyfileobj(stream, out)
    return target


def genome_bases(data: Path) -> list[np.ndarray]:
    """Each genome's contigs end to end, as bases 0 to 3."""
    genomes = []
    for path in sorted(data.glob("reads/genomes/*.fna.xz")):
        text = "".join(
            letters for batch in read_sequences(path) for letters in batch.letters.tolist()
        )
        genomes.append(BASE_OF_BYTE[np.frombuffer(text.encode(), np.uint8)] % 4)
    return genomes


def write_fasta(out, rows: np.ndarray, first: int) -> None:
    letters = simulate.as_sequences(rows, Molecule.DNA).letters.tolist()
    out.write("".join(f">r{first + number}\n{read}\n" for number, read in enumerate(letters)))


def genome_reads(data: Path, work: Path, count: int, length: int = 150) -> Path:
    """Equally many reads of each genome, from both strands, with 0.5% substitutions."""
    path = work / f"reads-{count}x{length}.fa"
    if not path.exists():
        rng, genomes = np.random.default_rng(count + length), genome_bases(data)
        with path.open("w") as out:
            for first in range(0, count, _READS_AT_ONCE):
                size = min(_READS_AT_ONCE, count - first)
                pieces = [
                    simulate.windows(
                        bases,
                        rng.integers(len(bases) - length, size=size // len(genomes) + 1),
                        length,
                    )
                    for bases in genomes
                ]
                rows = rng.permutation(np.concatenate(pieces))[:size]
                write_fasta(out, simulate.sequenced(rng, rows, 0.005), first)
    return path
