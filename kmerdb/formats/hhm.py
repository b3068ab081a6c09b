"""HH-suite's profiles (.hhm)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import AMINO_ACIDS
from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, label, stem
from kmerdb.formats.records import files_in, header_field, read_records

_EMISSIONS = re.compile(rb"\n[^\s/] +\d+[ \t]+(.*)")


@dataclass(frozen=True)
class Profile:
    name: str
    diversity: float  # HH-suite's Neff
    frequencies: NDArray[np.float32]  # a row for each position, in the order of AMINO_ACIDS

    @property
    def information(self) -> NDArray[np.float32]:
        """Bits at each position: log2(20) less the entropy."""
        logs = np.log2(np.maximum(self.frequencies, 1e-30))
        return np.asarray(np.log2(len(AMINO_ACIDS)) + (self.frequencies * logs).sum(axis=1))


def profile_texts(path: PathLike) -> Iterator[bytes]:
    return read_records(path, b"HHsearch ", "an HH-suite profile")


def parse_profile(text: bytes, source: str) -> Profile:
    header, _, body = text.partition(b"\nHMM ")
    name = _name_in(header)
    cells = b" ".join(_EMISSIONS.findall(body)).replace(b"*", b"99999")
    try:
        length = int(header_field(header, b"LENG").partition(" ")[0])
        diversity = float(header_field(header, b"NEFF") or 1)
        # Each line has -1000 log2 of the frequencies, then the column of the alignment.
        costs = np.fromstring(cells, np.int64, sep=" ").reshape(length, len(AMINO_ACIDS) + 1)
    except ValueError:
        costs, diversity = np.empty((0, 1), np.int64), 0
    if not len(costs) or costs.min() < 0 or not np.isfinite(diversity):
        raise InputError(f"{source}, profile {name}: cut short or damaged")
    return Profile(name, diversity, np.exp2(costs[:, :-1].astype(np.float32) / -1000))


def _name_in(text: bytes) -> str:
    return (header_field(text, b"NAME").split() or [""])[0]


class Profiles:
    """A folder of NAME.hhm, or one file of many profiles. No name is made into a path."""

    def __init__(self, path: PathLike) -> None:
        self.source = label(path)
        files = files_in([path], ".hhm")
        self._by_file_name = {stem(file): file for file in files} if Path(path).is_dir() else {}
        self._files = files

    def read(self, names: set[str]) -> Iterator[tuple[str, Profile]]:
        """Those that exist. A profile goes by its file's name or, failing that, by its own."""
        for name in sorted(names & self._by_file_name.keys()):
            path = self._by_file_name[name]
            yield name, parse_profile(list(profile_texts(path))[0], label(path))  # noqa: RUF015
        missing = names - self._by_file_name.keys()
        for path in self._files:
            for text in profile_texts(path) if missing else ():
                if (name := _name_in(text)) in missing:
                    missing.remove(name)
                    yield name, parse_profile(text, label(path))
