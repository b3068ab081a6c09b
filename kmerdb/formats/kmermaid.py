"""kMermaid's two pickles: k-mer to representative to frequency, and representative to name."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import MAX_PROTEIN_LENGTH, Integers, Pattern
from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike
from kmerdb.formats.pickles import PickledDicts, read_pickled_dicts
from kmerdb.kernels.unpickle import NUMBER
from kmerdb.vocabulary import K_RANGE

_AT_ONCE = 1 << 20
# K-mers may share one dict, so a small pickle could stand for any number of postings.
_MOST_POSTINGS_PER_BYTE = 16
_MARK = "*hhblits annotated*"
_EVIDENCE = re.compile(r"(?:^| )db:(\S+) e-value:(\d+\.?\d*(?:[eE][-+]?\d+)?)$")
_ID = re.compile(r"[^\s\x00-\x1f]+")


class RemoteName(NamedTuple):
    """A name by remote homology. A few were published without their evidence."""

    name: str
    source: str | None
    evalue: float | None


def remote_name(text: str) -> RemoteName | None:
    text = " ".join(text.split())
    if not text.startswith(_MARK):
        return None
    text = text.removeprefix(_MARK).strip()
    if found := _EVIDENCE.search(text):
        return RemoteName(text[: found.start()], found[1], float(found[2]))
    return RemoteName(text, None, None)


def read_names(path: PathLike) -> dict[str, str]:
    pickled = read_pickled_dicts(path)
    items = pickled.root_items
    if not pickled.are_strings(items["value"]).all():
        raise InputError(f"{pickled.source}: not kMermaid's names, a dict of id to name")
    ids = _checked_ids(pickled.source, pickled.texts(items["key"]))
    return dict(zip(ids, pickled.texts(items["value"]), strict=True))


def _checked_ids(source: str, ids: list[str]) -> list[str]:
    for name in ids:
        if not _ID.fullmatch(name):
            raise InputError(f"{source}: the id {name[:80]!r} is empty or has a blank in it")
    return ids


class Postings(NamedTuple):
    """In order of key, then of cluster."""

    keys: NDArray[np.int32]
    clusters: Integers
    frequencies: NDArray[np.float64]


class KmerModel:
    """K-mers with a letter other than the 20 amino acids can match no query, and are skipped."""

    def __init__(self, path: PathLike) -> None:
        self._pickled = pickled = read_pickled_dicts(path)
        rows = pickled.root_items
        if not len(rows) or not pickled.are_dicts(rows["value"]).all():
            self._refuse("not kMermaid's model, a dict of k-mer to a dict of id to frequency")
        self.pattern, keys = self._keys(rows["key"])
        usable = np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :]
        self._keys_in_order, self.skipped = keys[usable].astype(np.int32), len(rows) - len(usable)
        if (np.diff(self._keys_in_order) == 0).any():
            self._refuse("a k-mer is listed twice")
        self._items, self._firsts, self._sizes = _lists(pickled, rows["value"][usable])
        if self._sizes.sum() > _MOST_POSTINGS_PER_BYTE * len(pickled.strings.data):
            self._refuse("too many k-mers share one dict")
        self._id_of_object, self.ids = self._find_ids()

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self._pickled.source}: {cause}")

    def _keys(self, objects: NDArray[np.int32]) -> tuple[Pattern, Integers]:
        kmers = self._pickled.strings.take(objects)
        k = int(kmers.lengths[0])
        if k not in K_RANGE or (kmers.lengths != k).any():
            odd = kmers.at(int(np.argmax(kmers.lengths != k)))[:80]
            self._refuse(f"k-mers need one length, from {K_RANGE[0]} to {K_RANGE[-1]}: {odd!r}")
        pattern = Pattern("1" * k)
        letters = np.lib.stride_tricks.sliding_window_view(kmers.data, k)[kmers.starts]
        return pattern, pattern.keys_of(letters)

    def _find_ids(self) -> tuple[NDArray[np.int32], list[str]]:
        """Equal ids are mostly, but not always, one object."""
        is_id = np.zeros(self._pickled.strings.size, np.bool_)
        is_id[self._items["key"][self._items["value"] == NUMBER]] = True
        objects, numbers = np.flatnonzero(is_id), dict[str, int]()
        id_of_object = np.zeros(len(is_id), np.int32)
        for some in np.array_split(objects, len(objects) // _AT_ONCE + 1):
            texts = self._pickled.texts(some)
            id_of_object[some] = [numbers.setdefault(text, len(numbers)) for text in texts]
        return id_of_object, _checked_ids(self._pickled.source, list(numbers))

    def postings(self, cluster_of_id: Integers) -> Iterator[Postings]:
        """Block by block. `cluster_of_id` has a number for each of `ids`."""
        cuts = np.flatnonzero(np.diff(np.cumsum(self._sizes) // _AT_ONCE)) + 1
        for chosen in np.split(np.arange(len(self._sizes)), cuts):
            sizes = self._sizes[chosen]
            shifts = self._firsts[chosen] - (np.cumsum(sizes) - sizes)
            items = self._items.take(np.repeat(shifts, sizes) + np.arange(sizes.sum()))
            keys, frequencies = np.repeat(self._keys_in_order[chosen], sizes), items["number"]
            is_sound = (frequencies >= 0) & (frequencies <= MAX_PROTEIN_LENGTH)
            self._require(is_sound & (items["value"] == NUMBER), keys, "an impossible frequency")
            clusters = cluster_of_id[self._id_of_object[items["key"]]]
            pairs = keys.astype(np.int64) << 32 | clusters
            order = np.argsort(pairs)
            self._require(np.diff(pairs[order], prepend=-1) != 0, keys, "one id twice")
            order = order[frequencies[order] > 0]
            yield Postings(keys[order], clusters[order], frequencies[order])

    def _require(self, is_sound: NDArray[np.bool_], keys: NDArray[np.int32], fault: str) -> None:
        if not is_sound.all():
            kmer = self.pattern.spell(keys[~is_sound][:1]).tobytes().decode()
            self._refuse(f"the k-mer {kmer} has {fault}")


def _lists(
    pickled: PickledDicts, dicts: NDArray[np.int32]
) -> tuple[NDArray[np.void], Integers, Integers]:
    """Items among which each of some dicts has one run, and the runs' starts and sizes."""
    items = pickled.all_items
    owners = items["owner"]
    starts = np.flatnonzero(np.append(True, owners[1:] != owners[:-1]))
    if np.bincount(owners[starts], minlength=pickled.strings.size)[dicts].max(initial=0) > 1:
        return _lists(pickled._replace(all_items=items[np.argsort(owners, kind="stable")]), dicts)
    firsts, sizes = np.zeros((2, pickled.strings.size), np.int64)
    firsts[owners[starts]], sizes[owners[starts]] = starts, np.diff(starts, append=len(items))
    return items, firsts[dicts], sizes[dicts]
