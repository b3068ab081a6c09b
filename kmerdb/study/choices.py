"""What a user can choose about a study. It imports no numpy."""

from dataclasses import dataclass
from enum import StrEnum


class Unit(StrEnum):
    COUNT = "count"
    CPM = "cpm"
    RPK = "rpk"
    TPM = "tpm"


@dataclass(frozen=True)
class Extras:
    """What to keep of each sample besides its counts: all calls, and some clusters' reads."""

    calls: bool = False
    reads_of: tuple[str, ...] = ()
