"""The learning loops: for the attention network, and for the embeddings."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from graphattn.progress import Progress
from graphattn.reasoning.graph.index import Graph, both_ways, pair_codes
from graphattn.reasoning.graph.statistics import Statistics
from graphattn.reasoning.limits import Limit
from graphattn.reasoning.machine import Team
from graphattn.reasoning.network.attention import PathAttention
from graphattn.reasoning.network.complex import Embeddings, Hyperparameters, averaged, learn

BATCH_SIZE = 32
_SAME_RELATION = 4  # Queries in a row. The encoder's cost grows with a batch's relations.
_LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP = 5e-3, 0.02, 30
_HIDDEN_SHARE, _MAX_HIDDEN = 0.1, 2048
_STEPS_BETWEEN_CHECKS = (40, 1000)  # An epoch, within these bounds.
_PATIENCE = 4  # Checks in a row without a gain, after which a learner stops.
_MIN_GAIN = 0.001

_SMALL_GRAPH = 1024  # Entities.
_FOR_SMALL = [Hyperparameters(128, *each) for each in ((0.01, 0.25), (0.03, 4.0), (0.003, 1.0))]
_FOR_SPARSE = [Hyperparameters(128, 0.1, 0.05, batch_size=512)]
_FOR_DENSE = [Hyperparameters(128, 0.02, 0.25, batch_size=512)]
_DENSE_GRAPH = 10  # Triples for each entity.
_MAX_EMBEDDED = 50_000  # Entities. Each query is compared with all of them.


class Batch(NamedTuple):
    """Queries for triples that ``truth`` has, and that the graph of ``statistics`` lacks."""

    statistics: Statistics
    queries: np.ndarray
    truth: Graph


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
    batches: Iterator[Batch],
    validate: Callable[[PathAttention], float] | None,
    limit: Limit,
    team: Team,
    progress: Progress,
) -> int:
    """Leave the leader's network with its best weights by validation, and return the steps taken.

    The starting weights compete with a moving average, which is smoother than the latest weights.
    Without ``validate``, the last average stays.
    """
    learner, average, plateau = deepcopy(network), deepcopy(network), _Plateau()
    parameters = list(learner.parameters())
    optimizer = torch.optim.AdamW(parameters, weight_decay=_WEIGHT_DECAY, fused=True)
    batches = islice(batches, team.rank, None, team.size)

    def check() -> None:
        if team.leads and (not validate or plateau.is_best(validate(average))):
            network.load_state_dict(average.state_dict())

    def rate() -> float:
        """It falls with each idle check, and to 0 over the last half of the limit."""
        fading = min(1.0, (steps + 1) / _WARM_UP, 2 * (1 - limit.used(steps))) * 0.5**plateau.stale
        return _LEARNING_RATE * fading if plateau.stale < _PATIENCE else 0.0

    steps = checked = 0
    if not limit.reached():
        check()
    while learning_rate := team.from_leader(rate()):
        statistics, queries, truth = next(batches)
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.zero_grad()
        learner(statistics, queries).loss(queries, truth).backward()
        team.average([p.grad for p in parameters if p.grad is not None])
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        steps += 1
        with torch.no_grad():
            torch._foreach_lerp_([*average.parameters()], [*parameters], max(8 / (steps + 8), 2e-3))
        if steps - checked >= _interval(truth, BATCH_SIZE * team.size):
            check()
            checked = steps
        best = f", best validation MRR {plateau.best:.3f}" if plateau.best >= 0 else ""
        progress.update(limit.used(steps), f"step {steps:,}{best}")
    if steps > checked:
        check()
    return steps


def epochs(graph: Graph, rng: np.random.Generator, *, whole_pairs: bool) -> Iterator[Batch]:
    """Without end, each triple in its turn is hidden and asked for.

    With ``whole_pairs``, so is every other triple between the same two entities.
    """
    triples, size = graph.triples, len(graph.triples)
    pairs = pair_codes(triples, graph.num_entities)
    hidden = max(1, min(int(size * _HIDDEN_SHARE), _MAX_HIDDEN))
    while True:
        for rows in np.array_split(rng.permutation(size), size // hidden):
            gone = np.isin(pairs, pairs[rows]) if whole_pairs else rows
            yield from episode(graph, np.delete(np.arange(size), gone), triples[rows], rng)


def episode(
    truth: Graph, visible: np.ndarray, hidden: np.ndarray, rng: np.random.Generator
) -> Iterator[Batch]:
    """Ask for each hidden triple once in each direction. ``visible`` are rows of ``truth``."""
    statistics = Statistics(truth.only(visible))
    queries = rng.permutation(both_ways(hidden, truth.num_relations))
    queries = queries[np.argsort(queries[:, 1], kind="stable")]
    run = np.arange(len(queries)) // _SAME_RELATION
    queries = queries[np.argsort(rng.permutation(run[-1] + 1)[run], kind="stable")]
    for batch in np.array_split(queries, max(1, len(queries) // BATCH_SIZE)):
        yield Batch(statistics, batch, truth)


def fit_embeddings(
    graph: Graph,
    validate: Callable[[Embeddings], float],
    limit: Limit,
    rng: np.random.Generator,
    device: torch.device,
    progress: Progress,
) -> Embeddings | None:
    """The mean of embeddings from a few hyperparameters, each at its best by validation."""
    if graph.num_entities > _MAX_EMBEDDED:
        return None
    for_large = (
        _FOR_DENSE if len(graph.triples) > _DENSE_GRAPH * graph.num_entities else _FOR_SPARSE
    )
    settings = _FOR_SMALL if graph.num_entities <= _SMALL_GRAPH else for_large
    members = []
    for done, setting in enumerate(settings):
        turn, plateau = limit.share(1 / (len(settings) - done)), _Plateau()
        if turn.reached():
            break
        interval = _interval(graph, setting.batch_size // 2)
        for steps, latest in enumerate(learn(graph, setting, rng, device), 1):
            last = turn.reached(steps)
            if last or steps % interval == 0:
                if plateau.is_best(validate(latest)):
                    best = latest.copy()
                note = f"{done + 1} of {len(settings)}, best validation MRR {plateau.best:.3f}"
                progress.update((done + turn.used(steps)) / len(settings), note)
            if last or plateau.stale == _PATIENCE:
                break
        members.append(best)
    return averaged(members) if members else None


def _interval(graph: Graph, queries_per_step: int) -> int:
    return int(np.clip(2 * len(graph.triples) // queries_per_step, *_STEPS_BETWEEN_CHECKS))
