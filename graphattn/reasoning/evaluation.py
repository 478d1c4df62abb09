"""``evaluate``: filtered ranks of a data set's test triples."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphattn.datasets.graphs import Data, Loader, Splits
from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names, ids_among
from graphattn.logic import Rules
from graphattn.progress import Progress
from graphattn.reasoning import ranking
from graphattn.reasoning.graph.index import Graph, both_ways
from graphattn.reasoning.predictor import LinkPredictor
from graphattn.reasoning.splits.closure import Closure
from graphattn.reasoning.splits.splitting import link_splits

_ENTAILED = "follow from train by the ontology or the rules, or have a consequence there"


def evaluate(
    model: LinkPredictor, data: Data, *, by_relation: bool = False, progress: bool = False
) -> dict[str, Any]:
    """Reason over the train triples of ``data``, and rank its test triples.

    Each is asked in both directions, against all entities but the other answers in train, valid
    and test. Ties take their mean rank. A single graph is split as it was for training.

    Returns:
        ``mrr``, ``hits@1``, ``hits@3``, ``hits@10``, ``mean_rank`` and ``queries``; how many test
        triples were left out for being ``in_train``, ``entailed`` by it through the ontology and
        the rules, or ``seen_in_training`` on other data; and how many of an ``unseen_relation``
        earn chance. With ``by_relation``, also ``relations``: the first six for each, by name.
    """
    if not isinstance(model, LinkPredictor):
        raise InputError(
            f"model is a {type(model).__name__}. Pass LinkPredictor.load(path), or "
            "LinkPredictor.pretrained(data)."
        )
    splits = splits_for(model, data)
    reasoner, kg, test = model.on(splits)._reasoner, splits.graph, splits.test
    if not len(test):
        raise InputError("There are no test triples between entities, so there is nothing to rank.")
    closure, left_out = Closure(kg, Rules.from_ontology(model.graph) + model._model.rules), {}

    def gives_away(rows: np.ndarray) -> np.ndarray:
        train = splits.train
        return closure.entails(train, rows) | closure.have_consequence_in(train, rows)

    for key, why, find in (
        ("in_train", "are also in train", lambda rows: closure.among(rows, splits.train)),
        ("entailed", _ENTAILED, gives_away),
        ("seen_in_training", "were trained or validated on", partial(model._model.has_seen, kg)),
    ):
        leaked = find(test)
        _report_leak(leaked, why)
        left_out[key], test = int(leaked.sum()), test[~leaked]
    if reasoner.model.ontology:  # What it entails is true, and so is filtered.
        kg = kg.with_triples(closure.of(kg.triple_array))
    splits = replace(splits, graph=kg, test=test)
    metrics = rank_test(reasoner.scores, reasoner.model.relations, splits, progress) | left_out
    return {key: value for key, value in metrics.items() if by_relation or key != "relations"}


def splits_for(model: LinkPredictor, data: Data, load: Loader = KnowledgeGraph.load) -> Splits:
    """A single graph is split as it was for the model's training."""
    return link_splits(data, seed=model._model.split_seed, load=load)


def rank_test(
    score: ranking.Scorer, relations: Names, splits: Splits, progress: bool = False
) -> dict[str, Any]:
    """``score`` takes the entity ids of ``splits``, and relation ids by ``relations``."""
    kg, test = splits.graph, splits.test
    truth = Graph(kg.likely().triple_array, len(kg.entities), len(kg.relations))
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
        ranks = ranking.ranks_of(scorer, queries, truth, shown)
    relation = np.tile(test[:, 1], 2)
    each = {kg.relations[r]: ranking.metrics(ranks[relation == r]) for r in np.unique(relation)}
    return ranking.metrics(ranks) | {"unseen_relation": len(unseen), "relations": each}


def _report_leak(leaked: np.ndarray, why: str) -> None:
    if leaked.all():
        raise InputError(
            f"All {len(leaked):,} test triples {why}, which would flatter the model. "
            "Test on all the files that you gave to train, or on triples that are new to it."
        )
    if leaked.any():
        message = f"Left out {leaked.sum():,} of {len(leaked):,} test triples that {why}."
        warnings.warn(message, stacklevel=3)


def _translated(score: ranking.Scorer, ids: np.ndarray, num_entities: int) -> ranking.Scorer:
    """``score`` for queries in other relation ids. Those that ``ids`` maps to -1 score 0."""

    def translated(queries: np.ndarray) -> np.ndarray:
        asked = np.stack([queries[:, 0], ids[queries[:, 1]]], 1)
        scores, seen = np.zeros((len(queries), num_entities), np.float32), asked[:, 1] >= 0
        if seen.any():
            scores[seen] = score(asked[seen])
        return scores

    return translated
