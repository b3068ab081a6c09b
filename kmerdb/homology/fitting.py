"""Fit one support vector machine: scale, search over C, and calibrate on unseen folds."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kmerdb.alphabet import Integers
from kmerdb.errors import InputError
from kmerdb.extras import optional
from kmerdb.homology.settings import Kernel
from kmerdb.homology.svm import PERCEPTRON, Floats, Svm, kernel_matrix, scaled

_COSTS = {Kernel.PERCEPTRON: (0.25, 1.0, 4.0), Kernel.RBF: (1.0, 8.0, 64.0)}
_GAMMAS = {Kernel.PERCEPTRON: (PERCEPTRON,), Kernel.RBF: (0.125, 0.5, 2.0)}
# The kernel matrix of the most rows takes 0.8 GB. As in the paper, fewer choose the parameters.
_MOST_ROWS, _ROWS_TO_CHOOSE = 10_000, 4000
_INNER_PARTS = 3
_AS_GOOD = 1.01
_LEAST_OF_A_CLASS = 5


@dataclass(frozen=True)
class Examples:
    columns: Mapping[str, Floats]
    is_homologous: NDArray[np.bool_]
    query_folds: Integers
    template_folds: Integers

    def __len__(self) -> int:
        return len(self.is_homologous)

    def take(self, chosen: NDArray[Any]) -> "Examples":
        columns = {name: column[chosen] for name, column in self.columns.items()}
        rest = self.is_homologous, self.query_folds, self.template_folds
        return Examples(columns, *(array[chosen] for array in rest))

    def sample(self, most: int, rng: Generator) -> "Examples":
        return self.take(np.sort(rng.permutation(len(self))[:most]))

    def parts(self, count: int, rng: Generator) -> tuple[Integers, Integers]:
        """Deal the folds into parts at random: the part of each hit's query and of its template."""
        folds, places = np.unique([self.query_folds, self.template_folds], return_inverse=True)
        of_query, of_template = (rng.permutation(len(folds)) % count)[places.reshape(2, -1)]
        return of_query, of_template

    @property
    def has_both_classes(self) -> bool:
        return bool(np.bincount(self.is_homologous, minlength=2).min() >= _LEAST_OF_A_CLASS)


def fit(examples: Examples, features: tuple[str, ...], kernel: Kernel, rng: Generator) -> Svm:
    splits = [
        (training.sample(_ROWS_TO_CHOOSE, rng), validation)
        for training, validation in _inner_splits(examples, rng)
    ]
    splits = [split for split in splits if split[0].has_both_classes]
    truth = np.concatenate([np.empty(0, np.bool_), *(held.is_homologous for _, held in splits)])
    if truth.all() or not truth.any():
        raise InputError(
            "too few labelled hits to validate by fold: each part of the folds needs "
            f"{_LEAST_OF_A_CLASS} homologous and {_LEAST_OF_A_CLASS} unrelated hits"
        )
    log_p = np.concatenate([held.columns["log_p"] for _, held in splits])
    trials = []
    for gamma in _GAMMAS[kernel]:
        for cost in _COSTS[kernel]:
            decisions = np.concatenate(
                [_fit(part, features, gamma, cost).decisions(held.columns) for part, held in splits]
            )
            trials.append((*_sigmoid(decisions, log_p, truth), gamma, cost))
    # Of fits that are about as good, the smoothest carries over best to other folds.
    bar = _AS_GOOD * min(trials)[0]
    _, slope, log_p_slope, offset, gamma, cost = next(t for t in trials if t[0] <= bar)
    model = _fit(examples.sample(_MOST_ROWS, rng), features, gamma, cost)
    return dataclasses.replace(model, slope=slope, offset=offset, log_p_slope=log_p_slope)


def _inner_splits(examples: Examples, rng: Generator) -> Iterator[tuple[Examples, Examples]]:
    """Each hit is validated once, by a model that saw no hit of its query's fold."""
    of_query, of_template = examples.parts(_INNER_PARTS, rng)
    for part in range(_INNER_PARTS):
        is_apart = (of_query != part) & (of_template != part)
        yield examples.take(is_apart), examples.take(of_query == part)


def _fit(examples: Examples, features: tuple[str, ...], gamma: float, cost: float) -> Svm:
    values = np.column_stack([examples.columns[name] for name in features])
    lowest, highest = values.min(axis=0), values.max(axis=0)
    # Half precision is finer than the reports' numbers, and halves the stored models.
    points = scaled(values, lowest, highest).astype(np.float16)
    exact = points.astype(np.float64)
    machine = optional("sklearn.svm", "training").SVC(C=cost, kernel="precomputed", tol=0.01)
    machine.fit(kernel_matrix(exact, exact, gamma), examples.is_homologous)
    weights, intercept = machine.dual_coef_[0].astype(np.float32), float(machine.intercept_[0])
    return Svm(features, lowest, highest, points[machine.support_], weights, intercept, gamma, cost)


def _sigmoid(decisions: Floats, log_p: Floats, truth: NDArray[np.bool_]) -> tuple[float, ...]:
    """Platt's calibration: its mean loss, the slopes of both inputs, and the offset."""
    regression = optional("sklearn.linear_model", "training").LogisticRegression(C=100)
    inputs = np.column_stack([decisions, log_p])
    regression.fit(inputs, truth)
    if regression.coef_[0, 1] < 0:
        return _sigmoid(decisions, np.zeros(len(truth)), truth)
    margins = np.where(truth, 1, -1) * regression.decision_function(inputs)
    loss = np.logaddexp(0, -margins).mean()
    return tuple(map(float, (loss, *regression.coef_[0], *regression.intercept_)))
