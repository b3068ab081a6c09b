"""Join studies that were counted apart."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike
from kmerdb.study import outputs
from kmerdb.study.folder import (
    RUN,
    SUMMARY,
    Clusters,
    Study,
    read_json,
    read_study,
    refuse_other_origin,
    sample_folder,
)


def merge_studies(folders: Sequence[PathLike], output: PathLike, replace: bool = False) -> Study:
    """The result is what one `count` of all the samples, in this order, would have written."""
    folder, parts, entries = Path(output), [], []
    labels: dict[int, tuple[int, str, str]] = {}
    source_of: dict[str, Path] = {}
    samples: dict[str, Any] = {}
    failed: dict[str, str] = {}
    for part in map(read_study, folders):
        parts.append(part.summary)
        refuse_other_origin(parts[0], part.summary, (folders[0], part.folder))
        if folder.exists() and folder.samefile(part.folder):
            raise InputError(f"{folder}: the output would overwrite an input")
        for sample in part.samples:
            if other := source_of.get(sample.casefold()):
                raise InputError(f"the sample {sample} is in both {other} and {part.folder}")
            source_of[sample.casefold()] = part.folder
        numbers, lengths, ids, names = part.labels
        rows = zip(lengths.tolist(), ids, names, strict=True)
        labels.update(zip(numbers.tolist(), rows, strict=True))
        samples |= part.summary["samples"]
        failed |= part.failed
        entries += part.entries
    run = {key: value for key, value in parts[0].items() if key not in ("samples", "failed")}
    failed = {sample: fault for sample, fault in failed.items() if sample not in samples}
    summary = {**run, "samples": samples, "failed": failed}
    study = Study(folder, summary, _in_order(labels), entries)
    with outputs.claimed(folder):
        if (folder / SUMMARY).exists() and not replace:
            raise InputError(f"{folder} holds a study already; pass --force to replace it")
        if (folder / RUN).exists() and not replace:
            refuse_other_origin(read_json(folder / RUN), run, (folder, folders[0]))
        outputs.start(folder, run)
        for sample in samples:
            with outputs.replacing_folder(sample_folder(folder, sample)) as partial:
                source = sample_folder(source_of[sample.casefold()], sample)
                shutil.copytree(source, partial, symlinks=True, dirs_exist_ok=True)
        outputs.finish(study)
    return study


def _in_order(labels: dict[int, tuple[int, str, str]]) -> Clusters:
    numbers = sorted(labels)
    rows = [labels[number] for number in numbers]
    return Clusters(
        np.array(numbers, np.int64), np.array([row[0] for row in rows], np.int64),
        [row[1] for row in rows], [row[2] for row in rows],
    )  # fmt: skip
