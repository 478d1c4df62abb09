"""Mistakes made on purpose, and a small network that learns to tell them from the statements."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F

from graphattn.reasoning.audit.precedents import Claims
from graphattn.reasoning.view import View

_KINDS = dict(tail=0.5, head=0.07, any=0.07, relation=0.04, reversed=0.06, loop=0.01, alone=0.25)
_GAPS = 0.02  # Where more links lack their mirror, that is a gap in the graph and no mistake.
_REPLACING, _MIRRORED = 0.4, 0.05  # The shares that take their source's place, and have a mirror.
_DECOYS, _FOLDS, _BATCH, _RATE = 40_000, 3, 256, 0.02

Judge = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (features, relations) -> [_FOLDS, n]


def decoys(view: View, rows: np.ndarray) -> tuple[Claims, np.ndarray]:
    """Spoiled copies of these triples, and whether each has another tail of the same relation."""
    graph, rng = view.graph, np.random.default_rng(0)
    source, kind = rng.choice(rows, _DECOYS), rng.choice([*_KINDS], _DECOYS, p=[*_KINDS.values()])
    by_relation = graph.triples[rows[np.argsort(graph.triples[rows, 1], kind="stable")]]
    head, relation, tail = graph.triples[source].T
    first, last = (np.searchsorted(by_relation[:, 1], relation + n) for n in (0, 1))
    like = by_relation[rng.integers(first, last)]
    spoiled = {
        "tail": (head, relation, like[:, 2]),
        "head": (like[:, 0], relation, tail),
        "any": (head, relation, rng.choice(np.unique(by_relation[:, ::2]), _DECOYS)),
        "relation": (head, rng.choice(by_relation[:, 1], _DECOYS), tail),
        "reversed": (tail, relation, head),
        "loop": (head, relation, head),
        "alone": (head, relation, tail),  # It has lost its mirror.
    }
    triples = np.select([kind == name for name in spoiled], [*map(np.array, spoiled.values())]).T
    is_alone, is_mirrored = kind == "alone", view.habits.mirror[triples[:, 1]] >= 0
    replaces = is_alone | (kind == "reversed") | (rng.random(_DECOYS) < _REPLACING)
    claims = Claims.of(view, triples, np.where(replaces, source, -1))
    lacking = np.bincount(relation, is_alone & ~claims.has_mirror)
    is_mirrored &= (lacking <= _GAPS * np.bincount(relation, is_alone))[relation]
    claims.has_mirror[:] = ~is_alone & (claims.has_mirror | (rng.random(_DECOYS) < _MIRRORED))
    kept = np.where(is_alone, is_mirrored, ~view.settled.holds(triples))
    return claims.only(kept), (kind == "tail")[kept]


@torch.inference_mode(False)
@torch.enable_grad()
def learned(
    features: np.ndarray, relation: np.ndarray, is_decoy: np.ndarray, width: int
) -> tuple[np.ndarray, Judge]:
    """For each row, the logarithm of how much commoner its features are among decoys than among
    statements, and a judge that gives the same for others. Several networks each leave out a fold
    of the rows and then judge it, since one that had seen a mistake would have learned it."""
    rng, size, folds = np.random.default_rng(0), features.shape[1], torch.arange(_FOLDS)[:, None]
    mean, spread = features.mean(0), features.std(0) + 0.1
    fold = np.where(is_decoy, is_decoy.cumsum(), (~is_decoy).cumsum()) % _FOLDS
    shapes = (
        (_FOLDS, size, width),
        (_FOLDS * (relation.max() + 1), width),
        (_FOLDS, 1, width),
        (_FOLDS, width, 1),
        (_FOLDS, 1),
    )
    scales = size**-0.5, 0, 0, width**-0.5, 0
    weights = [
        torch.tensor(rng.normal(0, s, n)).float() for s, n in zip(scales, shapes, strict=True)
    ]
    first, of_relation, bias, second, constant = (each.requires_grad_() for each in weights)

    def forward(features: np.ndarray, relation: np.ndarray) -> torch.Tensor:
        x = torch.from_numpy((features - mean) / spread).float()
        own = F.embedding(torch.from_numpy(relation * _FOLDS) + folds, of_relation)
        return (F.silu(x @ first + own + bias) @ second)[..., 0] + constant

    steps = int(np.clip(np.count_nonzero(~is_decoy) // 10, 300, 1000))
    samples = [
        np.flatnonzero((fold != n) & (is_decoy == kind)) for n in range(_FOLDS) for kind in (0, 1)
    ]
    optimizer = torch.optim.AdamW(weights, weight_decay=1.0, fused=True)
    for step in range(steps):
        rows = np.reshape([rng.choice(each, _BATCH) for each in samples], (_FOLDS, -1))
        of_stated, of_decoys = forward(features[rows], relation[rows]).chunk(2, 1)
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        optimizer.zero_grad()
        (F.softplus(of_stated) + F.softplus(-of_decoys)).mean().backward()
        optimizer.step()
    judge = torch.no_grad()(lambda features, relation: forward(features, relation).double().numpy())
    return judge(features, relation)[fold, np.arange(len(fold))], judge
