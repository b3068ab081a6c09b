"""Import, export, rebuild and verify, each beside the plainest tool that reads the same bytes.

WORK must hold ref.db, the reference. kMermaid's published model is not in the data, so a model
of its size (2.57 M k-mers, 21 M postings, 32,311 clusters) is made up.
"""

import lzma
import pickle
import sys

import numpy as np
from measure import KMERDB, measure, parser, report

KMERS, POSTINGS = 2_570_000, 21_000_000


def write_model(path, ids):
    rng = np.random.default_rng(0)
    digits = rng.choice(20**5, KMERS, replace=False)[:, None] // 20 ** np.arange(5) % 20
    kmers = np.frombuffer(b"ACDEFGHIKLMNPQRSTVWY", np.uint8)[digits].view("S5").ravel()
    ends = np.cumsum(rng.geometric(KMERS / POSTINGS, KMERS)).tolist()
    clusters = np.array(ids, object)[rng.integers(len(ids), size=ends[-1])].tolist()
    shares = (1 / np.arange(1, 60)).astype(object)[rng.integers(59, size=ends[-1])].tolist()
    model = {
        kmer: dict(zip(clusters[start:end], shares[start:end], strict=True))
        for kmer, start, end in zip(kmers.astype(str).tolist(), [0, *ends], ends, strict=False)
    }
    with open(path, "wb") as file:
        pickle.dump(model, file, 3)


def compare(what, ours, peer, theirs):
    report(what, f"{ours}; {peer}: {theirs}; {ours.seconds / theirs.seconds:.2f} of its time")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=["model", "import", "export", "rebuild"])
    given = arguments.parse_args()
    work, threads = given.work, ("--threads", given.threads)
    reference, slim, copy, model = (work / n for n in ("ref.db", "slim.db", "copy.db", "model.pkl"))
    names = given.data / "reads/kmermaid/cluster_names.pkl.xz"
    if given.only in (None, "model"):
        write_model(model, list(pickle.loads(lzma.decompress(names.read_bytes()))))
    if given.only in (None, "import"):
        load = f"import os, pickle; m = pickle.load(open({str(model)!r}, 'rb')); os._exit(0)"
        ours = measure(
            *KMERDB, "import", "kmermaid", model, copy, "--names", names, "--force", *threads
        )
        compare("import kmermaid", ours, "pickle.load", measure(sys.executable, "-c", load))
        report("pickle, database (MB)", [path.stat().st_size // 10**6 for path in (model, copy)])
    if given.only in (None, "export"):
        check = measure("sqlite3", "-readonly", reference, "PRAGMA integrity_check")
        compare("verify", measure(*KMERDB, "verify", reference, *threads), "integrity_check", check)
        copy.unlink(missing_ok=True)
        vacuum = measure(
            "sqlite3", "-readonly", reference, ".cd " + str(work), "VACUUM INTO 'copy.db'"
        )
        export = (*KMERDB, "export", reference, "--force", *threads, "-o")
        compare("compact copy", measure(*export, copy), "VACUUM INTO", vacuum)
        compare("slim copy", measure(*export, slim, "--slim"), "VACUUM INTO", vacuum)
        report("slim share", f"{slim.stat().st_size / reference.stat().st_size:.1%}")
        report("subset of kinases", measure(*export, copy, "--name", "kinase"))
        report("FASTA", measure(*export, work / "all.faa"))
    if given.only in (None, "rebuild"):
        report("rebuild", measure(*KMERDB, "rebuild", slim, *threads))


if __name__ == "__main__":
    main()
