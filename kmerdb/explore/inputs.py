"""Python's ways to hold sequences, as the batches that files give."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from kmerdb.errors import InputError
from kmerdb.formats.sequences import CHUNK_BYTES, Sequences, read_sequences, sequences_of
from kmerdb.vocabulary import Molecule

_FIRST_BATCH, _LARGEST_BATCH = 256, 8192


def batches_of(source: Any, molecule: Molecule | None) -> Iterator[Sequences]:
    """Only a batch is taken from `source` at a time. The first decides the molecule."""
    if isinstance(source, os.PathLike):
        for chunk in read_sequences(source, molecule):
            yield from chunk.split(_LARGEST_BATCH)
        return
    if isinstance(source, str) and "." in source and os.path.exists(source):
        raise InputError(f"a string is taken as a sequence; to read {source}, pass a pathlib.Path")
    items, size, done = iter(_items(source)), _FIRST_BATCH, 0
    while some := list(itertools.islice(items, size)):
        batch = sequences_of(_pairs(some, done), molecule)
        yield replace(batch, first=done)
        letters = len(batch.letters.data)
        molecule, done = batch.molecule if letters else molecule, done + len(some)
        size = min(len(some) * CHUNK_BYTES // (letters + 1) + 1, _LARGEST_BATCH)


def _is_letters(item: object) -> bool:
    return isinstance(item, str | bytes) or hasattr(item, "reverse_complement")


def _items(source: Any) -> Iterable[Any]:
    if _is_letters(source):
        return [source]
    # A pandas Series is no Mapping, but its index names its values just the same.
    return source.items() if isinstance(source, Mapping) or hasattr(source, "iloc") else source  # type: ignore[no-any-return]


def _pairs(items: list[Any], done: int) -> Iterable[tuple[str, str]]:
    numbers = range(done + 1, done + len(items) + 1)
    if set(map(type, items)) == {str}:
        return zip(map(str, numbers), items, strict=True)
    return map(_pair, numbers, items)


def _pair(number: int, item: Any) -> tuple[str, str]:
    is_pair = isinstance(item, tuple | list) and len(item) == 2
    name, letters = item if is_pair else (getattr(item, "id", number), item)
    if type(letters) is not str:
        letters = getattr(letters, "seq", letters)
        if not _is_letters(letters):
            raise InputError(f"input, record {number}: {type(letters).__name__} is no sequence")
        letters = letters.decode("latin-1") if isinstance(letters, bytes) else str(letters)
    return str(name), letters
