"""The way down a family's tree of HOGs, as the placer takes it."""

from collections.abc import Iterator
from dataclasses import replace

from kmerdb.explore.sections import Layout, Section
from kmerdb.formats.sequences import Sequences
from kmerdb.formats.tables import Table
from kmerdb.placement.placer import Placer


def _section(title: str, table: Table) -> Section:
    """Without the first column, which names the query."""
    names, columns = zip(*list(table.to_dict().items())[1:], strict=True)
    return Section(title, names, list(zip(*columns, strict=True)))


def placement(placer: Placer, protein: Sequences) -> Iterator[Section]:
    found = placer.place(protein)
    is_placed = found.hogs[0] >= 0
    note = "" if is_placed else "not placed: no family shares more with it than chance explains"
    yield replace(_section("Placement", found.table), layout=Layout.FACTS, note=note)
    if is_placed:
        note = f"the deepest HOG with a confidence of {placer.threshold:g} or more is chosen"
        yield replace(_section("HOG path", placer.path(protein)), note=note)
