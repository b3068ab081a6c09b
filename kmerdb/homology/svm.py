"""Trained support vector machines as plain arrays. Applying one needs only numpy."""

import dataclasses
import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmerdb.errors import InputError
from kmerdb.formats.files import PathLike, open_output, reading

Floats = NDArray[np.floating[Any]]
PERCEPTRON = 0.0
_CELLS_AT_ONCE = 1 << 18
_LARGEST_FILE = 1 << 28
_COMMAND = "command"


def scaled(values: Floats, lowest: Floats, highest: Floats) -> Floats:
    """Each column's training range becomes [-1, 1]; what lies outside it is clamped."""
    spans = np.where(highest > lowest, highest - lowest, 1)
    return np.asarray(2 * (np.clip(values, lowest, highest) - lowest) / spans - 1)


def kernel_matrix(left: Floats, right: Floats, gamma: float) -> Floats:
    """exp(-gamma |x - y|^2), or the perceptron kernel -|x - y| if gamma is PERCEPTRON."""
    # With these two more columns, one product gives the squared distances.
    rows = np.column_stack([-2 * left, np.ones(len(left)), (left * left).sum(axis=1)])
    columns = np.column_stack([right, (right * right).sum(axis=1), np.ones(len(right))])
    cells: Floats = rows @ columns.T
    if gamma == PERCEPTRON:
        return np.negative(np.sqrt(np.abs(cells, out=cells), out=cells), out=cells)
    return np.exp(np.multiply(cells, -gamma, out=cells), out=cells)


@dataclass(frozen=True)
class Svm:
    features: tuple[str, ...]
    lowest: Floats
    highest: Floats
    vectors: Floats  # scaled
    weights: Floats
    intercept: float
    gamma: float
    cost: float  # the C that it was trained with
    # Platt's sigmoid, which turns a decision value into a probability.
    slope: float = 1.0
    offset: float = 0.0
    # Past its margin an SVM learns nothing more, so -log P may add to the sigmoid's argument.
    log_p_slope: float = 0.0

    def decisions(self, columns: Mapping[str, Floats]) -> Floats:
        values = np.column_stack([columns[name] for name in self.features])
        points = scaled(values, self.lowest, self.highest)
        vectors, weights = self.vectors.astype(np.float64), self.weights.astype(np.float64)
        decisions, step = np.empty(len(points)), _CELLS_AT_ONCE // len(vectors) + 1
        for first in range(0, len(points), step):
            part = slice(first, first + step)
            decisions[part] = kernel_matrix(points[part], vectors, self.gamma) @ weights
        return decisions + self.intercept

    def probabilities(self, columns: Mapping[str, Floats]) -> Floats:
        odds = self.slope * self.decisions(columns) + self.log_p_slope * columns["log_p"]
        return np.asarray(0.5 + 0.5 * np.tanh((odds + self.offset) / 2))


def write_models(path: PathLike, models: Mapping[str, Svm], command: str) -> None:
    """An .npz file with the arrays MODEL/FIELD, and the command that made them."""
    arrays: dict[str, Any] = {_COMMAND: command}
    for name, model in models.items():
        arrays |= {f"{name}/{field}": value for field, value in vars(model).items()}
    archive = io.BytesIO()
    np.savez_compressed(archive, **arrays)
    with open_output(path) as out:
        out.write(archive.getvalue())


def read_models(path: PathLike) -> dict[str, Svm]:
    with reading(str(path)), open(path, "rb") as file:
        try:
            if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > _LARGEST_FILE:
                raise InputError(f"{path}: unpacks to more than {_LARGEST_FILE:,} bytes")
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                names = dict.fromkeys(key.partition("/")[0] for key in arrays if key != _COMMAND)
                models = {name: _model_in(arrays, name) for name in names}
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            models = {}
    if not models or not all(map(_is_sound, models.values())):
        raise InputError(f"{path}: not a file of models from `kmerdb homology train`")
    return models


def _model_in(arrays: Mapping[str, NDArray[Any]], name: str) -> Svm:
    features, *numbers = (arrays[f"{name}/{field.name}"] for field in dataclasses.fields(Svm))
    lowest, highest, vectors, weights = (array.astype(np.float64) for array in numbers[:4])
    return Svm(
        tuple(map(str, features)), lowest, highest, vectors, weights, *map(float, numbers[4:])
    )


def _is_sound(model: Svm) -> bool:
    return (
        model.lowest.shape == model.highest.shape == (len(model.features),)
        and model.vectors.shape == (*model.weights.shape, len(model.features))
        and model.vectors.ndim == 2
        and model.vectors.size > 0
        and model.gamma >= 0
        and all(np.isfinite(value).all() for value in list(vars(model).values())[1:])
    )
