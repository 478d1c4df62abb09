"""The learning loops: for the attention network, and for the embeddings."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch

from graphattn.reasoning.attention.network import PathAttention
from graphattn.reasoning.graph import Graph, both_ways
from graphattn.reasoning.model import embeddings
from graphattn.reasoning.model.embeddings import Embeddings, Recipe
from graphattn.reasoning.ranking import Scorer
from graphattn.reasoning.running.limits import Limit
from graphattn.reasoning.running.machine import Team
from graphattn.reasoning.running.progress import Progress

BATCH_SIZE = 32
_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 0.1
_HIDDEN_SHARE, _MAX_HIDDEN = 0.1, 2048
_STEPS_BETWEEN_CHECKS = (40, 1000)  # An epoch, within these bounds.
_PATIENCE = 4  # Checks in a row without a gain, after which a learner stops.
_MIN_GAIN = 0.001

_SMALL_GRAPH = 1024  # Entities.
_RECIPES_FOR_SMALL = (Recipe(128, 0.01, 0.25), Recipe(128, 0.03, 4.0), Recipe(128, 0.003, 1.0))
_RECIPES_FOR_LARGE = (Recipe(128, 0.1, 0.05, batch_size=512),)
_MAX_EMBEDDED = 500_000  # Entities. Each takes 3 KiB while learning.

Validate = Callable[[Scorer], float]


@dataclass
class _Plateau:
    """The best validation MRR so far, and the checks since the last real gain."""

    best: float = -1.0
    stale: int = 0

    def is_best(self, mrr: float) -> bool:
        self.stale = 0 if mrr > self.best + _MIN_GAIN else self.stale + 1
        self.best = max(self.best, mrr)
        return mrr == self.best


def fit_network(
    network: PathAttention,
    graph: Graph,
    validate: Validate,
    limit: Limit,
    rng: np.random.Generator,
    team: Team,
    progress: Progress,
) -> int:
    """Leave the leader's network with its best weights by validation, and return the steps taken.

    What is validated is a moving average of the weights, which is smoother than the latest ones.
    """
    learner, plateau = deepcopy(network).train(), _Plateau()
    parameters, average = list(learner.parameters()), deepcopy(network).eval()
    optimizer = torch.optim.AdamW(parameters, weight_decay=_WEIGHT_DECAY, fused=True)
    lessons = islice(_lessons(graph, rng), team.rank, None, team.size)
    interval = _interval(graph, BATCH_SIZE * team.size)

    def check() -> None:
        if plateau.is_best(validate(lambda queries: average(graph, queries).dense())):
            network.load_state_dict(average.state_dict())

    def rate() -> float:
        """It falls with each idle check, and to 0 over the last half of the limit."""
        fading = min(1.0, 2 * (1 - limit.used(steps))) * 0.5**plateau.stale
        return _LEARNING_RATE * fading if plateau.stale < _PATIENCE else 0.0

    steps = 0
    while learning_rate := team.from_leader(rate()):
        visible, queries = next(lessons)
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.zero_grad()
        learner(visible, queries).loss(queries, graph).backward()
        team.average([p.grad for p in parameters if p.grad is not None])
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        steps += 1
        with torch.no_grad():
            torch._foreach_lerp_([*average.parameters()], [*parameters], max(8 / (steps + 8), 2e-3))
        if team.leads and steps % interval == 0:
            check()
        best = f", best validation MRR {plateau.best:.3f}" if plateau.best >= 0 else ""
        progress.update(limit.used(steps), f"step {steps:,}{best}")
    if team.leads and steps % interval:
        check()
    return steps


def _lessons(graph: Graph, rng: np.random.Generator) -> Iterator[tuple[Graph, np.ndarray]]:
    """Without end: the graph with some triples hidden, and a batch of queries for those."""
    size = len(graph.triples)
    hidden = max(1, min(int(size * _HIDDEN_SHARE), _MAX_HIDDEN))
    while True:
        for rows in np.array_split(rng.permutation(size), size // hidden):
            visible = graph.with_triples(np.delete(graph.triples, rows, 0))
            queries = rng.permutation(both_ways(graph.triples[rows], graph.num_relations))
            for batch in np.array_split(queries, max(1, len(queries) // BATCH_SIZE)):
                yield visible, batch


def fit_embeddings(
    graph: Graph,
    validate: Validate,
    limit: Limit,
    rng: np.random.Generator,
    device: torch.device,
    progress: Progress,
) -> Embeddings | None:
    """The mean of a few recipes' embeddings, each at its best by validation."""
    if graph.num_entities > _MAX_EMBEDDED:
        return None
    recipes = _RECIPES_FOR_SMALL if graph.num_entities <= _SMALL_GRAPH else _RECIPES_FOR_LARGE
    members = []
    for done, recipe in enumerate(recipes):
        turn, plateau = limit.share(1 / (len(recipes) - done)), _Plateau()
        if turn.reached():
            break
        interval = _interval(graph, recipe.batch_size // 2)
        for steps, latest in enumerate(embeddings.learn(graph, recipe, rng, device), 1):
            last = turn.reached(steps)
            if last or steps % interval == 0:
                if plateau.is_best(validate(latest.scores)):
                    best = latest.copy()
                note = f"{done + 1} of {len(recipes)}, best validation MRR {plateau.best:.3f}"
                progress.update((done + turn.used(steps)) / len(recipes), note)
            if last or plateau.stale == _PATIENCE:
                break
        members.append(best)
    return embeddings.averaged(members) if members else None


def _interval(graph: Graph, queries_per_step: int) -> int:
    return int(np.clip(2 * len(graph.triples) // queries_per_step, *_STEPS_BETWEEN_CHECKS))
