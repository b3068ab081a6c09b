"""Choices and defaults that both the command line and the library name. It imports no numpy."""

from enum import StrEnum

DEFAULT_K, K_RANGE = 5, range(3, 8)
DEFAULT_EVALUE = 1e-3
BACTERIAL_CODE = 11


class Molecule(StrEnum):
    DNA = "dna"
    PROTEIN = "protein"


class Method(StrEnum):
    VERIFIED = "verified"
    FREQUENCY = "frequency"
