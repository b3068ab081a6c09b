"""What a user can choose about classifying."""

from dataclasses import dataclass

from kmerdb.vocabulary import BACTERIAL_CODE, DEFAULT_EVALUE, Method


@dataclass(frozen=True)
class Settings:
    """`method` None means verified where the database allows it.

    `min_score` is in bits for the verified method. For the frequency method it replaces the
    default cut.
    """

    method: Method | None = None
    min_score: float | None = None
    max_evalue: float = DEFAULT_EVALUE
    sensitive: bool = False
    genetic_code: int = BACTERIAL_CODE
