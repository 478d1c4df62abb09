"""``train``: mine rules, learn embeddings and attention, and weigh them on validation triples."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from graphattn.datasets.graphs import Data, Splits, fingerprints, link_splits, with_triples
from graphattn.errors import InputError
from graphattn.kg.iris import is_blank
from graphattn.kg.names import Names
from graphattn.logic import Rules
from graphattn.reasoning import ranking
from graphattn.reasoning.attention.depth import shape_for
from graphattn.reasoning.attention.network import PathAttention, Shape
from graphattn.reasoning.graph import Graph, both_ways, renumbered
from graphattn.reasoning.model import mixer
from graphattn.reasoning.model.embeddings import Embeddings
from graphattn.reasoning.model.labels import relation_names
from graphattn.reasoning.model.reasoner import Learned, Reasoner
from graphattn.reasoning.predictor import LinkPredictor
from graphattn.reasoning.rules.mining import mine_paths
from graphattn.reasoning.rules.own import OwnRules
from graphattn.reasoning.rules.paths import PathRules
from graphattn.reasoning.running import machine
from graphattn.reasoning.running.limits import Limit, limit_of, noting_interrupts
from graphattn.reasoning.running.progress import Progress
from graphattn.reasoning.training import fitting

_MINING_SHARE, _EMBEDDING_SHARE, _WEIGHING_SHARE = 0.15, 0.25, 0.1  # At most, of the time left.
_CHECK_QUERIES, _WEIGHING_QUERIES, _MIN_QUERIES = 2000, 6000, 64
_SECONDS_AFTER_INTERRUPT = 2.0
_FEW_STEPS = 20
_MIN_GAIN_BY_EMBEDDINGS = 0.01  # In cross-entropy per query.


def train(
    data: Data,
    *,
    rules: Rules | None = None,
    seed: int = 0,
    minutes: float | None = None,
    steps: int | None = None,
    mine: bool = True,
    device: machine.Device = None,
    progress: bool = False,
) -> LinkPredictor:
    """Learn to predict a graph's missing triples.

    It ends when validation stops improving, at a limit, or on Ctrl-C, and returns the best model.

    Args:
        data: A graph, a file, a folder with ``train`` and ``valid`` files, or a bundled set's name.
        rules: Your own, to be weighed with the rest of the evidence.
        minutes: The time limit: 10 by default, or none if ``steps`` is given.
        steps: A limit on each learner's steps. Without ``minutes``, the result then depends on
            the seed alone.
        mine: Whether to mine rules too.
        device: Defaults to a GPU if there is one.
        progress: Whether to report on stderr.
    """
    limit = limit_of(minutes, steps)
    if not isinstance(rules, Rules | None):
        raise InputError(
            f"rules is a {type(rules).__name__}. Pass Rules.load(path) or .parse(text)."
        )
    device = machine.chosen_device(device)
    splits = link_splits(data, seed=seed, test=False)
    with machine.joining_team() as team:
        training = Training(splits, rules or Rules(), seed, device, team, progress)
        return training.run(limit, mine=mine)


class Training:
    """One run. Each stage takes a limit, and adds its part to ``learned``."""

    def __init__(
        self,
        splits: Splits,
        rules: Rules,
        seed: int,
        device: torch.device,
        team: machine.Team,
        progress: bool,
    ) -> None:
        self._whole, self._seed, self._device, self._team = splits.graph, int(seed), device, team
        self._shown, kg = progress and team.leads, splits.graph
        used = [kg.relations[i] for i in np.unique(splits.train[:, 1])]
        self._relations = relations = relation_names(kg, used)
        self._own = OwnRules.of(rules, kg, relations)
        self._own.check(kg, relations)
        self._trained_on = np.unique(fingerprints(kg, np.concatenate([splits.train, splits.valid])))
        self._kg = with_triples(kg, splits.train)
        triples = renumbered(self._kg._triples, kg.relations, relations)
        self.graph = Graph(triples, len(kg.entities), len(relations))
        valid = _usable(renumbered(splits.valid, kg.relations, relations), self.graph)
        self._truth = self.graph.with_triples(np.concatenate([triples, valid]))
        self._queries = self._rng("validation").permutation(both_ways(valid, len(relations)))
        self.shape: Shape = shape_for(self.graph, valid)

    def run(self, limit: Limit, *, mine: bool = True) -> LinkPredictor:
        gpus = [self._device] if self._device.type == "cuda" else []
        with (
            noting_interrupts(limit.interrupted),
            machine.keeping_freed_memory(),
            torch.random.fork_rng(gpus),
            torch.enable_grad(),
        ):
            torch.manual_seed(int(self._rng("network").integers(2**63)))
            self.learned = self._untrained()
            spare = 0.0
            if self._team.leads:
                if mine:
                    self._mine(limit.share(_MINING_SHARE))
                spare = self._plan_validation(limit)
                self._embed(limit.sparing(spare).share(_EMBEDDING_SHARE))
            attending = limit.sparing(spare)
            steps = self._attend(attending)
            report = {"seed": self._seed, "steps": steps, "stopped": _cause(attending, steps)}
            if self._team.leads:
                report |= self._weigh(limit)
                _warn_if_cut_short(report)
        report["seconds"] = round(limit.clock() - limit.start, 1)
        self.learned.network.cpu()
        learned, report = self._team.from_leader((self.learned, report))
        learned.network.to(self._device)
        return LinkPredictor(learned, self._whole, report)

    def _rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each stage, so that none depends on how far another got."""
        return np.random.default_rng([self._seed, *purpose.encode()])

    def _untrained(self) -> Learned:
        size = len(self._relations)
        return Learned(
            relations=self._relations,
            network=PathAttention(self.shape).to(self._device).eval(),
            mined=PathRules.of(size, []),
            counts=np.empty((0, 2), int),
            own=self._own,
            embeddings=None,
            embedded=Names([]),
            weights=torch.zeros(2, 2 * size, mixer.NUM_FEATURES),
            trained_on=self._trained_on,
        )

    def _mine(self, limit: Limit) -> None:
        with Progress("rules", self._shown) as shown:
            found = mine_paths(self.graph, shown, seed=self._seed, limit=limit)
        stated = {(head, *body) for head, body, _ in self._own.paths}  # The user's weight holds.
        found = [rule for rule in found if (rule.head, *rule.body) not in stated]
        mined = PathRules.of(len(self._relations), [(r.head, r.body, r.weight) for r in found])
        counts = np.array([(r.counts.support, r.counts.pairs) for r in found], int).reshape(-1, 2)
        self.learned = replace(self.learned, mined=mined, counts=counts)

    def _plan_validation(self, limit: Limit) -> float:
        """Keep as many queries as there is time for, and return the seconds to save for the end."""
        self._queries = self._queries[:_WEIGHING_QUERIES]
        if limit.end == math.inf:
            return 0.0
        started = limit.clock()
        reasoner = Reasoner(self.learned, self._kg)
        setting_up = limit.clock() - started
        batch = next(ranking.batches(self._queries, self.graph.num_entities))
        reasoner.scores(batch[:1])  # Kernels compile on their first call.
        started = limit.clock()
        reasoner.scores(batch)
        each = 1.5 * (limit.clock() - started) / len(batch) + 5e-4  # With the mixer's fitting.
        affordable = int(_WEIGHING_SHARE * limit.seconds_left / each)
        self._queries = self._queries[: max(affordable, _MIN_QUERIES)]
        return 2 * setting_up + 1.5 * each * len(self._queries) + 0.5

    def _validate(self, score: ranking.Scorer) -> float:
        return ranking.measure(score, self._queries[:_CHECK_QUERIES], self._truth)["mrr"]

    def _embed(self, limit: Limit) -> None:
        with Progress("embeddings", self._shown) as shown:
            found = fitting.fit_embeddings(
                self.graph, self._validate, limit, self._rng("embeddings"), self._device, shown
            )
        entities = self._kg.entities  # A blank node's name means another node in the next file.
        seen = [i for i in np.flatnonzero(self.graph.degree).tolist() if not is_blank(entities[i])]
        if found and seen:
            found = Embeddings(found.entities.cpu()[seen], found.relations.cpu())
            names = Names(entities[i] for i in seen)
            self.learned = replace(self.learned, embeddings=found, embedded=names)

    def _attend(self, limit: Limit) -> int:
        network, rng = self.learned.network, self._rng("lessons")
        with Progress("attention", self._shown) as shown:
            return fitting.fit_network(
                network, self.graph, self._validate, limit, rng, self._team, shown
            )

    def _weigh(self, limit: Limit) -> dict[str, Any]:
        """Fit the mixer without the embeddings and with them, and keep them only if they help."""
        learned, examples = self.learned, self._examples(limit)
        size, others = len(self._relations), set(mixer.SOURCES) - {"embeddings"}
        plain = mixer.fit(examples, size, others)
        full = mixer.fit(examples, size, mixer.SOURCES) if learned.embeddings else plain
        gain = (examples.loss(plain) - examples.loss(full)) / len(examples.relation)
        if gain < _MIN_GAIN_BY_EMBEDDINGS:
            learned, full = replace(learned, embeddings=None, embedded=Names([])), plain
        self.learned, self.examples = replace(learned, weights=torch.stack([plain, full])), examples
        return {
            "validation_mrr": examples.mrr(full),
            "validation_queries": len(examples.relation),
            "depth": self.shape.depth,
            "mined_rules": len(learned.mined),
            "own_rules": len(learned.own.paths) + len(learned.own.logic),
            "embeddings": learned.embeddings is not None,
        }

    def _examples(self, limit: Limit) -> mixer.Examples:
        reasoner, rng, found = Reasoner(self.learned, self._kg), self._rng("rivals"), []
        started = limit.clock()
        for batch in ranking.batches(self._queries, self.graph.num_entities):
            found.append(mixer.Examples.of(reasoner.evidence(batch), batch, self._truth, rng))
            if limit.reached() and limit.clock() - started > _SECONDS_AFTER_INTERRUPT:
                break
        return mixer.Examples.joined(found)


def _usable(valid: np.ndarray, graph: Graph) -> np.ndarray:
    """The validation triples that can tell something: of a known relation, and not in train."""
    unseen = valid[:, 1] < 0
    leaked = ~unseen & graph.holds(valid)
    for left_out, why in ((unseen, "whose relation is not"), (leaked, "that are also")):
        if left_out.any():
            message = f"Left out {left_out.sum():,} validation triples {why} in train."
            warnings.warn(message, stacklevel=2)
    if (unseen | leaked).all():
        raise InputError(
            "There are no validation triples to learn from. They must join two entities by a "
            "relation of train, and not be in train. Without a valid file, train is split for you."
        )
    return valid[~(unseen | leaked)]


def _warn_if_cut_short(report: dict[str, Any]) -> None:
    if report["stopped"] == "time" and report["steps"] < _FEW_STEPS:
        warnings.warn(
            f"Time ran out after only {report['steps']} steps, so attention has learned little. "
            "Allow more minutes.",
            stacklevel=4,
        )


def _cause(limit: Limit, steps: int) -> str:
    if limit.interrupted.is_set():
        return "interrupted"
    return "steps" if steps >= limit.steps else "time" if limit.reached() else "converged"
