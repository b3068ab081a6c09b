"""Which pairs are homologous, and which families must stay on one side of a split."""

from typing import NamedTuple

import numpy as np

from kmerdb.alphabet import Integers
from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, label
from kmerdb.formats.sheets import read_rows
from kmerdb.homology.names import id_column
from kmerdb.homology.pairs import Pairs

HOMOLOGOUS, UNRELATED, AMBIGUOUS = 1, 0, -1


class Labels(NamedTuple):
    of_pair: Integers
    fold_of_name: Integers


def read_labels(path: PathLike, pairs: Pairs) -> Labels:
    """From a table of families or of pairs. Whatever it does not cover is AMBIGUOUS."""
    rows = read_rows(path)
    for _, cells in rows:
        header = [cell.lower() for cell in cells]
        if {"query", "template", "label"} <= set(header):
            columns = [header.index(title) for title in ("query", "template", "label")]
            return _of_pairs(_cells(path, list(rows), columns), pairs, label(path))
        if "superfamily" in header:
            fold = next(title for title in ("fold_group", "fold", "superfamily") if title in header)
            columns = [id_column(header), header.index("superfamily"), header.index(fold)]
            return _of_families(_cells(path, list(rows), columns), pairs)
    raise InputError(
        f"{label(path)}: expected a header with an id, superfamily and fold, "
        "or with query, template and label"
    )


def _cells(
    path: PathLike, rows: list[tuple[int, list[str]]], columns: list[int]
) -> list[list[str]]:
    for number, cells in rows:
        if len(cells) <= max(columns) or not all(cells[column] for column in columns):
            raise InputError(f"{label(path)}, line {number}: a cell is missing")
    return [[cells[column] for column in columns] for _, cells in rows]


def _of_families(rows: list[list[str]], pairs: Pairs) -> Labels:
    """Another superfamily of the same fold may or may not be related."""
    classes_of = {name: classes for name, *classes in rows}
    classes = np.array([classes_of.get(name, ["", ""]) for name in pairs.names]).reshape(-1, 2)
    superfamilies, folds = (np.unique(column, return_inverse=True)[1] for column in classes.T)
    queries, templates, is_listed = pairs.queries, pairs.templates, classes[:, 0] != ""
    labels = np.where(folds[queries] == folds[templates], AMBIGUOUS, UNRELATED)
    labels[superfamilies[queries] == superfamilies[templates]] = HOMOLOGOUS
    return Labels(np.where(is_listed[queries] & is_listed[templates], labels, AMBIGUOUS), folds)


def _of_pairs(rows: list[list[str]], pairs: Pairs, source: str) -> Labels:
    """Families that homologous or ambiguous pairs connect stand in for a fold."""
    from scipy import sparse

    for query, template, value in rows:
        if value not in ("1", "0", "-1"):
            raise InputError(f"{source}, pair {query} {template}: a label is 1, 0 or -1")
    label_of = {(query, template): int(value) for query, template, value in rows}
    names = np.array(pairs.names, object)
    keys = list(zip(names[pairs.queries], names[pairs.templates], strict=True))
    labels = np.array([label_of.get(key, label_of.get(key[::-1], np.nan)) for key in keys])
    is_link = abs(labels) == 1
    links = np.ones(is_link.sum()), (pairs.queries[is_link], pairs.templates[is_link])
    graph = sparse.coo_matrix(links, shape=(len(names), len(names)))
    _, folds = sparse.csgraph.connected_components(graph, directed=False)
    return Labels(np.nan_to_num(labels, nan=AMBIGUOUS).astype(np.int64), folds)
