"""Write numbers and text as the cells of a tab-separated table."""

import math

import numpy as np
from numpy.typing import NDArray

from kmerdb.alphabet import Bytes, Integers
from kmerdb.kernels.jit import kernel, step
from kmerdb.texts import MISSING, Texts

SCIENTIFIC = -1
WIDEST_NUMBER = 32
_ZERO, _POINT, _MINUS, _PLUS, _EXPONENT, _SPACE, _APOSTROPHE = b"0.-+e '"
_STARTS_FORMULA_OR_QUOTE = np.isin(np.arange(256), list(b'=+-@"'))
_POWERS_OF_TEN = 10.0 ** np.arange(19)
# Smaller numbers lose their digits, and are written as 0.
_SMALLEST = 1e-300


@step
def _write_digits(number: int, least: int, out: Bytes, at: int) -> int:
    digits = least
    while digits < len(_POWERS_OF_TEN) and number >= _POWERS_OF_TEN[digits]:
        digits += 1
    rest = np.uint64(number)
    for place in range(digits - 1, -1, -1):
        out[at + place] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return at + digits


@step
def _write_fixed(value: float, decimals: int, out: Bytes, at: int) -> int:
    scaled = int(value * _POWERS_OF_TEN[decimals] + 0.5)
    at = _write_digits(scaled, decimals + 1, out, at)
    if decimals == 0:
        return at
    for place in range(decimals):
        out[at - place] = out[at - place - 1]
    out[at - decimals] = _POINT
    return at + 1


@step
def _write_scientific(value: float, out: Bytes, at: int) -> int:
    if value < _SMALLEST:
        return _write_digits(0, 1, out, at)
    exponent = math.floor(math.log10(value / 9.95)) + 1
    at = _write_fixed(value * math.exp(-exponent * math.log(10)), 1, out, at)
    out[at], out[at + 1] = _EXPONENT, _MINUS if exponent < 0 else _PLUS
    return _write_digits(abs(exponent), 2, out, at + 2)


@kernel
def write_numbers(values: NDArray[np.float64], decimals: int, cells: Texts) -> None:
    """What is not finite becomes a missing cell."""
    at = 0
    for row, value in enumerate(values):
        cells.starts[row] = at if math.isfinite(value) else MISSING
        if math.isfinite(value):
            cells.data[at] = _MINUS
            at += value < 0
            if decimals == SCIENTIFIC or abs(value) * _POWERS_OF_TEN[decimals] >= 1e18:
                at = _write_scientific(abs(value), cells.data, at)
            else:
                at = _write_fixed(abs(value), decimals, cells.data, at)
        cells.ends[row] = at


@step
def _needs_guard(cell: Bytes) -> bool:
    """Whether a spreadsheet would run the cell, or a CSV reader take it for quoted."""
    if len(cell) == 0 or not _STARTS_FORMULA_OR_QUOTE[cell[0]]:
        return False
    is_number = cell[0] == _MINUS or cell[0] == _PLUS
    for byte in cell[1:]:
        is_number &= _ZERO <= byte <= _ZERO + 9 or byte == _POINT
    return not is_number


@kernel
def measure_cells(cells: Texts, is_text: bool, missing: Bytes, widths: Integers) -> None:
    """Add each cell's width, with its delimiter, to its row's."""
    for row in range(len(widths)):
        start, end = cells.starts[row], cells.ends[row]
        if start == MISSING:
            widths[row] += len(missing) + 1
        else:
            widths[row] += end - start + 1 + (is_text and _needs_guard(cells.data[start:end]))


@step
def _copy_printable(cell: Bytes, out: Bytes, at: int) -> int:
    """Control characters, which would steer a terminal or split the table, become spaces."""
    previous = 0
    for byte in cell:
        is_c1_control = (previous == 0xC2) & (byte < 0xA0)
        out[np.uint64(at)] = 0xA0 if is_c1_control else max(byte, _SPACE)
        previous, at = byte, at + 1
    return at


@kernel
def place_cells(
    cells: Texts, is_text: bool, missing: Bytes, delimiter: int, cursors: Integers, out: Bytes
) -> None:
    for row in range(len(cursors)):
        at, start = cursors[row], cells.starts[row]
        cell = missing if start == MISSING else cells.data[start : cells.ends[row]]
        if is_text and start != MISSING and _needs_guard(cell):
            out[at] = _APOSTROPHE
            at += 1
        at = _copy_printable(cell, out, at)
        out[at], cursors[row] = delimiter, at + 1
