"""``classify`` on AIFB and MUTAG, with what each part adds, and ``ConceptAttention`` at scale.

    GRAPHATTN_DATA=path/to/data python benchmarks/classification.py [--only aifb | mutag | concepts]

AIFB is by Bloehdorn and Sure 2007, MUTAG is from DL-Learner, and both splits are by Ristoski et al.
2016.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import mean, median, pstdev

import numpy as np
import torch
from harness import Measurement, duration, isolated, measure, mebibytes, processor, table

from graphattn import ConceptAttention, InputError, KnowledgeGraph
from graphattn.classification import Classifier, read_labels
from graphattn.classification.api import Task
from graphattn.classification.ensemble import MODELS
from graphattn.datasets.location import external

# The options of the network, and the models that the decoder may use.
VARIANTS = {
    "Default": ({}, MODELS),
    "No relations in the message": ({"relations": False}, MODELS),
    "No rules": ({}, ("ridge", "network")),
    "Ridge alone": ({}, ("ridge",)),
    "Network alone": ({}, ("network",)),
    "Network alone, no relations in the message": ({"relations": False}, ("network",)),
    "Rules alone": ({}, ("rules",)),
}
NODES, CONCEPTS, WIDTH, HEADS = 100_000, 1000, 32, 2


def accuracy(name: str, seeds: int) -> str:
    folder = external(f"rdf/{name}")
    kg = KnowledgeGraph.load(folder / f"{name}_stripped.nt.gz")
    train, test = (read_labels(folder / f"{part}Set.tsv", kg) for part in ("training", "test"))
    found, seconds = defaultdict(list), []
    for seed in range(seeds):
        trained = {}
        for variant, (options, models) in VARIANTS.items():
            if (key := str(options)) not in trained:
                start = time.process_time()
                state, held_out = Task(kg, train).train(list(test), seed=seed, **options)
                classifier = Classifier(state)
                entities = np.array([kg.entities.index(entity) for entity in test])
                scores = classifier._models.scores(classifier._graph, entities)
                trained[key] = held_out, scores
                seconds.append(time.process_time() - start)
            held_out, scores = trained[key]
            predicted = np.array(state.labels)[(scores @ held_out.weights(models)).argmax(axis=1)]
            tested = float((predicted == list(test.values())).mean())
            found[variant].append((tested, held_out.accuracy(models)))
    rows = [[variant, *map(spread, zip(*pairs, strict=True))] for variant, pairs in found.items()]
    [(commonest, _)] = Counter(train.values()).most_common(1)
    rows.append(["Commonest label", f"{mean(y == commonest for y in test.values()):.1%}", ""])
    title = f"{name.upper()}, {seeds} seeds, {duration(median(seconds))} of CPU time each"
    return table([title, "Test", "Cross-validation"], rows)


def spread(shares: Sequence[float]) -> str:
    return f"{mean(shares):.1%} ± {pstdev(shares):.1%}"


def concept_step(top_k: int | None, wants_weights: bool) -> Measurement:
    tree = ((f"class{n}", "subClassOf", f"class{(n - 1) // 4}") for n in range(1, CONCEPTS))
    layer = ConceptAttention(WIDTH, KnowledgeGraph.from_triples(tree), HEADS, top_k=top_k)
    x = torch.randn(NODES, WIDTH, requires_grad=True)

    def step(x: torch.Tensor) -> None:
        result = layer(x, wants_weights)
        (result[0] if wants_weights else result).square().mean().backward()

    step(torch.randn(64, WIDTH, requires_grad=True))  # The compiler's memory is not the layer's.
    return measure(lambda: step(x), warmup=0, repeats=3)


def concepts() -> str:
    cases = {
        "all concepts": (None, False),
        "top 8": (8, False),
        "top 8, with weights": (8, True),
        "all, with weights": (None, True),
    }
    results = {name: isolated(concept_step, *case) for name, case in cases.items()}
    rows = [[name, duration(m.seconds), mebibytes(m.peak_bytes)] for name, m in results.items()]
    rows.append(["one matrix of scores", "", mebibytes(4 * NODES * CONCEPTS * HEADS)])
    return table([f"{NODES:,} nodes x {CONCEPTS:,} concepts", "forward + backward", "peak"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=("aifb", "mutag", "concepts"))
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    print(f"{processor()}, {torch.get_num_threads()} threads")
    try:
        for name in ("aifb", "mutag"):
            if args.only in (None, name):
                print(f"\n{accuracy(name, args.seeds)}", flush=True)
    except InputError as error:
        parser.exit(2, f"{error}\n")
    if args.only in (None, "concepts"):
        print(f"\n{concepts()}")
