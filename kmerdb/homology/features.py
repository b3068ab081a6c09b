"""What the models are told about a hit. A feature that cannot be had is NaN."""

import numpy as np

from kmerdb.alphabet import Integers
from kmerdb.errors import InputError
from kmerdb.formats.hhm import Profiles
from kmerdb.homology.neighbours import NEIGHBOURHOOD, neighbourhood
from kmerdb.homology.pairs import Pairs, log_p, significance
from kmerdb.homology.svm import Floats

_COVERAGE = ("query_coverage", "template_coverage")
_INFORMATION = (
    "query_information", "template_information",
    "query_aligned_information", "template_aligned_information",
)  # fmt: skip
PAPER_SETS = {
    "hhsvm1": ("log_p", "hh_probability"),
    "hhsvm2": ("log_p", "hh_probability", "ss_score", *_COVERAGE),
    "hhsvm3": ("log_p", "hh_probability", "ss_score", *_COVERAGE, *_INFORMATION),
    "hhsvm4": ("log_p", "ss_score", *_COVERAGE, *_INFORMATION),
}
_ONE_WAY = ("significance", "hh_probability", *_COVERAGE, "overhang")
FEATURE_SETS = {
    **PAPER_SETS,
    "plain": _ONE_WAY,
    "plain-mutual": (*_ONE_WAY, *NEIGHBOURHOOD),
    "structure": (*_ONE_WAY, "ss_score"),
    "structure-mutual": (*_ONE_WAY, "ss_score", *NEIGHBOURHOOD),
}
FEATURES = {feature for features in FEATURE_SETS.values() for feature in features}


def features_of(pairs: Pairs, rows: Integers, profiles: Profiles | None) -> dict[str, Floats]:
    """Of some of the pairs. The others are their context."""
    hits, query_lengths = pairs.hits[rows], pairs.query_lengths[rows]
    query_spans = hits["query_end"] - hits["query_start"] + 1
    template_spans = hits["template_end"] - hits["template_start"] + 1
    # Homologous domains align to their ends; a chance match stops while both could go on.
    before = np.minimum(hits["query_start"], hits["template_start"])
    after = np.minimum(
        query_lengths - hits["query_end"], hits["template_length"] - hits["template_end"]
    )
    return {
        "log_p": log_p(hits["pvalue"]),
        "significance": significance(hits["pvalue"]),
        "hh_probability": hits["hh_probability"],
        "ss_score": hits["ss_score"],
        "query_coverage": query_spans / query_lengths,
        "template_coverage": template_spans / hits["template_length"],
        "overhang": np.log(5 + before + after),
        **neighbourhood(pairs, rows),
        **_information(pairs, rows, profiles),
    }


def _information(pairs: Pairs, rows: Integers, profiles: Profiles | None) -> dict[str, Floats]:
    """Mean bits of each profile, and of its aligned range."""
    if profiles is None:
        return dict.fromkeys(_INFORMATION, np.full(len(rows), np.nan))
    hits, queries, templates = pairs.hits[rows], pairs.queries[rows], pairs.templates[rows]
    number_of = {pairs.names[number]: number for number in np.union1d(queries, templates)}
    starts, lengths = np.zeros((2, len(pairs.names)), np.int64)
    parts: list[Floats] = [np.zeros(1)]
    size = 0
    for name, profile in profiles.read(set(number_of)):
        parts.append(profile.information)
        starts[number_of[name]], lengths[number_of[name]] = size, len(parts[-1])
        size += len(parts[-1])
    sums = np.cumsum(np.concatenate(parts))
    columns = {}
    for side, numbers, stated in (
        ("query", queries, pairs.query_lengths[rows]),
        ("template", templates, hits["template_length"]),
    ):
        start, length = starts[numbers], lengths[numbers]
        for at in np.flatnonzero((length > 0) & (length != stated))[:1]:
            raise InputError(
                f"{profiles.source}: the profile {pairs.names[numbers[at]]} has {length[at]} "
                f"positions, but {stated[at]:.0f} in the reports"
            )
        first, end = np.clip([hits[f"{side}_start"] - 1, hits[f"{side}_end"]], 0, length).astype(
            int
        )
        for name, low, high in ("information", 0, length), ("aligned_information", first, end):
            means = (sums[start + high] - sums[start + low]) / np.maximum(high - low, 1)
            columns[f"{side}_{name}"] = np.where(length > 0, means, np.nan)
    return columns
