"""Validate the HHsvm models by fold, time the scoring, and make the models that kmerdb ships.

Needs HH-suite, scikit-learn and GNU time. The search without secondary structure takes about
15 core-minutes; its results are kept in WORK.
"""

import subprocess
import tarfile

from measure import KMERDB, measure, parser, report

from kmerdb.formats.hhr import read_reports
from kmerdb.homology.comparing import PROFILES, REPORTS
from kmerdb.homology.judge import SHIPPED

PARTS = ("table", "speed", "models")
PAPERS_HITS_PER_MINUTE = 10_000


def prepare(data, work, threads):
    """The data has the reports with secondary structure. Both searches' profiles emit alike."""
    for name in ("a3m", "hhr"):
        if not (work / name).exists():
            with tarfile.open(data / f"homology/{name}.tar.xz") as archive:
                archive.extractall(work, filter="data")
    if not (work / "plain").exists():
        options = ["-o", work / "plain", "--ignore-structure", "-t", threads]
        report("search", measure(*KMERDB, "homology", "compare", work / "a3m", *options))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:2])
    options = arguments.parse_args()
    work, threads = options.work, options.threads
    prepare(options.data, work, threads)
    profiles = ["--profiles", work / "plain" / PROFILES]
    for name, reports in ("structure", work / "hhr"), ("plain", work / "plain" / REPORTS):
        train = [*KMERDB, "homology", "train", reports, *profiles, "-t", threads]
        train += ["--labels", options.data / "homology/labels.tsv"]
        if name == "plain":
            train += ["--model=plain", "--model=plain-profiles", "--model=plain-mutual"]
        train += ["--splits", 3 if "table" in options.parts else 0]
        train += ["-o", SHIPPED / f"{name}.npz"] if "models" in options.parts else []
        if {"table", "models"} & set(options.parts):
            subprocess.run(list(map(str, train)), check=True)
        if "speed" in options.parts:
            hits = sum(len(each.hits) for each in read_reports([reports]))
            cost = measure(*KMERDB, "homology", "score", reports, *profiles, repeats=2)
            rate = 60 * hits / cost.seconds
            ratio = f"{rate / PAPERS_HITS_PER_MINUTE:.0f} times the paper's"
            report(f"score, {name}", f"{hits:,} hits, {cost}; {rate:,.0f} a minute, {ratio}")


if __name__ == "__main__":
    main()
