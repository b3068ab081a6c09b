"""Give each hit to the best model whose features are at hand."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kmerdb.alphabet import Integers
from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike
from kmerdb.homology.features import FEATURES, PAPER_SETS
from kmerdb.homology.svm import Floats, Svm, read_models

SHIPPED = Path(__file__).parent / "models"
UNJUDGED = -1


class Verdicts(NamedTuple):
    """`models` indexes `Judge.names`, or is UNJUDGED."""

    probabilities: Floats
    models: Integers


class Judge:
    """Models with more features come first; the paper's only when asked for, or alone."""

    def __init__(self, path: PathLike | None = None, only: str | None = None) -> None:
        models: dict[str, Svm] = {}
        for file in [path] if path else sorted(SHIPPED.glob("*.npz")):
            models |= read_models(file)
        for name, model in models.items():
            if unknown := set(model.features) - FEATURES:
                raise InputError(f"{path}: the model {name} has the unknown feature {min(unknown)}")
        if only is not None and only.lower() not in models:
            raise InputError(f"there is no model {only}; choose from {', '.join(sorted(models))}")
        names = [only.lower()] if only else [n for n in models if n not in PAPER_SETS] or [*models]
        self.names = sorted(names, key=lambda name: -len(models[name].features))
        self.models = [models[name] for name in self.names]

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(m.weights.tobytes() for m in self.models)).hexdigest()

    def verdicts(self, columns: Mapping[str, Floats]) -> Verdicts:
        """A feature that a hit lacks is NaN."""
        count = len(columns["log_p"])
        verdicts = Verdicts(np.zeros(count), np.full(count, UNJUDGED))
        for number, model in enumerate(self.models):
            fits = verdicts.models == UNJUDGED
            for feature in model.features:
                fits &= ~np.isnan(columns[feature])
            # A score of 0.0 nearly always means that one side has no secondary structure.
            if "ss_score" in model.features and self._has_plain_model:
                fits &= columns["ss_score"] != 0
            chosen = {feature: columns[feature][fits] for feature in (*model.features, "log_p")}
            verdicts.probabilities[fits] = model.probabilities(chosen)
            verdicts.models[fits] = number
        return verdicts

    @property
    def _has_plain_model(self) -> bool:
        return any("ss_score" not in model.features for model in self.models)
