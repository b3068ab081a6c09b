"""Species trees in Newick format.

Biopython's reader mangles names with bare spaces or in double quotes, and OMA writes both.
"""

import re

from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, label, open_input, reading

_TOKEN = re.compile(
    r"""\s*(?:(?P<mark>[(),;])|\[[^\]]*\]|:[^(),;\[]*|'(?P<single>(?:[^']|'')*+)'"""
    r"""|"(?P<double>[^"]*)"|(?P<bare>[^(),;:\['"][^(),;:\[]*)|(?P<stray>.))""",
    re.DOTALL,
)


def read_newick(path: PathLike) -> tuple[list[str], list[int]]:
    """Each node's name, which may be empty, and its parent, in preorder. The root's is -1."""
    with open_input(path) as stream, reading(label(path)):
        text = stream.read().decode("utf-8-sig").strip()
    if not re.match(r"(?:\[[^\]]*\]\s*)*\(", text):
        raise InputError(f"{label(path)}: not a Newick tree: it does not start with (")
    names, parents, node = [""], [-1], 0
    for token in _TOKEN.finditer(text):
        mark, is_root = token["mark"], parents[node] < 0
        ends_early = mark == ";" and (not is_root or token.end() < len(text))
        if token["stray"] or ends_early or (mark in (",", ")") and is_root):
            raise InputError(
                f"{label(path)}, character {token.end()}: not one Newick tree: "
                f"unexpected {token[0].strip()}"
            )
        if mark in ("(", ","):
            names.append("")
            parents.append(node if mark == "(" else parents[node])
            node = len(names) - 1
        elif mark == ")":
            node = parents[node]
        elif name := token["bare"] or token["double"] or (token["single"] or "").replace("''", "'"):
            names[node] = " ".join(name.split())
    if node:
        raise InputError(f"{label(path)}: the tree is cut short: a ( is never closed")
    return names, parents
