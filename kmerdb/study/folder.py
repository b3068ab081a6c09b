"""The folder of a study. Its tables are for people and other tools; these files are their source.

run.json                 the model and settings, written first
samples/NAME/            one finished sample: sample.json, counts.npy and any extras
clusters.npz             the id, name and length of each cluster that has a count
summary.json             the samples in order, written last
"""

import contextlib
import functools
import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Integers
from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, open_output

FORMAT = 1
RUN, SUMMARY, CLUSTERS, SAMPLES = "run.json", "summary.json", "clusters.npz", "samples"
SAMPLE, COUNTS = "sample.json", "counts.npy"
# A sample's counts: by cluster number and HOG number, which is -1 where there is none.
ENTRY = np.dtype([("cluster", "<i4"), ("hog", "<i4"), ("count", "<i8")])
TOTALS = ("fragments", "pairs", "assigned", "unassigned", "calls")


class Clusters(NamedTuple):
    """Some of a model's clusters, in order of number. Lengths are in residues."""

    numbers: Integers
    lengths: Integers
    ids: list[str]
    names: list[str]


@dataclass(frozen=True)
class Study:
    """`entries` has each sample's ENTRY records. `summary` is what summary.json holds."""

    folder: Path
    summary: dict[str, Any]
    labels: Clusters
    entries: list[NDArray[np.void]]

    @property
    def samples(self) -> list[str]:
        return list(self.summary["samples"])

    @property
    def clusters(self) -> list[str]:
        return self.labels.ids

    @property
    def names(self) -> list[str]:
        return self.labels.names

    @property
    def lengths(self) -> Integers:
        return self.labels.lengths

    @property
    def digest(self) -> str:
        return str(self.summary["model"]["digest"])

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.summary["settings"])

    @property
    def failed(self) -> dict[str, str]:
        return dict(self.summary["failed"])

    @property
    def fragments(self) -> Integers:
        return self.totals("fragments")

    @property
    def unassigned(self) -> Integers:
        return self.totals("unassigned")

    @property
    def metadata(self) -> dict[str, list[str]]:
        """The sheet's other columns."""
        rows = [sample["metadata"] for sample in self.summary["samples"].values()]
        titles = dict.fromkeys(title for row in rows for title in row)
        return {title: [str(row.get(title, "")) for row in rows] for title in titles}

    @functools.cached_property
    def counts(self) -> Integers:
        """Cluster by sample."""
        counts = np.zeros((len(self.clusters), len(self.entries)), np.int64)
        for column, entries in zip(counts.T, self.entries, strict=True):
            np.add.at(column, self.rows_of(entries), entries["count"])
        return counts

    def totals(self, name: str) -> Integers:
        """One of TOTALS, for each sample."""
        return np.array([sample[name] for sample in self.summary["samples"].values()], np.int64)

    def rows_of(self, entries: NDArray[np.void]) -> Integers:
        """The entries' places in `clusters`."""
        return np.searchsorted(self.labels.numbers, entries["cluster"])


def file_name(sample: str) -> str:
    """A name that stays inside its folder, is not hidden, and is no other sample's."""
    name = quote(sample, safe="")
    return f"%2E{name[1:]}" if name.startswith(".") else name


def sample_folder(folder: Path, sample: str) -> Path:
    return folder / SAMPLES / file_name(sample)


def write_json(path: Path, content: dict[str, Any]) -> None:
    with open_output(path) as out:
        out.write(json.dumps(content, indent=2).encode() + b"\n")


@contextlib.contextmanager
def _trusting(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is damaged, or was not written by kmerdb count") from None
    except OSError as fault:
        raise InputError(f"{path}: {fault.strerror}") from None


def read_json(path: Path) -> dict[str, Any]:
    with _trusting(path):
        content: dict[str, Any] = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise InputError(f"{path} has format {content['format']}; this kmerdb reads {FORMAT}")
        return content


def read_entries(folder: Path, sample: str) -> NDArray[np.void]:
    path = sample_folder(folder, sample) / COUNTS
    with _trusting(path):
        entries: NDArray[np.void] = np.load(path)
        if entries.dtype != ENTRY or entries.ndim != 1 or (entries["count"] <= 0).any():
            raise ValueError
        return entries


def write_clusters(folder: Path, clusters: Clusters) -> None:
    texts = np.frombuffer(json.dumps([clusters.ids, clusters.names]).encode(), np.uint8)
    with open_output(folder / CLUSTERS) as out:
        np.savez(out, numbers=clusters.numbers, lengths=clusters.lengths, texts=texts)


def _read_clusters(path: Path) -> Clusters:
    with _trusting(path), np.load(path) as arrays:
        numbers, lengths = (arrays[name].astype(np.int64).ravel() for name in Clusters._fields[:2])
        ids, names = (list(map(str, texts)) for texts in json.loads(arrays["texts"].tobytes()))
        if {len(lengths), len(ids), len(names)} != {len(numbers)} or (np.diff(numbers) <= 0).any():
            raise ValueError
        return Clusters(numbers, lengths, ids, names)


def read_study(path: PathLike) -> Study:
    """A folder that `count` or `merge` has finished."""
    folder = Path(path)
    if not (folder / SUMMARY).is_file():
        if (folder / RUN).is_file():
            raise InputError(f"{folder} is unfinished; repeat the command that was writing it")
        raise InputError(f"{folder} is not a folder written by kmerdb count")
    summary, labels = read_json(folder / SUMMARY), _read_clusters(folder / CLUSTERS)
    with _trusting(folder / SUMMARY):
        entries = [read_entries(folder, sample) for sample in summary["samples"]]
        study = Study(folder, summary, labels, entries)
        # Reading each part here turns a malformed one into a message.
        _ = study.digest, study.settings, study.failed, study.metadata, [*map(study.totals, TOTALS)]
    for sample, some, calls in zip(study.samples, entries, study.totals("calls"), strict=True):
        if some["count"].sum() != calls or not np.isin(some["cluster"], labels.numbers).all():
            raise InputError(f"{folder}: the counts of {sample} do not fit {SUMMARY}")
    return study


def refuse_other_origin(
    one: dict[str, Any], other: dict[str, Any], names: tuple[object, object], advice: str = ""
) -> None:
    """Counts belong in one table only if the model and the settings are the same."""
    with _trusting(Path(str(names[0]))):
        digests = [str(run["model"]["calling_digest"]) for run in (one, other)]
        settings = [dict(run["settings"]) for run in (one, other)]
    if digests[0] != digests[1]:
        raise InputError(
            f"{names[0]} and {names[1]} have different models, "
            f"{digests[0][:12]} and {digests[1][:12]}{advice}"
        )
    for key in settings[0] | settings[1]:
        if settings[0].get(key) != settings[1].get(key):
            raise InputError(
                f"{names[0]} and {names[1]} have different settings: "
                f"{key} is {settings[0].get(key)} and {settings[1].get(key)}{advice}"
            )
