"""Split FASTA or FASTQ bytes into records, in the forms that people really save."""

from typing import NamedTuple

import numpy as np

from kmerdb.alphabet import Bytes, Integers
from kmerdb.kernels.jit import kernel, step
from kmerdb.kernels.simd import WINDOW, bytes_at_least, load_word, lowest_bit

# A record's columns. Header and quality bounds index the text, letter bounds the letters.
HEADER_START, ID_END, HEADER_END, LETTERS_START, LETTERS_END, QUALITY_START, QUALITY_END = range(7)
COLUMNS = 7
# What parsing a record comes to.
WHOLE, UNFINISHED, NO_HEADER, BAD_LETTER, BAD_QUALITY, LONG_HEADER = range(6)
MAX_HEADER_LENGTH = 1 << 20
# The text ends with this much slack, which starts with a newline.
SLACK = WINDOW

_NEWLINE, _RETURN, _SPACE, _COMMENT, _PLUS, _FASTA, _FASTQ = b"\n\r ;+>@"
_BOM = int.from_bytes("\ufeff".encode(), "little")
_SKIPPED, _FOREIGN = 0, 0x80


def _letter_table() -> Bytes:
    table = np.full(256, _FOREIGN, np.uint8)
    capitals = np.arange(ord("A"), ord("Z") + 1)
    table[capitals] = table[capitals + 32] = capitals
    table[list(b"*.")] = list(b"*.")
    table[list(b" \t-")] = _SKIPPED
    return table


LETTER_OF_BYTE = _letter_table()


class Text(NamedTuple):
    """`size` bytes of a file. Unless it `is_final`, the last record may go on."""

    data: Bytes
    size: int
    is_final: bool


@step
def _line_end(text: Text, at: int) -> int:
    while True:
        distance = lowest_bit(~bytes_at_least(text.data, at, _RETURN + 1))
        at += distance
        if distance < WINDOW:
            if text.data[at] == _NEWLINE or text.data[at] == _RETURN:
                return at
            at += 1


@step
def _next_content(text: Text, at: int) -> int:
    """Skip line ends, blanks, and the BOMs that concatenated files carry."""
    while at < text.size:
        if text.data[at] <= _SPACE and text.data[at] >= ord("\t"):
            at += 1
        elif load_word(text.data, at) & 0xFFFFFF == _BOM:
            at += 3
        else:
            break
    return at


@step
def _read_header(text: Text, at: int, record: Integers) -> int:
    end = _line_end(text, at)
    start = at + 1
    while start < end and text.data[start] <= _SPACE:
        start += 1
    id_end = start
    while text.data[id_end] > _SPACE:
        id_end += 1
    last = end
    while last > id_end and text.data[last - 1] <= _SPACE:
        last -= 1
    record[HEADER_START], record[ID_END], record[HEADER_END] = start, id_end, last
    return end


@step
def _copy_letters(line: Bytes, letters: Bytes, count: int) -> int:
    """The new count of letters, or -1 if the line holds something else."""
    seen = 0
    for byte in line:
        letter = LETTER_OF_BYTE[byte]
        letters[np.uint64(count)] = letter
        count += letter != _SKIPPED
        seen |= letter
    return -1 if seen & _FOREIGN else count


@step
def _read_letters(
    text: Text, at: int, until: int, letters: Bytes, record: Integers
) -> tuple[int, int]:
    at = _next_content(text, at)
    while at < text.size and text.data[at] != until:
        end = _line_end(text, at)
        if end == text.size and not text.is_final and end - at < 3:
            return UNFINISHED, at
        if text.data[at] != _COMMENT:
            count = _copy_letters(text.data[at:end], letters, record[LETTERS_END])
            if count < 0:
                return BAD_LETTER, at
            record[LETTERS_END] = count
        at = _next_content(text, end)
    return WHOLE, at


@step
def _read_quality(text: Text, at: int, record: Integers) -> tuple[int, int]:
    """Quality lines may start with any sign, so only their length tells where they end."""
    missing = record[LETTERS_END] - record[LETTERS_START]
    at = end = _next_content(text, _line_end(text, at))
    record[QUALITY_START] = at
    while missing > 0 and at < text.size:
        end = _line_end(text, at)
        while end > at and text.data[end - 1] <= _SPACE:
            end -= 1
        missing -= end - at
        at = _next_content(text, max(end, at + 1))
    record[QUALITY_END] = end
    return WHOLE if missing == 0 else BAD_QUALITY, at


@step
def _read_record(
    text: Text, at: int, mark: int, letters: Bytes, record: Integers
) -> tuple[int, int]:
    record[HEADER_START] = record[ID_END] = at
    if text.data[at] != mark:
        return NO_HEADER if text.is_final or text.size - at >= 3 else UNFINISHED, at
    end = _read_header(text, at, record)
    if end - at > MAX_HEADER_LENGTH:
        return LONG_HEADER, at
    outcome, at = _read_letters(text, end, _PLUS if mark == _FASTQ else _FASTA, letters, record)
    if outcome == WHOLE and mark == _FASTQ:
        outcome, at = _read_quality(text, at, record) if at < text.size else (BAD_QUALITY, at)
    return UNFINISHED if at >= text.size and not text.is_final else outcome, at


@kernel
def parse_records(text: Text, mark: int, letters: Bytes, records: Integers) -> tuple[int, int, int]:
    """Fill `records` as far as the text or their room goes. `mark` is > or @.

    Returns the number of whole records, the outcome of the next, and where that one starts
    or went wrong.
    """
    at, letter_count = _next_content(text, 0), 0
    for count, record in enumerate(records):
        if at >= text.size:
            return count, WHOLE, text.size
        record[LETTERS_START] = record[LETTERS_END] = letter_count
        outcome, end = _read_record(text, at, mark, letters, record)
        if outcome != WHOLE:
            return count, outcome, at if outcome == UNFINISHED else end
        at, letter_count = end, record[LETTERS_END]
    return len(records), WHOLE, at
