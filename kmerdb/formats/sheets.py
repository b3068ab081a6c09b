"""The one reader of users' tables, however a person or a spreadsheet saved them."""

import csv
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator

from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, label, read_lines

Lines = Iterable[tuple[int, str]]
Rows = Iterator[tuple[int, list[str]]]

# What people and programs write in a cell that has nothing, in lower case.
NO_VALUE = frozenset(["", "-", "na", "n/a", "#n/a", "nan", "none", "null"])
_LINES_TO_JUDGE = 50
_QUOTED = re.compile(r'"[^"]*"')


def content_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """Numbered lines, without comments and without those that hold only delimiters."""
    # Files that were joined end to end have a byte-order mark each.
    lines = ((number, line.lstrip("\ufeff")) for number, line in read_lines(path))
    return ((n, line) for n, line in lines if line.strip(' \t,;"') and not line.startswith("# "))


def read_rows(path: PathLike, delimiters: str = "\t;,") -> Rows:
    """Each row's line number and its trimmed cells, without trailing empty ones."""
    if os.fspath(path).lower().endswith((".xlsx", ".xls", ".ods", ".numbers")):
        raise InputError(f"{path}: this is a workbook; save its sheet as CSV")
    return split_rows(label(path), content_lines(path), delimiters)


def _unguarded(cell: str) -> str:
    """Without the apostrophe that kmerdb's own tables put before what looks like a formula."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@", "'\"")) else cell


def split_rows(source: str, lines: Lines, delimiters: str) -> Rows:
    """The delimiter is the one that most of the first lines have; of equals, the first."""
    rest = iter(lines)
    head = list(itertools.islice(rest, _LINES_TO_JUDGE))
    if head and head[0][1].strip('"')[:-1] == "sep=":
        delimiters = head.pop(0)[1].strip('"')[-1]
    bare = [_QUOTED.sub("x", line).strip(" ") for _, line in head]
    delimiter = max(delimiters, key=lambda sign: sum(sign in line for line in bare))
    numbers: list[int] = []

    def texts() -> Iterator[str]:
        for number, line in itertools.chain(head, rest):
            numbers.append(number)
            if '" ' in line:
                line = re.sub(f'" +(?={re.escape(delimiter)})', '"', line)
            yield line.strip(" ") + "\n"

    try:
        for row in csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True):
            cells = [_unguarded(cell.strip()) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            yield numbers[0], cells
            numbers.clear()
    except csv.Error as fault:
        raise InputError(
            f"{source}, line {numbers[0]}: a cell is too long or badly quoted ({fault})"
        ) from None


def plain(cell: str) -> str:
    """A name in the one form that it has however its accents and spaces were typed."""
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip()


def column_key(title: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return "".join(filter(str.isalnum, plain(title).casefold()))
