"""Which queries a graph's missing triples are looked for in."""

import numpy as np

from graphattn.reasoning.graph.index import backwards
from graphattn.reasoning.graph.statistics import Statistics

_TELLING, _MIN_SHARED = 4, 0.02  # The relations whose heads are likeliest to have another.
_UNLIKELY = 20_000


def is_asked(statistics: Statistics) -> np.ndarray:
    """``[2R]``. A triple has one probability, from the direction with fewer answers to a query."""
    forward, backward = np.split(statistics.num_heads, 2)
    return np.concatenate([forward >= backward, forward < backward])


def as_asked(edges: np.ndarray, asked: np.ndarray) -> np.ndarray:
    return np.where(asked[edges[:, 1], None], edges, backwards(edges, len(asked) // 2))


def sample(
    statistics: Statistics, relations: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Distinct queries for these relations, and how many queries each stands for.

    They are the plausible ones, whose entity has the relation or one that goes with it, or a sample
    of about ``most``; and a sample of all others.
    """
    size, found, weights = statistics.graph.num_entities, [np.empty((0, 2), int)], [np.empty(0)]
    sources = [_telling(statistics, relation) for relation in relations.tolist()]
    inclusion = min(1.0, most / (1 + sum(statistics.num_heads[each].sum() for each in sources)))
    draws = min(size, 1 + _UNLIKELY // max(len(relations), 1))
    for relation, telling in zip(relations.tolist(), sources, strict=True):
        plausible = np.unique(np.concatenate([*map(statistics.heads, telling.tolist())]))
        others = np.setdiff1d(rng.choice(size, draws, replace=False), plausible, assume_unique=True)
        plausible = plausible[rng.random(len(plausible)) < inclusion]
        for entities, weight in ((plausible, 1 / inclusion), (others, size / draws)):
            found.append(np.stack([entities, np.full(len(entities), relation)], 1))
            weights.append(np.full(len(entities), weight))
    return np.concatenate(found), np.concatenate(weights)


def _telling(statistics: Statistics, relation: int) -> np.ndarray:
    shared = statistics.shared(relation)
    likeliest = np.argsort(-shared[:, 0] * np.sqrt(shared[:, 1]))[: _TELLING + 1]
    return np.union1d(likeliest[shared[likeliest, 0] >= _MIN_SHARED], relation)
