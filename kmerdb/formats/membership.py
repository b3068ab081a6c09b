"""Which protein belongs to which representative: two-column tables and CD-HIT's .clstr."""

import itertools
import re
from collections.abc import Iterator

from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, label
from kmerdb.formats.sheets import Lines, column_key, content_lines, split_rows

# A line's number, a representative and a member.
Pairs = Iterator[tuple[int, str, str]]

_CLSTR_MEMBER = re.compile(r"\d+\s+\d+(?:aa|nt), >(.+?)\.\.\. +(\*|at .*?)\s*$")
# Column names, the likeliest first.
_REPRESENTATIVE = ("(cluster)?(rep|centroid)[a-z]*", "cluster(id|name)?", "cluster[a-z]*")
_MEMBER = ("(cluster)?member[a-z]*", "(protein|sequence)[a-z]*")
_ROWS_BEFORE_HEADER = 10


def read_membership(path: PathLike) -> dict[str, str]:
    """Each member's representative. A representative is a member of its own cluster."""
    source = label(path)
    lines = content_lines(path)
    first = list(itertools.islice(lines, 1))
    if not first:
        return {}
    parse = _clstr_pairs if first[0][1].startswith(">Cluster") else _table_pairs
    representative_of: dict[str, str] = {}
    for number, representative, member in parse(source, itertools.chain(first, lines)):
        representative_of.setdefault(representative, representative)
        for protein in (representative, member):
            known = representative_of.setdefault(protein, representative)
            if known != representative:
                raise InputError(
                    f"{source}, line {number}: {protein} is in two clusters, "
                    f"those of {known} and {representative}"
                )
    return representative_of


def _table_pairs(source: str, lines: Lines) -> Pairs:
    """With a header, the columns may be in any order and among others, below any titles."""
    rows = split_rows(source, lines, "\t;, ")
    head = list(itertools.islice(rows, _ROWS_BEFORE_HEADER))
    start, width, columns = 0, 2, [0, 1]
    for count, (_, fields) in enumerate(head):
        if named := _named_columns(fields):
            start, width, columns = count + 1, len(fields), named
        if named or sum(map(bool, fields)) > 1:
            break
    for number, fields in itertools.chain(head[start:], rows):
        if not max(columns) < len(fields) <= width or not all(fields[at] for at in columns):
            raise InputError(
                f"{source}, line {number}: expected two columns, representative and member, "
                f"but found {sum(map(bool, fields))}"
                + ("; name them in a header" if len(fields) > width and not start else "")
            )
        yield number, fields[columns[0]], fields[columns[1]]


def _named_columns(fields: list[str]) -> list[int]:
    keys = list(map(column_key, fields))
    found = [
        next((at for name in names for at, key in enumerate(keys) if re.fullmatch(name, key)), -1)
        for names in (_REPRESENTATIVE, _MEMBER)
    ]
    return found if -1 not in found and found[0] != found[1] else []


def _clstr_pairs(source: str, lines: Lines) -> Pairs:
    for is_title, block in itertools.groupby(lines, lambda line: line[1].startswith(">Cluster")):
        if is_title:
            continue
        members = [(number, _clstr_member(source, number, line)) for number, line in block]
        starred = [found[1] for _, found in members if found[2] == "*"]
        if len(starred) != 1:
            raise InputError(
                f"{source}, line {members[0][0]}: the cluster has {len(starred)} representatives"
            )
        yield from ((number, starred[0], found[1]) for number, found in members)


def _clstr_member(source: str, number: int, line: str) -> re.Match[str]:
    if not (found := _CLSTR_MEMBER.match(line.strip())):
        raise InputError(f"{source}, line {number}: not a member line of a CD-HIT .clstr file")
    return found
