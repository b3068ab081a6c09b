"""How reads are paired. The command line names these choices, so this imports no numpy."""

from enum import StrEnum

# Sanger's mates fit. Longer records with matching ids are versions of a contig or a long read.
LONGEST_MATE = 2000


class Pairing(StrEnum):
    AUTO = "auto"
    INTERLEAVED = "interleaved"
    NONE = "none"
