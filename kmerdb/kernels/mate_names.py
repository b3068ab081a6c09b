"""Tell whether two reads are named as mates."""

import numpy as np

from kmerdb.alphabet import Bytes, Integers
from kmerdb.kernels.jit import kernel, step
from kmerdb.texts import Texts

STRANGERS = -1
_SEPARATES = np.isin(np.arange(256), list(b"/._:-"))
_READ = ord("R")
# Old Illumina runs number the index read 2 and the second mate 3.
_ARE_MATE_MARKS = np.zeros((256, 256), np.bool_)
_ARE_MATE_MARKS[list(b"121FRfr"), list(b"213RFrf")] = True


@step
def _suffix_length(one: Bytes, other: Bytes) -> int:
    last = len(one) - 1
    if len(other) != len(one) or last < 0:
        return STRANGERS
    difference = 0
    for at in range(last):
        difference |= one[np.uint64(at)] ^ other[np.uint64(at)]
    if difference:
        return STRANGERS
    if one[last] == other[last]:
        return 0
    suffix = 3 if last > 0 and one[last - 1] == _READ else 2
    is_marked = suffix <= last and _SEPARATES[one[last + 1 - suffix]]
    return suffix if is_marked and _ARE_MATE_MARKS[one[last], other[last]] else STRANGERS


@kernel
def _fill(ones: Texts, others: Texts, out: Integers) -> None:
    for at in range(len(out)):
        one = ones.data[ones.starts[at] : ones.ends[at]]
        out[at] = _suffix_length(one, others.data[others.starts[at] : others.ends[at]])


def mate_suffixes(ones: Texts, others: Texts) -> Integers:
    """For ids side by side: the length of the ending that tells mates apart, or STRANGERS.

    It is 0 for equal ids, 2 for /1 and /2 or _F and _R, and 3 for _R1 and _R2.
    """
    out = np.empty(ones.size, np.int64)
    _fill(ones, others, out)
    return out
