"""Decide how far down its path a query's k-mers carry it.

Each step gets a probability from a logistic model. A distant query has few k-mers of any HOG,
so the model compares counts with each other rather than with a fixed share of the query.
"""

import numpy as np

from kmerdb.alphabet import Integers
from kmerdb.kernels.placement import Floats
from kmerdb.placement.trees import Forest, Paths

# Each feature's weight without and with a known lineage; benchmarks/fit_placement.py fits them.
WEIGHTS = {
    "constant": (-0.64, 0.51),
    "support": (2.62, 1.55),
    "rival": (-0.59, -0.54),
    "own": (-0.13, 0.02),
    "parent_own": (-0.47, -0.1),
    "matched": (-0.28, -0.09),
    "unmatched": (-0.49, -0.25),
    "one_species": (-5.1, 4.66),
    "one_species_matched": (0.74, -0.28),
    "one_species_unmatched": (-2.54, 0.11),
    "narrowing": (-1.23, -0.74),
    "stored": (-0.43, -0.04),
    "stored_below": (-0.85, -0.34),
    "stored_below_parent": (1.15, 0.37),
}


def step_features(forest: Forest, paths: Paths) -> dict[str, Floats]:
    """Counts enter as logarithms. The values at a path's root mean nothing."""
    steps, matches = paths.steps, paths.matches[paths.rows]
    hogs, before = steps["hog"], np.arange(len(steps)) - 1
    species = forest.species_counts[forest.records["level"][hogs]]
    matched, unmatched = np.log1p(matches["count"]), np.log1p(matches["kmers"] - matches["count"])
    own, stored_below = np.log1p(steps["own"]), np.log1p(forest.kmers_below(hogs))
    return {
        "constant": np.ones(len(steps)),
        "support": np.log1p(steps["support"]),
        "rival": np.log1p(steps["rival"]),
        "own": own,
        "parent_own": own[before],
        "matched": matched,
        "unmatched": unmatched,
        # Only a query of that very species lies in such a HOG, and it has hardly a new k-mer.
        "one_species": 1.0 * (species == 1),
        "one_species_matched": (species == 1) * matched,
        "one_species_unmatched": (species == 1) * unmatched,
        "narrowing": np.log1p(species[before]) - np.log1p(species),
        "stored": np.log1p(forest.records["kmers"][hogs]),
        "stored_below": stored_below,
        "stored_below_parent": stored_below[before],
    }


def confidences(forest: Forest, paths: Paths, knows_lineage: bool) -> Floats:
    """For each step, the probability that the query lies in its HOG, given the family."""
    features = step_features(forest, paths)
    odds = sum(WEIGHTS[name][knows_lineage] * values for name, values in features.items())
    # Whole numbers add up exactly, so a path's sum does not depend on the paths before it.
    doubts = np.cumsum((np.logaddexp(0, -odds) * 2**20).astype(np.int64))
    return np.asarray(np.exp((doubts[paths.bounds[paths.rows]] - doubts) / 2**20))


def deepest(paths: Paths, is_supported: np.ndarray) -> Integers:
    """For each path, its last step that is supported, or else its root."""
    roots = paths.bounds[:-1]
    numbers = np.where(is_supported, np.arange(len(paths.steps)), 0)
    return np.maximum(np.maximum.reduceat(numbers, roots), roots)
