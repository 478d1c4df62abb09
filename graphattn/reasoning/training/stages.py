"""``train``: mine rules, learn embeddings and attention, then weigh them on validation triples."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from graphattn.datasets.graphs import Data, Splits
from graphattn.errors import InputError, check_count
from graphattn.kg.iris import is_blank
from graphattn.kg.names import Names
from graphattn.kg.truths import MIN_TRUTH
from graphattn.logic import Rules
from graphattn.progress import Progress
from graphattn.reasoning import machine, ranking
from graphattn.reasoning.calibration.samples import CALIBRATION_QUERIES
from graphattn.reasoning.evidence import mixer
from graphattn.reasoning.evidence.embeddings import Embedded
from graphattn.reasoning.graph.index import Graph, both_ways, pair_codes, renumbered
from graphattn.reasoning.graph.labels import relation_names
from graphattn.reasoning.limits import Limit, limit_of, noting_interrupts
from graphattn.reasoning.model import Model, untrained
from graphattn.reasoning.network.complex import Embeddings
from graphattn.reasoning.network.encoder import depth_for
from graphattn.reasoning.network.pretrained import pretrained_network
from graphattn.reasoning.predictor import LinkPredictor
from graphattn.reasoning.reasoner import Reasoner
from graphattn.reasoning.rules.entailment import Entailment, checked_rules
from graphattn.reasoning.rules.mining import MIN_SUPPORT, Miner
from graphattn.reasoning.rules.paths import PathRules
from graphattn.reasoning.rules.text import paths_among
from graphattn.reasoning.splits.fingerprints import fingerprints
from graphattn.reasoning.splits.splitting import link_splits
from graphattn.reasoning.training import fitting
from graphattn.reasoning.view import View

# The most that a stage takes of the time that is left.
_MINING_SHARE, _EMBEDDING_SHARE, _WEIGHING_SHARE = 0.1, 0.3, 0.06
_CHECK_QUERIES, _WEIGHING_QUERIES, _MIN_QUERIES = 1500, 8000, 64
_MAX_RULES, _MIN_CONFIDENCE = 200, 0.01  # For each relation. Every query applies all of its rules.
_SECONDS_AFTER_INTERRUPT = 2.0
_FEW_STEPS, _FEW_HIDDEN = 20, 200
_MIN_GAIN_BY_EMBEDDINGS, _GAIN_BY_LUCK = 0.01, 4.0  # In cross-entropy: for each query, and in all.


def train(
    data: Data,
    *,
    rules: Rules | None = None,
    ontology: bool = True,
    seed: int = 0,
    minutes: float | None = None,
    steps: int | None = None,
    mine: bool = True,
    min_truth: float = MIN_TRUTH,
    device: machine.Device = None,
    progress: bool = False,
) -> LinkPredictor:
    """Fit the pretrained reasoner to one graph.

    It ends when validation stops improving, at a limit, or on Ctrl-C or SIGTERM, and returns the
    best model.

    Args:
        data: A graph, files, a folder with ``train`` and ``valid`` files, or a bundled set's name.
        rules: Your own. They mean what they mean in ``Rules.infer``.
        ontology: Whether the graph's RDFS and OWL axioms count.
        minutes: The time limit: 10 by default, or none if ``steps`` is given.
        steps: A limit on each learner's steps. Without ``minutes``, the result then depends on
            the seed alone.
        mine: Whether to mine path rules too.
        min_truth: Weak triples from this probability up are edges for the network.
        device: ``"cpu"``, the default, ``"cuda"`` or ``"cuda:N"``.
        progress: Whether to report on stderr.
    """
    limit, seed = limit_of(minutes, steps), check_count("seed", seed, least=0)
    device, splits = machine.chosen_device(device), link_splits(data, test=False)
    start = untrained(checked_rules(rules, splits.graph), ontology, min_truth)
    with machine.joining_team(device) as team:
        return Training(splits, start, seed, device, team, progress).run(limit, mine=mine)


class Training:
    """One run. Each stage takes a limit, and adds its part to ``model``."""

    def __init__(
        self,
        splits: Splits,
        start: Model,
        seed: int,
        device: torch.device,
        team: machine.Team,
        progress: bool,
    ) -> None:
        self._splits, self._seed, self._device, self._team = splits, seed, device, team
        self._shown, kg = progress and team.leads, splits.graph
        entailment = Entailment(start.rules, kg.with_triples(splits.train), ontology=start.ontology)
        used = [kg.relations[i] for i in np.unique(splits.train[:, 1])]
        relations = relation_names(kg, [*used, *entailment.new_relations])
        network = pretrained_network(len(relations), seed).to(device)
        seen = np.unique(fingerprints(kg, np.concatenate([splits.train, splits.valid])))
        self.model = replace(start, relations=relations, network=network, trained_on=seen)

        self._view = View.of(entailment, relations, start.min_truth)
        self.graph, self._statistics = self._view.graph, self._view.statistics
        _ = self._view.probable  # If the rules are too many to weigh, say so before training.
        valid = _usable(renumbered(splits.valid, kg.relations, relations), self._view)
        self._valid = self.graph.with_triples(valid)
        self._truth = self.graph.with_triples(np.concatenate([self.graph.triples, valid]))
        self._queries = self._rng("validation").permutation(both_ways(valid, len(relations)))
        self._budget, self._has_time_to_calibrate = _WEIGHING_QUERIES, False

    def run(self, limit: Limit, *, mine: bool = True) -> LinkPredictor:
        with (
            noting_interrupts(limit.interrupted),
            machine.keeping_freed_memory(),
            torch.enable_grad(),
        ):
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
        self.model.network.cpu()
        model, report = self._team.from_leader((self.model, report))
        model.network.to(self._device)
        predictor = LinkPredictor(model, self._splits.graph, report, progress=self._shown)
        if self._has_time_to_calibrate and not limit.interrupted.is_set():
            predictor._calibrator = predictor._estimator.calibrator
        report["seconds"] = round(limit.clock() - limit.start, 1)
        return predictor

    def _rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each stage, so that none depends on how far another got."""
        return np.random.default_rng([self._seed, *purpose.encode()])

    def _reasoner(self) -> Reasoner:
        return Reasoner(self.model, self._view)

    def _mine(self, limit: Limit) -> None:
        miner, size, found = Miner(self.graph, self._seed), self.graph.num_relations, []
        own = paths_among(self.model.rules, self.model.relations)
        with Progress("rules", self._shown) as shown:
            for head in range(size):  # Each relation gets an equal share of the time.
                rules = miner.rules(head, limit.share(1 / (size - head)))
                good = [r for r in rules if r.reaches(MIN_SUPPORT, _MIN_CONFIDENCE)]
                found += [r for r in good if (head, *r.body) not in own][:_MAX_RULES]
                shown.update((head + 1) / size, f"{len(found):,} mined")
        self.model = replace(self.model, mined=PathRules.of(size, found))

    def _plan_validation(self, limit: Limit) -> float:
        """Keep as many queries as there is time for, and return the seconds to save for the end."""
        if limit.end == math.inf:
            return 0.0
        started = limit.clock()
        reasoner, batch = self._reasoner(), self._queries[:_MIN_QUERIES]
        setting_up = limit.clock() - started
        reasoner.evidence(batch)  # Kernels compile, and statistics are counted, on a first call.
        started = limit.clock()
        reasoner.evidence(batch)
        each = 1.2 * (limit.clock() - started) / len(batch) + 5e-4  # With the fitting.
        affordable = int(_WEIGHING_SHARE * limit.seconds_left / each)
        self._budget = int(np.clip(affordable, _MIN_QUERIES, _WEIGHING_QUERIES))
        self._has_time_to_calibrate = 2 * affordable >= CALIBRATION_QUERIES
        asked = min(self._budget, len(self._queries))
        asked += CALIBRATION_QUERIES * self._has_time_to_calibrate
        return 3 * setting_up + each * (asked + len(self._queries[: self._checked])) + 1

    @property
    def _checked(self) -> int:
        return min(_CHECK_QUERIES, max(self._budget // 2, _MIN_QUERIES))

    def _validate(self, score: ranking.Scorer) -> float:
        return ranking.measure(score, self._queries[: self._checked], self._truth)["mrr"]

    def _embed(self, limit: Limit) -> None:
        def validate(embeddings: Embeddings) -> float:
            return self._validate(lambda queries: embeddings.scores(queries).cpu().numpy())

        with Progress("embeddings", self._shown) as shown:
            rng = self._rng("embeddings")
            found = fitting.fit_embeddings(self.graph, validate, limit, rng, self._device, shown)
        entities = self._view.kg.entities  # A blank node's name means another in the next file.
        seen = [i for i in np.flatnonzero(self.graph.degree).tolist() if not is_blank(entities[i])]
        if found and seen:
            found = Embeddings(found.entities.cpu()[seen], found.relations.cpu())
            names = Names(entities[i] for i in seen)
            self.model = replace(self.model, embeddings=found, embedded=names)

    def _attend(self, limit: Limit) -> int:
        def validate(network: torch.nn.Module) -> float:
            return self._validate(lambda queries: network(self._statistics, queries).dense())

        whole_pairs = _avoids_linked_pairs(self.graph, self._valid.triples)
        batches = fitting.epochs(self.graph, self._rng("batches"), whole_pairs=whole_pairs)
        with Progress("attention", self._shown) as shown:
            network = self.model.network
            return fitting.fit_network(network, batches, validate, limit, self._team, shown)

    def _weigh(self, limit: Limit) -> dict[str, Any]:
        """Fit the mixer without the embeddings and with them, and keep them only if they help."""
        model, examples, sources = self.model, self._examples(limit), self._reasoner().sources
        size, others = len(model.relations), [s for s in sources if not isinstance(s, Embedded)]
        plain = mixer.fit(examples, size, others)
        full = mixer.fit(examples, size, sources) if model.embeddings else plain
        without, with_them = (
            examples.loss(torch.from_numpy(examples.scores(w))) for w in (plain, full)
        )
        if (without - with_them - _GAIN_BY_LUCK) / len(examples.relation) < _MIN_GAIN_BY_EMBEDDINGS:
            model, full = replace(model, embeddings=None, embedded=Names([])), plain
        self.model, self.examples = replace(model, weights=plain, embedded_weights=full), examples
        return {
            "validation_mrr": examples.mrr(full),
            "validation_queries": len(examples.relation),
            "depth": depth_for(self._statistics, model.network.shape),
            "mined_rules": len(model.mined or ()),
            "own_rules": len(model.rules),
            "embeddings": model.embeddings is not None,
        }

    def _examples(self, limit: Limit) -> mixer.Examples:
        reasoner, rng, found = self._reasoner(), self._rng("negatives"), []
        queries, started = self._queries[: self._budget], limit.clock()
        batches = list(ranking.batches(queries, self.graph.num_entities))
        for number in rng.permutation(len(batches)).tolist():
            batch = queries[batches[number]]
            found.append(mixer.Examples.of(reasoner.evidence(batch), batch, self._valid, rng))
            if limit.reached() and limit.clock() - started > _SECONDS_AFTER_INTERRUPT:
                break
        return mixer.Examples.joined(found)


def _avoids_linked_pairs(graph: Graph, valid: np.ndarray) -> bool:
    """Whether the split keeps out of validation the pairs that train joins, as FB15k-237's does."""
    train, asked = (pair_codes(each, graph.num_entities) for each in (graph.triples, valid))
    shared = 1 - len(np.unique(train)) / len(train)
    return bool(len(valid) >= _FEW_HIDDEN and np.isin(asked, train).mean() < 0.1 * shared)


def _usable(valid: np.ndarray, view: View) -> np.ndarray:
    """The validation triples that can tell something: of a known relation, and not in train."""
    unseen = valid[:, 1] < 0
    leaked = ~unseen & view.graph.holds(valid)
    for left_out, why in ((unseen, "whose relation is not"), (leaked, "that are also")):
        if left_out.any():
            message = f"Left out {left_out.sum():,} validation triples {why} in train."
            warnings.warn(message, stacklevel=2)
    if (unseen | leaked).all():
        raise InputError(
            "There are no validation triples to learn from. They must join two entities by a "
            "relation of train, and not be in train. Without a valid file, train is split for you."
        )
    valid = valid[~(unseen | leaked)]
    # What the rules prove says nothing about the other sources.
    is_open = ~view.settled.holds(valid)
    return valid[is_open] if is_open.any() else valid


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
