"""What a library's description says that an entry is, and whether two names say the same."""

import functools
import re

from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, label
from kmerdb.formats.headers import is_informative, protein_name
from kmerdb.formats.hhr import CUT_SHORT
from kmerdb.formats.sheets import read_rows

_PFAM = re.compile(r"(\S+) ;(?: (.*))?$")
_SCOP = re.compile(r"^[a-l]\.\d+\.\d+\.\d+ (?:\(\S*\) )?")
# Where PDB70, SCOP and uniprot20 go on with keywords, organisms and other members.
_AFTER_NAME = re.compile(r";|\s*\{| OX=\d|\.? \[[^\]]*\]\|| \(E\.C\.")
_SAYS_NOTHING = re.compile(
    r"\b(?:DUF|UPF)\d|unknown|structural genomics|automated matches|whole genome shotgun"
    r"|^(?:LOC|ORF|PF)\d+\S*(?: protein)?$|^[\W\d]*$",
    re.IGNORECASE,
)
_NOUNS_AT_END = re.compile(
    r"(?:[ ,-]+(?:(?:super|sub)?family|domain|containing|protein)\b)+\.?$", re.IGNORECASE
)
_WORD = re.compile(r"[^\W_]+")
_EMPTY_WORDS = frozenset([
    "protein", "family", "superfamily", "domain", "containing", "putative", "probable", "predicted",
    "like", "related", "type", "subunit", "component", "of", "and", "the",
])  # fmt: skip
_ID_TITLES = ("id", "accession", "domain", "entry", "pfam", "template")
_ROWS_TO_HEADER = 5
_VERSION = re.compile(r"\.\d+$")


@functools.lru_cache(1 << 16)
def name_in(description: str) -> str | None:
    """None if the description is uninformative, or too little of it is known."""
    text = _SCOP.sub("", "".join(c if c.isprintable() else " " for c in description))
    if found := _PFAM.match(text):
        short_name, text = found[1], found[2] or found[1]
        if _SAYS_NOTHING.search(short_name):
            return None
    name = _AFTER_NAME.split(protein_name(text), 1)[0].strip()
    name = protein_name(name.removesuffix("."))
    is_usable = is_informative(name) and not _SAYS_NOTHING.search(name)
    return name if is_usable and not name.endswith(CUT_SHORT) else None


def as_domain(name: str) -> str:
    return f"{_NOUNS_AT_END.sub('', name)} domain-containing protein"


@functools.lru_cache(1 << 16)
def _words(name: str) -> frozenset[str]:
    return frozenset(_WORD.findall(name.casefold())) - _EMPTY_WORDS


def agreement(name: str, other: str) -> float:
    """The share of their telling words that two names have in common."""
    words, others = _words(name), _words(other)
    return len(words & others) / len(words | others) if words or others else 1.0


def unversioned(entry: str) -> str:
    """PF02021.17 and PF02021 are one family."""
    return _VERSION.sub("", entry)


def id_column(header: list[str]) -> int:
    """In a table of families, whose titles are in lower case."""
    return next((at for at, title in enumerate(header) if title in _ID_TITLES), 0)


class Descriptions:
    """A user's table of library entries, for libraries that do not describe theirs."""

    def __init__(self, path: PathLike | None = None) -> None:
        self.of_entry: dict[str, str] = {}
        if path is None:
            return
        rows = [cells for _, cells in read_rows(path) if len(cells) > 1]
        if not rows:
            raise InputError(f"{label(path)}: expected an id and a description on each line")
        top = [[cell.lower() for cell in cells] for cells in rows[:_ROWS_TO_HEADER]]
        header = next((cells for cells in top if {"description", "name"} & {*cells}), [])
        key = id_column(header)
        titled = (at for t in ("description", "name") for at, c in enumerate(header) if c == t)
        column = next((at for at in titled if at != key), -1)
        self.of_entry = {row[key]: row[column] for row in rows if max(key, column) < len(row)}

    def of(self, entry: str, otherwise: str) -> str:
        return self.of_entry.get(entry) or self.of_entry.get(unversioned(entry)) or otherwise
