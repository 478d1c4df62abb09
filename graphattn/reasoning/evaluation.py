"""``evaluate``: filtered ranks of a data set's test triples."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from graphattn.datasets.graphs import Data, Splits, given_graph, link_splits
from graphattn.errors import InputError
from graphattn.kg.names import Names
from graphattn.reasoning import ranking
from graphattn.reasoning.graph import Graph, both_ways
from graphattn.reasoning.rules.own import ids_among
from graphattn.reasoning.predictor import LinkPredictor
from graphattn.reasoning.running.progress import Progress


def evaluate(model: LinkPredictor, data: Data, *, progress: bool = False) -> dict[str, float]:
    """Reason over the train triples of ``data``, and rank its test triples.

    Each is asked in both directions, against all entities but the other answers in train, valid
    and test. Ties take their mean rank. A single graph is split as it was for training.

    Returns:
        ``mrr``, ``hits@1``, ``hits@3``, ``hits@10``, ``mean_rank`` and ``queries``; and how many
        test triples were ``in_train``, and so left out, or of an ``unseen_relation``, and so
        ranked by chance.
    """
    splits = link_splits(data, seed=model.report["seed"])
    reasoner = model.on(given_graph(splits))._reasoner
    return rank_test(reasoner.scores, reasoner.learned.relations, splits, progress)


def rank_test(
    score: ranking.Scorer, relations: Names, splits: Splits, progress: bool = False
) -> dict[str, float]:
    """``score`` takes the entity ids of ``splits``, and relation ids by ``relations``."""
    kg = splits.graph
    truth = Graph(kg._triples, len(kg.entities), len(kg.relations))
    test = _new(splits.test, truth.with_triples(splits.train))
    ids = ids_among(kg.relations, relations)
    unseen = test[ids[test[:, 1]] < 0]
    if len(unseen):
        warnings.warn(
            f"{len(unseen):,} test triples have a relation that the model never saw, such as "
            f"{kg.relations.short(unseen[0, 1])!r}. They count, and earn what chance does.",
            stacklevel=3,
        )
    queries = both_ways(test, len(kg.relations))
    translation = np.concatenate([ids, np.where(ids < 0, -1, ids + len(relations))])
    with Progress("ranking", progress) as shown:
        scorer = _translated(score, translation, len(kg.entities), _counter(shown, len(queries)))
        metrics = ranking.measure(scorer, queries, truth)
    counts = {"in_train": len(splits.test) - len(test), "unseen_relation": len(unseen)}
    return {**metrics, "queries": len(queries), **counts}


def _new(test: np.ndarray, train: Graph) -> np.ndarray:
    if not len(test):
        raise InputError("There are no test triples between entities, so there is nothing to rank.")
    leaked = train.holds(test)
    if leaked.all():
        raise InputError(
            f"All {len(test):,} test triples are also in train, where the model can read them. "
            "Test on triples that train does not have."
        )
    if leaked.any():
        warnings.warn(
            f"Left out {leaked.sum():,} of {len(test):,} test triples that are also in train, "
            "where the model can read them.",
            stacklevel=4,
        )
    return test[~leaked]


def _translated(
    score: ranking.Scorer, ids: np.ndarray, num_entities: int, count: Callable[[int], None]
) -> ranking.Scorer:
    """``score`` for queries in other relation ids. Those that ``ids`` maps to -1 score 0."""

    def translated(queries: np.ndarray) -> Tensor:
        asked = np.stack([queries[:, 0], ids[queries[:, 1]]], 1)
        scores, seen = torch.zeros(len(queries), num_entities), asked[:, 1] >= 0
        if seen.any():
            scores[torch.from_numpy(seen)] = score(asked[seen]).cpu()
        count(len(queries))
        return scores

    return translated


def _counter(progress: Progress, total: int) -> Callable[[int], None]:
    done = 0

    def count(more: int) -> None:
        nonlocal done
        done += more
        progress.update(done / total, f"{done:,} of {total:,} queries")

    return count
