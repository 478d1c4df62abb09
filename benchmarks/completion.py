"""The pretrained reasoner, with no training: its ranks, its probabilities and its cost.

    python benchmarks/completion.py inductive calibration false cost

Sets that are not bundled are read from GRAPHATTN_DATA.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from harness import processor, table
from matplotlib.figure import Figure
from scipy.stats import mannwhitneyu

from graphattn import KnowledgeGraph, Rules
from graphattn.datasets.graphs import BUNDLED
from graphattn.datasets.location import external
from graphattn.reasoning import LinkPredictor, ranking
from graphattn.reasoning.graph.index import both_ways
from graphattn.reasoning.limits import limit_of
from graphattn.reasoning.machine import Team
from graphattn.reasoning.model import untrained
from graphattn.reasoning.network import encoder
from graphattn.reasoning.splits.splitting import link_splits
from graphattn.reasoning.training.pretraining import pretrain
from graphattn.reasoning.training.stages import Training

FAMILIES = ("fb237", "WN18RR", "nell")
CALIBRATED = (
    "codex-s",
    "umls",
    "nations",
    "family",
    "WN18RR_v3_ind",
    "nell_v4_ind",
    "fb237_v3_ind",
)
SUGGESTED, LEAST, BINS = 500, 0.1, np.linspace(0, 1, 11)


def splits_of(name):
    return link_splits(name if name in BUNDLED else external(f"kg/{name}"))


def named(kg, triples):
    return [(kg.entities[h], kg.relations[r], kg.entities[t]) for h, r, t in triples.tolist()]


def held_out(splits):
    return np.concatenate([splits.valid, splits.test])


def inductive(_, network=None):
    """Valid and test together, with ties against the answer, as ULTRA's paper ranks them."""
    found = {}
    for name in (f"{family}_v{version}_ind" for family in FAMILIES for version in range(1, 5)):
        splits = splits_of(name)
        model = LinkPredictor.pretrained(splits, device="cpu")
        if network:
            model._model.network.load_state_dict(network.state_dict())
        truth = model._reasoner.view.graph.with_triples(splits.graph.triple_array)
        queries = both_ways(held_out(splits), truth.num_relations)
        found[name] = strict_mrr(model._reasoner, queries, truth)
    means = {
        f"mean {prefix}": np.mean([mrr for name, mrr in found.items() if name.startswith(prefix)])
        for prefix in (*FAMILIES, "")
    }
    return table(["Data", "MRR"], [[name, f"{mrr:.3f}"] for name, mrr in (found | means).items()])


def no_layers(args):
    """Pretrained again with no attention layer, so that only the encoder's prior is left."""
    with patch.object(encoder, "depth_for", lambda *_: 0):
        return inductive(args, pretrain())


def no_biases(args):
    """Pretrained again with every bias at 0, so that each node averages what it receives."""

    def zeros(self, layer, query, relation):
        return torch.zeros(len(query), self._encoder.shape.heads)

    with patch.object(encoder._Encoding, "bias", zeros):
        return inductive(args, pretrain())


def strict_mrr(reasoner, queries, truth):
    total = 0
    for batch in map(queries.__getitem__, ranking.batches(queries, truth.num_entities)):
        scores, answers = reasoner.scores(batch[:, :2]), (np.arange(len(batch)), batch[:, 2])
        own = scores[answers]
        scores[truth.answers(batch)] = -np.inf
        total += (1 / (1 + (scores >= own[:, None]).sum(1))).sum()
    return total / len(queries)


def calibration(args):
    """The model sees ``train``. A suggestion is a hit if it is in ``valid`` or ``test``."""
    rows, figure = [], Figure(figsize=(5.2, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for name in args.sets:
        splits, started = splits_of(name), time.process_time()
        model = LinkPredictor.pretrained(splits, device="cpu")
        found = model.complete(top=1000 if args.quick else None, min_probability=1e-3)
        seconds, true = time.process_time() - started, {*named(splits.graph, held_out(splits))}
        probability = np.array([each.probability for each in found])
        hit = np.array([each[:3] in true for each in found])
        bins = reliability(probability[probability >= LEAST], hit[probability >= LEAST])
        shown = bins[bins[:, 2] >= 20]
        axes.plot(shown[:, 0], shown[:, 1], marker="o", markersize=4, label=name)
        top = slice(SUGGESTED)
        figures = (error(bins), error(reliability(probability[top], hit[top])), hit[top].mean())
        rows.append([name, int(bins[:, 2].sum()), *(f"{x:.3f}" for x in figures), f"{seconds:.0f}"])
        print(name, bins.round(2).tolist(), rows[-1], flush=True)
    axes.set(xlabel="probability", ylabel="share that are held-out triples")
    axes.legend(frameon=False)
    figure.savefig(args.figure, dpi=120)
    header = ["Data", f"Suggestions from {LEAST}", "Their calibration error"]
    return table([*header, f"That of the top {SUGGESTED}", "Hits among those", "CPU s"], rows)


def reliability(probability, hit):
    """For each tenth of the range that is used: the mean probability, the hit rate, the count."""
    tenth = np.digitize(probability, BINS[1:-1])
    bins = [tenth == each for each in np.unique(tenth)]
    return np.array([(probability[b].mean(), hit[b].mean(), b.sum()) for b in bins]).reshape(-1, 3)


def error(bins):
    return np.abs(bins[:, 0] - bins[:, 1]) @ bins[:, 2] / bins[:, 2].sum()


def false(_):
    """CoDEx-S's held-out triples against as many verified false ones. Validation picks one
    threshold for all relations."""
    splits, scored = splits_of("codex-s"), {}
    model = LinkPredictor.pretrained(splits, device="cpu")
    for part in ("valid", "test"):
        kg = KnowledgeGraph.load(external("kg/codex-s-false") / f"{part}.txt")
        triples = named(splits.graph, getattr(splits, part)), named(kg, kg.triple_array)
        scored[part] = [np.array(model.score(each)) for each in triples]

    def accuracy(part, threshold):
        true, wrong = scored[part]
        return np.concatenate([true >= threshold, wrong < threshold]).mean()

    best = max(np.geomspace(1e-4, 0.5, 200), key=lambda threshold: accuracy("valid", threshold))
    true, wrong = scored["test"]
    auc = mannwhitneyu(true, wrong).statistic / len(true) / len(wrong)
    figures = auc, best, accuracy("test", best), accuracy("test", 0.5)
    return table(["AUC", "Threshold", "Accuracy", "At 0.5"], [[f"{x:.3f}" for x in figures]])


def random_graph(size, relations):
    """Ten triples an entity, whose tails and relations are as skewed as those of real graphs."""
    rng, entities = np.random.default_rng(0), size // 10
    skew = rng.random((size, 3)) ** [1, 3, 3]
    triples = np.unique((skew * [entities, relations, entities]).astype(int), axis=0)
    return KnowledgeGraph(map(str, range(entities)), map("r{}".format, range(relations)), triples)


def cost(_):
    rows = []
    for size, relations in ((10**5, 50), (10**6, 50), (10**5, 3000)):
        splits = link_splits(random_graph(size, relations), test=False)
        splits = replace(splits, valid=splits.valid[:32])
        reasoner = LinkPredictor.pretrained(splits, device="cpu")._reasoner
        queries, times = both_ways(splits.train[:: size // 100], relations)[:, :2], []
        for _ in range(2):  # The first pass also counts each relation's statistics.
            started = time.process_time()
            for query in queries:
                next(reasoner.ranked(query))
            times.append(f"{1000 * (time.process_time() - started) / len(queries):.1f}")
        training = Training(splits, untrained(Rules()), 0, torch.device("cpu"), Team(), False)
        started = time.process_time()
        steps = training._attend(limit_of(None, 64))
        per_minute = 60 * steps / (time.process_time() - started)
        rows.append([f"{size:,}", f"{relations:,}", *times, f"{per_minute:.0f}"])
    return table(["Triples", "Relations", "First query, ms", "Later", "Steps a minute"], rows)


def main():
    parts = {
        part.__name__: part for part in (inductive, no_layers, no_biases, calibration, false, cost)
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("parts", nargs="+", choices=parts)
    add("--sets", nargs="+", default=CALIBRATED, help="for the calibration")
    add("--quick", action="store_true", help="ask 8,000 queries of each, not all plausible ones")
    add("--figure", type=Path, default=Path("docs/images/reliability.png"))
    add("--threads", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    for part in args.parts:
        print(parts[part](args), end="\n\n", flush=True)
    print(processor())


if __name__ == "__main__":
    main()
