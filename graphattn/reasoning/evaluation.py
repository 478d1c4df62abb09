"""``evaluate``: filtered ranks of a data set's test triples."""

import warnings
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from graphattn.datasets.graphs import Data, Splits, link_splits
from graphattn.errors import InputError
from graphattn.kg.names import Names
from graphattn.reasoning import ranking
from graphattn.reasoning.graph import Graph, both_ways, ids_among
from graphattn.reasoning.predictor import LinkPredictor
from graphattn.reasoning.running.progress import Progress


def evaluate(model: LinkPredictor, data: Data, *, progress: bool = False) -> dict[str, float]:
    """Reason over the train triples of ``data``, and rank its test triples.

    Each is asked in both directions, against all entities but the other answers in train, valid
    and test. Ties take their mean rank. A single graph is split as it was for training.

    Returns:
        ``mrr``, ``hits@1``, ``hits@3``, ``hits@10``, ``mean_rank`` and ``queries``; and how many
        test triples were ``in_train``, and so left out, of an ``unseen_relation``, and so
        ranked by chance, or ``seen_in_training``, from other data than this.
    """
    if not isinstance(model, LinkPredictor):
        raise InputError(f"model is a {type(model).__name__}. Pass LinkPredictor.load(path).")
    splits = link_splits(data, seed=model.report["seed"])
    reasoner, kg = model.on(splits)._reasoner, splits.graph
    test = _not_in_train(splits)
    seen = int(reasoner.learned.has_seen(kg, test).sum())
    if seen:
        warnings.warn(
            f"The model was trained or validated on {seen:,} of the {len(test):,} test triples, "
            "so the result may flatter it. Evaluate on the data that you gave to train.",
            stacklevel=2,
        )
    metrics = rank_test(
        reasoner.scores, reasoner.learned.relations, replace(splits, test=test), progress
    )
    return metrics | {"in_train": len(splits.test) - len(test), "seen_in_training": seen}


def rank_test(
    score: ranking.Scorer, relations: Names, splits: Splits, progress: bool = False
) -> dict[str, float]:
    """``score`` takes the entity ids of ``splits``, and relation ids by ``relations``."""
    kg, test = splits.graph, splits.test
    truth = Graph(kg._triples, len(kg.entities), len(kg.relations))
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
    scorer = _translated(score, translation, len(kg.entities))
    with Progress("ranking", progress) as shown:
        metrics = ranking.measure(scorer, queries, truth, shown)
    return metrics | {"queries": len(queries), "unseen_relation": len(unseen)}


def _not_in_train(splits: Splits) -> np.ndarray:
    kg, test = splits.graph, splits.test
    if not len(test):
        raise InputError("There are no test triples between entities, so there is nothing to rank.")
    leaked = Graph(splits.train, len(kg.entities), len(kg.relations)).holds(test)
    if leaked.all():
        raise InputError(
            f"All {len(test):,} test triples are also in train, where the model can read them. "
            "Test on triples that train does not have."
        )
    if leaked.any():
        warnings.warn(
            f"Left out {leaked.sum():,} of {len(test):,} test triples that are also in train, "
            "where the model can read them.",
            stacklevel=3,
        )
    return test[~leaked]


def _translated(score: ranking.Scorer, ids: np.ndarray, num_entities: int) -> ranking.Scorer:
    """``score`` for queries in other relation ids. Those that ``ids`` maps to -1 score 0."""

    def translated(queries: np.ndarray) -> Tensor:
        asked = np.stack([queries[:, 0], ids[queries[:, 1]]], 1)
        scores, seen = torch.zeros(len(queries), num_entities), asked[:, 1] >= 0
        if seen.any():
            scores[torch.from_numpy(seen)] = score(asked[seen]).cpu()
        return scores

    return translated
