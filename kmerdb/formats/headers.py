"""What a protein's FASTA description says: its name and its organisms."""

import re

UNNAMED = "unnamed protein"

_ORGANISM = re.compile(r"(?:^|\s)\[((?:[^\[\]=]|\[[^\[\]]*\])+)\]$")
_UNIPROT_FIELDS = re.compile(r"(?:^|\s)(?:OS|Tax)=(.*?)(?:\s+\w+=.*)?$")
_UNIREF_SIZE = re.compile(r"\sn=\d+$")
_NCBI_FIELD = re.compile(r"\[(\w+)=((?:[^\[\]]|\[[^\[\]]*\])*)\]")
_PREFIX = re.compile(r"^(?:(?:MULTISPECIES|PREDICTED|LOW QUALITY PROTEIN|MAG|TPA(?:_\w+)?): *)+")
_REMARKS = re.compile(r"(?:, partial| \((?:plasmid|Fragment)\))+$")
# Family accessions such as DUF1234 look like locus tags, but say something.
_LOCUS_TAG = re.compile(
    r" (?!DUF|UPF|COG|KOG|PF\d|TIGR|IS\d|Tn\d)"
    r"(?:[A-Za-z][A-Za-z0-9]*_[A-Za-z]{0,3}\d{3,}[A-Za-z]?|[A-Za-z]{1,6}\d{4,}[a-z]?)$"
)
_UNINFORMATIVE = re.compile(
    r"hypothetical|uncharacteri[sz]ed|unknown function|function unknown|\b(?:DUF|UPF)\d+"
    r"|^(?:(?:unnamed|unknown|predicted|putative|conserved|expressed|protein|product)\b[ ,]*)*$",
    re.IGNORECASE,
)


def _split(description: str) -> tuple[str, str]:
    """The text about the protein, and the organism."""
    if "=" in description:
        if fields := dict(_NCBI_FIELD.findall(description)):
            name = fields.get("protein") or _NCBI_FIELD.sub("", description)
            return name, fields.get("organism", "")
        if found := _UNIPROT_FIELDS.search(description):
            return _UNIREF_SIZE.sub("", description[: found.start()]), found[1]
    if description.endswith("]") and (found := _ORGANISM.search(description)):
        return description[: found.start()], found[1]
    return description, ""


def _entries(description: str) -> list[str]:
    """NCBI's nr joins the headers of equal proteins with the byte 01."""
    first, *others = description.split("\x01")
    return [first.strip(), *(other.partition(" ")[2].strip() for other in others)]


def protein_name(description: str) -> str:
    """The description without organism, source prefix and locus tag."""
    name = " ".join(_split(_entries(description)[0])[0].split())
    return _LOCUS_TAG.sub("", _REMARKS.sub("", _PREFIX.sub("", name))) or UNNAMED


def organisms(description: str) -> set[str]:
    """The organisms that a description names, or the empty string if it names none."""
    return {_split(entry)[1] for entry in _entries(description)}


def is_informative(name: str) -> bool:
    return not _UNINFORMATIVE.search(name)
