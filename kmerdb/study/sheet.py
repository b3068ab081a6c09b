"""Sample sheets: a row for each lane of a sample."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, label
from kmerdb.formats.sheets import NO_VALUE, column_key, plain, read_rows

MAX_NAME_BYTES = 80
# Each role's column names, without case and punctuation. For the sample, the earliest counts.
_SAMPLE = ("sample", "sampleid", "samplename", "samples", "id", "name", "samplealias")
_ROLES = {
    "first": r"(fastq|fq|r|reads?|shortreads|mate|file(name)?)r?1|forward(reads?|absolutefilepath)?"
    r"|fastq|fq|reads|file(name)?|path|absolutefilepath|interleaved",
    "second": r"(fastq|fq|r|reads?|shortreads|mate|file(name)?)r?2"
    r"|reverse(reads?|absolutefilepath)?",
    "alone": r"(fastq)?(orphans?|singles|singletons|unpaired)r?[12]?|longreads|fasta|contigs",
}
_SEQUENCE_FILE = re.compile(r"\.(fastq|fq|fasta|fa|fna)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
_ROWS_BEFORE_HEADER = 50


@dataclass
class Sample:
    """mates[i] goes with reads[i]. `unpaired` files may be interleaved; `orphans` are not."""

    name: str
    reads: list[Path] = field(default_factory=list)
    mates: list[Path] = field(default_factory=list)
    unpaired: list[Path] = field(default_factory=list)
    orphans: list[Path] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def files_by_role(self) -> dict[str, list[Path]]:
        return {role: getattr(self, role) for role in ("reads", "mates", "unpaired", "orphans")}

    @property
    def files(self) -> list[Path]:
        return [file for files in self.files_by_role.values() for file in files]


def read_sheet(path: PathLike) -> list[Sample]:
    """The samples in order of first mention. Paths count from the sheet's own folder."""
    rows, source = read_rows(path), label(path)
    for number, header in rows:
        if roles := _roles(header, f"{source}, line {number}"):
            break
        if number >= _ROWS_BEFORE_HEADER:
            break
    else:
        roles = []
    if not roles:
        raise InputError(f"{source}: no header row names the columns sample and fastq_1")
    samples: dict[str, Sample] = {}
    for number, cells in rows:
        where = f"{source}, line {number}"
        if len(cells) > len(header):
            raise InputError(f"{where}: {len(cells)} cells, but the header has {len(header)}")
        if cells != header:
            row = list(zip(header, roles, cells + [""] * len(header), strict=False))
            name = _name(row[roles.index("sample")][2], where)
            sample = samples.setdefault(name.casefold(), Sample(name))
            if sample.name != name:
                raise InputError(
                    f"{where}: the samples {sample.name} and {name} differ only in case"
                )
            _add_lane(sample, row, Path(path).parent, where)
    if not samples:
        raise InputError(f"{source}: the sheet has no samples")
    return list(samples.values())


def _roles(header: list[str], where: str) -> list[str]:
    """Each column's role, or nothing if this row is not the header."""
    keys = [column_key(cell) for cell in header]
    roles = [
        next((role for role, names in _ROLES.items() if re.fullmatch(names, key)), "metadata")
        for key in keys
    ]
    sample = next((name for name in _SAMPLE if name in keys), None)
    if sample is None or not {"first", "alone"} & set(roles):
        return []
    roles = ["sample" if key == sample else role for key, role in zip(keys, roles, strict=True)]
    for role in ("sample", "first", "second"):
        if len(same := [cell for cell, its in zip(header, roles, strict=True) if its == role]) > 1:
            raise InputError(f"{where}: the columns {same[0]} and {same[1]} mean the same")
    return roles


def _name(cell: str, where: str) -> str:
    if not cell:
        raise InputError(f"{where}: the sample has no name")
    if len(cell.encode()) > MAX_NAME_BYTES or re.search(r"[\x00-\x1f]", cell):
        raise InputError(f"{where}: a sample's name is one line of at most {MAX_NAME_BYTES} bytes")
    return plain(cell)


def _add_lane(sample: Sample, row: list[tuple[str, str, str]], folder: Path, where: str) -> None:
    files: dict[str, list[Path]] = {role: [] for role in _ROLES}
    known = set(map(os.path.realpath, sample.files))
    for title, role, cell in row:
        if role == "metadata":
            _add_metadata(sample, title, plain(cell), where)
        elif role in files and cell.casefold() not in NO_VALUE:
            file = _located(cell, folder, where)
            if os.path.realpath(file) in known:
                raise InputError(f"{where}: {cell} is listed twice for {sample.name}")
            known.add(os.path.realpath(file))
            files[role].append(file)
    if not files["first"] and (files["second"] or not files["alone"]):
        raise InputError(f"{where}: {sample.name} has no file in fastq_1")
    (sample.reads if files["second"] else sample.unpaired).extend(files["first"])
    sample.mates += files["second"]
    sample.orphans += files["alone"]


def _add_metadata(sample: Sample, title: str, cell: str, where: str) -> None:
    """Where lanes differ, as in their run accessions, all values are kept."""
    if _SEQUENCE_FILE.search(cell):
        raise InputError(
            f"{where}: the column {title!r} holds a sequence file, which would be left out; "
            "name it fastq_1, fastq_2 or orphans, or remove it"
        )
    if title:
        known = sample.metadata.setdefault(title, cell)
        if cell and cell != known and cell not in known.split(";"):
            sample.metadata[title] = f"{known};{cell}" if known else cell


def _located(cell: str, folder: Path, where: str) -> Path:
    if "\0" in cell or "://" in cell:
        raise InputError(f"{where}: {cell} is not the path of a local file")
    path = folder / os.path.expanduser(cell)
    if not os.path.exists(path):
        path = folder / os.path.expanduser(cell.replace("\\", "/"))
    return path.absolute()
