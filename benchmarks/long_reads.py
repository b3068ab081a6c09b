"""Genes of long reads and genomes, beside DIAMOND's long-read mode.

Needs diamond, GNU time, and ref.db and ref.dmnd in the work folder, as reads.py leaves them.
DIAMOND's --sensitive hits are kept there, and not computed again.
"""

import csv
from collections import defaultdict

import numpy as np
from Bio import SeqIO
from measure import KMERDB, measure, parser, report
from xopen import xopen

INPUTS = {
    "nanopore": "real/nanopore_cheese_om.fastq.gz",
    "hifi": "real/pacbio_hifi_Ecoli_K12.fastq.gz",
    "Escherichia": "genomes/Escherichia_coli_UMN026.fna.xz",
    "Eubacterium": "genomes/Eubacterium_ramulus_ATCC29099.fna.xz",
    "Prevotella": "genomes/Prevotella_bergensis_DSM17361.fna.xz",
    "Thermotoga": "genomes/Thermotoga_maritima_MSB8.fna.xz",
}
LONG_READ_MODE = ["--range-culling", "--top", 10, "-F", 15, "-c1"]
FIELDS = ["qseqid", "sseqid", "qstart", "qend", "sstart", "send", "bitscore", "evalue", "pident"]


def spans(rows):
    """For each sequence: (low, high, is_reverse), best first."""
    found = defaultdict(list)
    for query, start, end, _ in sorted(rows, key=lambda row: -float(row[3])):
        found[query].append((*sorted((int(start), int(end))), int(start) > int(end)))
    return found


def diamond_hits(path):
    with open(path) as lines:
        return spans((row[0], row[2], row[3], row[6]) for row in csv.reader(lines, delimiter="\t"))


def kmerdb_calls(path):
    with open(path) as lines:
        rows = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
        return spans((r["query"], r["query_start"], r["query_end"], r["score"]) for r in rows)


def shared(one, other):
    return max(min(one[1], other[1]) - max(one[0], other[0]) + 1, 0)


def genes_of(hits):
    """DIAMOND lists many proteins for a gene. A hit half hidden by a better gene is no new one."""
    genes = defaultdict(list)
    for query, own in hits.items():
        for hit in own:
            if all(2 * shared(hit, gene) <= hit[1] - hit[0] for gene in reversed(genes[query])):
                genes[query].append(hit)
    return genes


def share_covered(these, those):
    """How many of these spans one of those overlaps, and covers by half on the same strand."""
    touched, covered = [], []
    for query, own in these.items():
        lows, highs, strands = np.array(those[query], np.int64).reshape(-1, 3).T
        for low, high, is_reverse in own:
            overlaps = np.minimum(highs, high) - np.maximum(lows, low) + 1
            touched.append((overlaps > 0).any())
            covered.append((2 * overlaps[strands == is_reverse] > high - low).any())
    return f"of {len(covered)}: {np.mean(touched):.3f} overlap, {np.mean(covered):.3f} by half"


def as_fasta(source, target):
    with xopen(source) as text:
        SeqIO.convert(text, "fastq" if "fastq" in source.name else "fasta", target, "fasta")
    return target


def compare(given, name):
    work, threads = given.work, given.threads
    queries = as_fasta(given.data / "reads" / INPUTS[name], work / f"{name}.fa")
    calls, default = work / f"{name}.k.tsv", work / f"{name}.default.tsv"
    diamond = ["diamond", "blastx", "-d", work / "ref", "-p", threads]
    diamond += [*LONG_READ_MODE, "--outfmt", 6, *FIELDS]
    peer = measure(*diamond, "-q", queries, "-o", default)
    ours = measure(
        *KMERDB, "classify", work / "ref.db", queries, "-o", calls, "-t", threads, repeats=2
    )
    report(f"{name}, DIAMOND", peer)
    report(f"{name}, kmerdb", f"{ours}; {peer.seconds / ours.seconds:.1f}x")
    found = kmerdb_calls(calls)
    report(f"{name}, DIAMOND's genes found", share_covered(genes_of(diamond_hits(default)), found))
    # By default DIAMOND gives each protein one place on a query, which a genome outgrows.
    for more in ([], ["--max-hsps", "0"])[: 1 + INPUTS[name].startswith("genomes")]:
        if not (hits := work / f"{name}.sensitive{''.join(more)}.tsv").exists():
            measure(*diamond, "-q", queries, "--sensitive", *more, "-o", hits)
        what = " ".join([f"{name}, calls on a hit of --sensitive", *more])
        report(what, share_covered(found, diamond_hits(hits)))


def scaling(given):
    """One contig, cut from the genomes laid end to end."""
    bases = ""
    for genome in sorted(given.data.glob("reads/genomes/*.fna.xz")):
        with xopen(genome) as text:
            bases += "".join(str(record.seq) for record in SeqIO.parse(text, "fasta"))
    contig = given.work / "contig.fa"
    for size in (100_000, 2_500_000, 5_000_000, 10_000_000):
        contig.write_text(f">contig\n{bases[:size]}\n")
        cost = measure(*KMERDB, "classify", given.work / "ref.db", contig, "-t", given.threads)
        report(f"one contig of {size:,} bases", cost)


def main():
    arguments = parser(__doc__)
    parts = [*INPUTS, "scaling"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    given = arguments.parse_args()
    for part in given.parts:
        scaling(given) if part == "scaling" else compare(given, part)


if __name__ == "__main__":
    main()
