"""Kernel ridge regression on the views that leave-one-out error prefers.

Leaving one out has a closed form here, so choosing among hundreds of views takes a moment.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from graphattn.classification.paths import Walks, fingerprint
from graphattn.classification.views import View, seen_in

_CANDIDATE_PATHS = 24
_ROUNDS = 8
_GAIN = 0.08  # A change must remove this share of the error, or it may only fit the sample.
_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)
_SHARES = (0.25, 0.6)


class Hyperparameters(NamedTuple):
    """The kernel is the weighted sum of the views' cosines, plus one, to the power ``degree``."""

    weights: dict[View, float]
    degree: int
    penalty: float


class Ridge:
    """Fitted to the entities that ``views`` describes, whose classes ``targets`` marks with 1."""

    def __init__(
        self, settings: Hyperparameters, views: dict[View, Walks], targets: np.ndarray
    ) -> None:
        self._settings = settings
        self._bags = {view: _Bag(seen_in(views, view), len(targets)) for view in settings.weights}
        kernel = self._kernel(views, len(targets))
        self._dual, _ = _solve(kernel, targets, settings.penalty)

    def scores(self, views: dict[View, Walks], count: int) -> np.ndarray:
        """``[count, classes]`` for other entities."""
        return self._kernel(views, count) @ self._dual

    def _kernel(self, views: dict[View, Walks], count: int) -> np.ndarray:
        total = sum(
            weight * self._bags[view].cosines(seen_in(views, view), count)
            for view, weight in self._settings.weights.items()
        )
        return _raised(np.asarray(total), self._settings.degree)


def tune(views: dict[View, Walks], targets: np.ndarray) -> Hyperparameters:
    """Start from all views alike, and move weight to one at a time while the error falls."""
    count = len(targets)
    kernels, scales = {}, {}
    for view in [*views, *_promising_paths(views, targets)]:
        features = seen_in(views, view)
        kernel = _Bag(features, count).cosines(features, count)
        spread = kernel.diagonal().mean() - kernel.mean()
        if spread > 1e-4:  # A view in which all entities look alike is of no use.
            scales[view] = 1 / max(spread, 0.1)
            kernels[view] = kernel * scales[view]
    if not kernels:
        return Hyperparameters({View("near"): 1.0}, 1, 1.0)

    whole = [view for view in kernels if view.path is None] or list(kernels)
    weights = dict.fromkeys(whole, 1 / len(whole))
    mix = np.mean([kernels[view] for view in whole], axis=0)
    error, degree, penalty = _best_fit(mix, targets)
    for _ in range(_ROUNDS):
        trials = [(view, share) for view in kernels for share in _SHARES]
        mixes = ((1 - share) * mix + share * kernels[view] for view, share in trials)
        errors = [_error(each, targets, degree, penalty) for each in mixes]
        if min(errors) > (1 - _GAIN) * error:
            break
        view, share = trials[int(np.argmin(errors))]
        mix = (1 - share) * mix + share * kernels[view]
        weights = {each: (1 - share) * weight for each, weight in weights.items()}
        weights[view] = weights.get(view, 0) + share
        error, degree, penalty = _best_fit(mix, targets)
    return Hyperparameters({view: w * scales[view] for view, w in weights.items()}, degree, penalty)


class _Bag:
    """The features of the fitted entities in one view. Common ones are dense, for speed."""

    def __init__(self, features: Walks, count: int) -> None:
        self._keys = np.unique(fingerprint(features.path, features.node))
        matrix = self._matrix(features, count)
        self._common = np.diff(matrix.indptr) > count / 16
        self._dense = matrix[:, self._common].T.toarray()
        self._sparse = matrix[:, ~self._common].T

    def cosines(self, features: Walks, count: int) -> np.ndarray:
        """``[count, fitted entities]``."""
        matrix = self._matrix(features, count)
        rare = matrix[:, ~self._common].tocsr() @ self._sparse
        return matrix[:, self._common].toarray() @ self._dense + rare.toarray()

    def _matrix(self, features: Walks, count: int) -> sparse.csc_array:
        totals = np.bincount(features.row, features.probability, count)
        values = np.sqrt(features.probability / totals[features.row]).astype(np.float32)
        keys = fingerprint(features.path, features.node)
        columns = np.searchsorted(self._keys, keys)
        known = np.append(self._keys, np.uint64(0))[columns] == keys
        known &= columns < len(self._keys)
        places = (features.row[known], columns[known])
        return sparse.csc_array((values[known], places), shape=(count, len(self._keys)))


def _promising_paths(views: dict[View, Walks], targets: np.ndarray) -> list[View]:
    """The single paths along which entities of one class share the most, beyond chance."""
    centred = targets - targets.mean(axis=0)
    own = (centred**2).sum(axis=1)
    found = []
    for view, features in views.items():
        if view.kind == "near" or not len(features.row):
            continue
        keys = fingerprint(features.path, features.node)
        _, first, column = np.unique(keys, return_index=True, return_inverse=True)
        matrix = sparse.csr_array((np.sqrt(features.probability), (column, features.row)))
        width, squares = matrix.shape[1], matrix.power(2)
        by_class = matrix @ sparse.csr_array(targets[:width])
        shares, sums = targets.mean(axis=0), matrix.sum(axis=1)
        # |matrix @ centred|^2, expanded so that it stays sparse, less each entity with itself.
        agreement = by_class.power(2).sum(axis=1) - 2 * sums * (by_class @ shares)
        agreement += sums**2 * (shares @ shares) - squares @ own[:width]
        noise = squares.sum(axis=1) ** 2 - matrix.power(4).sum(axis=1)
        paths, owner = np.unique(features.path[first], return_inverse=True)
        merit = np.bincount(owner, agreement) / np.sqrt(np.bincount(owner, noise) + 1)
        for place in np.argsort(-merit, kind="stable")[:_CANDIDATE_PATHS]:
            found.append((merit[place] / max(view.depth, 1), view._replace(path=int(paths[place]))))
    found.sort(key=lambda each: -each[0])
    return [view for merit, view in found[:_CANDIDATE_PATHS] if merit > 0]


def _raised(kernel: np.ndarray, degree: int) -> np.ndarray:
    return (1 + kernel.astype(np.float64)) ** degree


def _solve(kernel: np.ndarray, targets: np.ndarray, penalty: float) -> tuple[np.ndarray, ...]:
    """The dual weights, and each entity's scores from a fit to all the others."""
    matrix = torch.from_numpy(kernel + penalty * np.eye(len(kernel)))
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(matrix)).numpy()
    dual = inverse @ targets
    return dual, targets - dual / inverse.diagonal()[:, None]


def _error(kernel: np.ndarray, targets: np.ndarray, degree: int, penalty: float) -> float:
    _, scores = _solve(_raised(kernel, degree), targets, penalty)
    return float(((scores.clip(0, 1) - targets) ** 2).mean())


def _best_fit(kernel: np.ndarray, targets: np.ndarray) -> tuple[float, int, float]:
    """The least error, with its degree and penalty. Degree 2 sees pairs of features."""
    return min((_error(kernel, targets, d, p), d, p) for d in (1, 2) for p in _PENALTIES)
