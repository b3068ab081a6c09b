"""A pairwise logo: two profiles, one above the other, column by column of their alignment."""

import html
from collections.abc import Iterator, Sequence

import numpy as np

from kmerdb.alphabet import AMINO_ACIDS
from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike
from kmerdb.formats.hhm import Profile, Profiles
from kmerdb.formats.hhr import aligned_positions, parse_report, report_texts
from kmerdb.homology.names import unversioned

_COLOURS = {"DE": "#d55e00", "HKR": "#0072b2", "CGNPQSTY": "#009e73", "AFILMVW": "#333333"}
_COLOUR_OF = {letter: colour for letters, colour in _COLOURS.items() for letter in letters}
_COLUMNS_PER_LINE, _COLUMN, _PER_BIT = 60, 15, 16
_LEFT, _TOP, _GAP = 60, 50, 18
_STACK = round(np.log2(len(AMINO_ACIDS)) * _PER_BIT)
_LINE = 2 * (_STACK + _GAP) + _GAP
# Capitals of a common font are this high, as a share of its size.
_CAP_HEIGHT = 0.72
# Letters of a monospace font are 0.6 of its size wide, so these fill a column.
_LETTER_SIZE = 25
_LETTER_STYLE = f'font-family="monospace" font-size="{_LETTER_SIZE}" text-anchor="start"'
_CONSERVED_FREQUENCY = 0.5


def draw_hit(
    files: Sequence[PathLike], profiles: Profiles, template: str, query: str | None = None
) -> str:
    """SVG of the best hit with a template."""
    matches = [
        (report, text, row)
        for source, text in report_texts(files)
        for report in [parse_report(text, source)]
        if query in (None, report.query, unversioned(report.query))
        for row, name in enumerate(report.templates)
        if template in (name, unversioned(name))
    ]
    if not matches:
        raise InputError(
            f"the reports have no hit {f'of {query} ' if query else ''}with {template}"
        )
    if len({report.query for report, _, _ in matches}) > 1:
        raise InputError(f"several queries have a hit with {template}; choose one with --query")
    report, text, row = matches[0]
    names, hit = (report.query, report.templates[row]), report.hits[row]
    columns = aligned_positions(text, row)
    if not columns:
        raise InputError(f"{report.source} has no alignment for the hit with {template}")
    found = dict(profiles.read(set(names)))
    lengths = np.maximum(np.max(columns, axis=0), (report.length, hit["template_length"]))
    for name, length in zip(names, lengths, strict=True):
        if name not in found or len(found[name].frequencies) != length:
            raise InputError(f"{profiles.source} has no profile {name} of {length:.0f} positions")
    title = f"{names[0]} (above) and {names[1]} (below), P = {hit['pvalue']:.2g}"
    return logo(title, found[names[0]], found[names[1]], columns)


def logo(title: str, query: Profile, template: Profile, columns: list[tuple[int, int]]) -> str:
    """`columns` has positions from 1, with 0 for a gap."""
    lines = range(0, len(columns), _COLUMNS_PER_LINE)
    width, height = _LEFT + _COLUMNS_PER_LINE * _COLUMN + _GAP, _TOP + len(lines) * _LINE
    heights = [p.frequencies * p.information[:, None] * _PER_BIT for p in (query, template)]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="10" text-anchor="middle">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        _label(width / 2, 18, "".join(c for c in title if c.isprintable()), ' font-size="14"'),
        _label(width / 2, 34, "Shaded: one residue makes up half or more of both columns"),
    ]
    for number, positions in enumerate(columns):
        line, place = divmod(number, _COLUMNS_PER_LINE)
        x, top = _LEFT + place * _COLUMN, _TOP + line * _LINE
        if _is_conserved(query, template, *positions):
            size = f'width="{_COLUMN}" height="{2 * _STACK + _GAP}"'
            parts.append(f'<rect class="conserved" x="{x}" y="{top}" {size} fill="#fff3b0"/>')
        for side, position in enumerate(positions):
            base = top + _STACK + side * (_STACK + _GAP)
            parts += _axis(base) if place == 0 else ()
            parts += _stack(x, base, heights[side][position - 1].tolist()) if position else ()
            if position % 5 == 0:
                parts.append(_label(x + _COLUMN / 2, base + 11, str(position or "-")))
    return "\n".join([*parts, "</svg>\n"])


def _is_conserved(query: Profile, template: Profile, in_query: int, in_template: int) -> bool:
    shared = np.minimum(query.frequencies[in_query - 1], template.frequencies[in_template - 1])
    return bool(in_query and in_template and shared.max() >= _CONSERVED_FREQUENCY)


def _label(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{style}>{html.escape(text)}</text>'


def _axis(base: float) -> Iterator[str]:
    yield f'<path d="M{_LEFT - 3} {base - _STACK}V{base}" stroke="gray"/>'
    for bits in (0, 2, 4):
        yield _label(_LEFT - 22, base - bits * _PER_BIT + 3, f"{bits} bits")


def _stack(x: float, base: float, heights: list[float]) -> Iterator[str]:
    """The most frequent letter is on top."""
    for height, letter in sorted(zip(heights, AMINO_ACIDS, strict=True)):
        if height >= 0.5:
            stretch = height / (_LETTER_SIZE * _CAP_HEIGHT)
            place = f"translate({x:g} {base:.1f}) scale(1 {stretch:.2f})"
            style = f'{_LETTER_STYLE} fill="{_COLOUR_OF[letter]}"'
            yield f'<text transform="{place}" {style}>{letter}</text>'
        base -= height
