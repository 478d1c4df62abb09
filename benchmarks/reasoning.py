"""Link prediction: filtered MRR of the default model and of its baselines, from one evaluator.

    python benchmarks/reasoning.py                        # The full table: many hours.
    python benchmarks/reasoning.py --sets umls --seeds 0 --share 0.5 --variants model pagerank

Each finished run is appended to the results file, and is not run again. Sets that are not bundled
are read from GRAPHATTN_DATA.
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from harness import processor, table

from graphattn import Rules
from graphattn.datasets.graphs import BUNDLED
from graphattn.datasets.location import external
from graphattn.reasoning import LinkPredictor, ranking
from graphattn.reasoning.evaluation import rank_test
from graphattn.reasoning.evidence import mixer
from graphattn.reasoning.graph.index import Graph, both_ways, renumbered
from graphattn.reasoning.limits import limit_of
from graphattn.reasoning.machine import Team
from graphattn.reasoning.model import untrained
from graphattn.reasoning.reasoner import Reasoner
from graphattn.reasoning.splits.splitting import link_splits
from graphattn.reasoning.training.stages import Training

MINUTES = {"WN18RR_v1": 2.5, "fb237_v1": 5, "umls": 1.5, "kinship": 1.5, "family": 2.5}
MINUTES |= {"codex-s": 5, "WN18RR": 30, "WN18RR with text": 30, "FB15k-237": 30}
INDUCTIVE = ("WN18RR_v1", "fb237_v1")  # Tested on the folder NAME_ind, whose entities are all new.
COLUMNS = {
    "model": "Model",
    "no rules": "Without mined rules",
    "attention": "Attention alone",
    "pretrained": "No training",
    "pagerank": "PageRank",
    "complex": "ComplEx",
}
EXPLAINED = 20


@dataclass
class Run:
    name: str
    seed: int
    share: float
    cpu_time: bool

    @cached_property
    def learning(self):
        return link_splits(self._folder(""), test=False)

    @cached_property
    def testing(self):
        return link_splits(self._folder("_ind" if self.name in INDUCTIVE else ""))

    def limit(self):
        clock = time.process_time if self.cpu_time else time.monotonic
        return limit_of(self.share * MINUTES[self.name], None, clock)

    def training(self):
        return Training(
            self.learning, untrained(Rules()), self.seed, torch.device("cpu"), Team(), True
        )

    def mrr(self, score, relations=None):
        return rank_test(score, relations or self.testing.graph.relations, self.testing)["mrr"]

    def _folder(self, suffix):
        if self.name == "WN18RR with text":
            return [external("kg/WN18RR"), external("text/WN18RR.tsv.xz")]
        return self.name if self.name in BUNDLED else external(f"kg/{self.name}{suffix}")


def model(run):
    """The default model, and from it the baselines that only leave out evidence."""
    limit, training = run.limit(), run.training()
    trained = training.run(limit).on(run.testing)
    reasoner, kg = trained._reasoner, run.testing.graph
    relations = reasoner.model.relations

    def without(*names):
        sources = [each for each in reasoner.sources if each.name not in names]
        weights = mixer.fit(training.examples, len(relations), sources)
        other = replace(reasoner.model, weights=weights, embedded_weights=weights)
        return Reasoner(other, reasoner.view)

    variants = {"model": reasoner, "no rules": without("mined rules")}
    variants["attention"] = without(*(each.name for each in reasoner.sources[1:]))

    truth, test = (
        renumbered(each, kg.relations, relations) for each in (kg.triple_array, run.testing.test)
    )
    truth = reasoner.view.graph.with_triples(truth[truth[:, 1] >= 0])
    assert (test[:, 1] >= 0).all()
    queries, ranks = both_ways(test, len(relations)), defaultdict(list)
    for batch in map(queries.__getitem__, ranking.batches(queries, len(kg.entities))):
        evidence = reasoner.evidence(batch[:, :2])
        for column, each in variants.items():
            scores = evidence.candidates.dense(sum(each._terms(evidence, batch).values()))
            ranks[column].append(ranking.filtered_ranks(scores, batch, truth))
    mrr = {column: float(np.mean(1 / np.concatenate(each))) for column, each in ranks.items()}
    return {"mrr": mrr, "report": trained.report, "faithfulness": faithfulness(trained, run)}


def pretrained(run):
    reasoner = LinkPredictor.pretrained(run.testing, device="cpu")._reasoner
    return {"mrr": {"pretrained": run.mrr(reasoner.scores, reasoner.model.relations)}}


def faithfulness(trained, run):
    """For random test triples that have reasons: the score, without them, and without others."""
    kg = run.testing.graph
    triples = np.random.default_rng(run.seed).permutation(run.testing.test)[:EXPLAINED]
    whys = [trained.explain(kg.entities[h], kg.relations[r], kg.entities[t]) for h, r, t in triples]
    scores = [(why.score, why.score_without_reasons, why.score_without_others) for why in whys]
    return [each for each in scores if None not in each]


def graph_and_validation(splits):
    """The train graph, and a function from a scorer to its validation MRR."""
    kg = splits.graph
    graph = Graph(splits.train, len(kg.entities), len(kg.relations))
    truth = graph.with_triples(np.concatenate([splits.train, splits.valid]))
    queries = np.random.default_rng(0).permutation(both_ways(splits.valid, len(kg.relations)))
    return graph, lambda score: ranking.measure(score, queries[:1000], truth)["mrr"]


def pagerank(run):
    """From the query's entity, which itself ranks last. Validation picks the restart rate."""
    graph, validate = graph_and_validation(run.testing)
    transitions = torch.tensor(1 / graph.degree[graph.source], dtype=torch.float32)
    edges, shape = torch.tensor(np.stack([graph.target, graph.source])), [graph.num_entities] * 2
    step = torch.sparse_coo_tensor(edges, transitions, shape, check_invariants=True).to_sparse_csr()

    def walk(restart):
        def score(queries):
            home = torch.zeros(graph.num_entities, len(queries))
            home[queries[:, 0], np.arange(len(queries))] = 1
            visits = home
            for _ in range(20):
                visits = torch.addmm(home, step, visits, beta=restart, alpha=1 - restart)
            return (visits - 2 * home).T.numpy()

        return score

    return {"mrr": {"pagerank": run.mrr(max(map(walk, (0.05, 0.15, 0.5)), key=validate))}}


def complex_of_pykeen(run):
    """With inverse triples, cross-entropy over all entities and an L3 penalty, each at its best
    epoch. Validation picks the penalty."""
    from pykeen.models import ComplEx
    from pykeen.training import LCWATrainingLoop
    from pykeen.triples import CoreTriplesFactory

    limit, (graph, validate) = run.limit(), graph_and_validation(run.testing)
    edges = torch.tensor(both_ways(graph.triples, graph.num_relations))
    factory = CoreTriplesFactory(edges, graph.num_entities, 2 * graph.num_relations)
    best, penalties = (-1, None), (0.01, 0.1, 0.001)
    for done, penalty in enumerate(penalties):
        small = dict(std=0.05)
        peer = ComplEx(
            triples_factory=factory,
            embedding_dim=128,
            entity_initializer=lambda x, small=small: torch.nn.init.normal_(x, **small),
            relation_initializer=lambda x, small=small: torch.nn.init.normal_(x, **small),
            regularizer="powersum",
            regularizer_kwargs=dict(weight=penalty, p=3),
            loss="crossentropy",
            random_seed=run.seed,
        )
        loop = LCWATrainingLoop(
            model=peer,
            triples_factory=factory,
            optimizer="adagrad",
            optimizer_kwargs=dict(lr=0.1),
            automatic_memory_optimization=False,
        )
        turn, epochs, stride = limit.share(1 / (len(penalties) - done)), 0, 10
        while not (epochs and turn.reached()):
            options = dict(batch_size=256, continue_training=epochs > 0, use_tqdm=False)
            loop.train(factory, epochs := epochs + stride, pin_memory=False, **options)

            def score(queries, peer=peer):
                return peer.eval().score_t(torch.tensor(queries)).numpy()

            if (mrr := validate(score)) > best[0]:
                best = (mrr, run.mrr(score))
    return {"mrr": {"complex": best[1]}, "report": {"seconds": limit.clock() - limit.start}}


VARIANTS = dict(model=model, pretrained=pretrained, pagerank=pagerank, complex=complex_of_pykeen)


def applies(variant, name, seed):
    if variant == "complex" and name in INDUCTIVE:
        return False
    return seed == 0 or not (variant in ("pretrained", "pagerank") or MINUTES[name] > 5)


def read(path):
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def spread(values):
    if len(values) < 2:
        return "".join(f"{value:.3f}" for value in values) or "-"
    return f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}"


def report(results):
    """Runs that had other budgets get rows of their own in the second table."""
    mrr, budgets, explained = defaultdict(list), defaultdict(list), defaultdict(list)
    for result in sorted(results, key=lambda result: list(MINUTES).index(result["set"])):
        name = result["set"]
        for column, value in result["mrr"].items():
            mrr[name, column].append(value)
        if "report" in result:
            clock = "CPU" if result["cpu_time"] else "wall"
            limit = f"{60 * result['share'] * MINUTES[name]:.0f} s {clock}"
            budgets[name, result["variant"], limit, result["threads"]].append(result["report"])
        explained[name] += result.get("faithfulness", [])

    rows = [[name, *(spread(mrr[name, column]) for column in COLUMNS)] for name in explained]
    print(table(["Data", *COLUMNS.values()], rows), end="\n\n")
    rows = [
        [*key, len(reports), f"{statistics.mean(r['seconds'] for r in reports):.0f} s"]
        for key, reports in budgets.items()
    ]
    print(table(["Data", "Variant", "Limit", "Threads", "Seeds", "Took"], rows), end="\n\n")
    rows = []
    for name, scores in explained.items():
        if scores:
            lower = statistics.mean(reasons < others for _, reasons, others in scores)
            means = [f"{mean:.3f}" for mean in np.mean(scores, 0)]
            rows.append([name, len(scores), *means, f"{lower:.0%}"])
    header = ["Data", "Triples", "Score", "Without reasons", "Without others", "Reasons cost more"]
    print(table(header, rows), f"\n\n{processor()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--sets", nargs="+", choices=MINUTES, default=list(MINUTES))
    add(
        "--seeds", nargs="+", type=int, default=[0, 1, 2], help="the 30-minute sets run only seed 0"
    )
    add("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS), help="none: just print")
    add("--share", type=float, default=1.0, help="of each set's minutes")
    add("--threads", type=int, default=2)
    add("--cpu-time", action="store_true", help="count this process's CPU time, on a busy machine")
    add("--results", type=Path, default=Path("build/reasoning.jsonl"), help="one for each budget")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    args.results.parent.mkdir(parents=True, exist_ok=True)

    jobs = [(v, name, seed) for v in args.variants for seed in args.seeds for name in args.sets]
    for variant, name, seed in jobs:
        finished = {(r["variant"], r["set"], r["seed"]) for r in read(args.results)}
        if applies(variant, name, seed) and (variant, name, seed) not in finished:
            result = dict(variant=variant, set=name, seed=seed, threads=args.threads)
            result |= dict(share=args.share, cpu_time=args.cpu_time)
            result |= VARIANTS[variant](Run(name, seed, args.share, args.cpu_time))
            with args.results.open("a") as file:
                print(json.dumps(result), file=file)
    report(read(args.results))


if __name__ == "__main__":
    main()
