"""Classify other kinds of input than 150 nt reads, each beside DIAMOND. Run reads.py first.

`found` is the share of DIAMOND's calls that kmerdb also calls, and `extra` kmerdb's other calls
over DIAMOND's.
"""

import gzip
import os
import shutil
import tempfile

import numpy as np
from inputs import genome_bases, genome_reads, unpacked, write_fasta
from measure import KMERDB, measure, parser, report

from kmerdb import simulate
from kmerdb.formats.sheets import read_rows

READS, LENGTH = 200_000, 150


def low_complexity(rng, count):
    """Tandem repeats of 1 to 6 bases, with 3% substitutions."""
    units, periods = rng.integers(4, size=(count, 6), dtype=np.uint8), rng.integers(1, 7, count)
    rows = np.take_along_axis(units, np.arange(LENGTH) % periods[:, None], 1)
    return simulate.sequenced(rng, rows, 0.03)


def host_rich(rng, data):
    """A stand-in for a host: 85% non-coding DNA of 41% GC, 5% repeats, and 10% bacterial reads."""
    bases = np.concatenate(genome_bases(data))
    host = rng.choice(4, (READS * 85 // 100, LENGTH), p=[0.295, 0.205, 0.205, 0.295])
    bacterial = simulate.windows(bases, rng.integers(len(bases), size=READS // 10), LENGTH)
    return rng.permutation(np.concatenate([host, low_complexity(rng, READS // 20), bacterial]))


def inputs(data, work):
    rng = np.random.default_rng(0)
    for length in (75, 300):
        yield f"{length} nt", genome_reads(data, work, READS, length)
    with (
        genome_reads(data, work, READS).open("rb") as plain,
        gzip.open(work / "r.fa.gz", "wb", 4) as out,
    ):
        shutil.copyfileobj(plain, out)
    yield "gzip", work / "r.fa.gz"
    for name, rows in (
        ("host-rich", host_rich(rng, data)),
        ("low complexity", low_complexity(rng, READS)),
    ):
        with (work / "made.fa").open("w") as out:
            write_fasta(out, rows, 0)
        yield name, work / "made.fa"
    with (work / "gut.fastq.gz").open("wb") as out:
        for path in sorted(data.glob("reads/real/SRR*_1.fastq.gz")):
            out.write(path.read_bytes())
    yield "real gut reads", work / "gut.fastq.gz"
    yield "proteins", unpacked(work / "proteins.faa", sorted(data.glob("reads/genomes/*.faa.xz")))


def main():
    given = parser(__doc__).parse_args()
    work, calls = given.work, given.work / "calls.tsv"
    output = ["-o", calls, "--threads", given.threads]

    def called():
        return {cells[0] for _, cells in read_rows(calls, "\t")} - {"query"}

    for name, path in inputs(given.data, work):
        program = "blastp" if name == "proteins" else "blastx"
        peer = measure("diamond", program, "-d", work / "ref", "-q", path, "-k1", "-c1", *output)
        theirs = called()
        ours = measure(*KMERDB, "classify", work / "ref.db", path, *output, repeats=2)
        found, extra = (
            len(part) / max(len(theirs), 1) for part in (called() & theirs, called() - theirs)
        )
        report(name, f"DIAMOND {peer}, {len(theirs)} calls; kmerdb {ours}, {len(called())} calls")
        report(name, f"{peer.seconds / ours.seconds:.1f}x, found {found:.3f}, extra {extra:.3f}")
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty
        report("demo, with compilation", measure(*KMERDB, "demo", "--folder", f"{empty}/first"))
        report("demo, compiled", measure(*KMERDB, "demo", "--folder", f"{empty}/second"))


if __name__ == "__main__":
    main()
