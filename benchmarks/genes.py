"""``ConceptHead`` and ``SymbolicAttention`` on gene function, against a plain head.

    GRAPHATTN_DATA=path/to/data python benchmarks/genes.py [--only FUN GO ...] [--validate]

The yeast genes are by Eisen et al. 1998, with the classes and splits of Vens et al. 2008. Every
head sits on the same encoder, and is trained for the same steps. With ``--validate``, a seed holds
out a quarter of the training and validation genes, and no test gene is read.
"""

import argparse
import csv
import lzma
import time
from collections.abc import Callable
from functools import cache, partial
from statistics import mean, median, pstdev
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from harness import duration, processor, table
from scipy.stats import rankdata
from torch import Tensor, nn

from graphattn import ConceptAttention, ConceptHead, InputError, KnowledgeGraph, SymbolicAttention
from graphattn.datasets.location import external

WIDTH, BATCH, EPOCHS, RATE = 256, 64, 20, 2e-3
PARTS = ("FUN", "unseen", "coarse", "GO", "cost")
UNSCORED = ("root", "GO0003674", "GO0005575", "GO0008150")


class Genes(NamedTuple):
    pairs: list[list[str]]  # Each class with a parent.
    classes: list[str]
    x: Tensor
    y: Tensor
    is_test: Tensor


class Model(NamedTuple):
    module: nn.Module
    loss: Callable[[Tensor, Tensor], Tensor]


def graph(pairs: list[list[str]]) -> KnowledgeGraph:
    return KnowledgeGraph.from_triples((low, "rdfs:subClassOf", high) for low, high in pairs)


@cache
def load(name: str) -> Genes:
    folder = external(f"genes/{name}")
    pairs = [line.split()[::2] for line in (folder / "hierarchy.tsv").read_text().splitlines()]
    with lzma.open(folder / "genes.csv.xz", "rt") as file:
        _, *rows = csv.reader(file)
    head = ConceptHead(1, graph(pairs))
    x = torch.tensor([[float(cell or "nan") for cell in row[2:]] for row in rows])
    y = head.targets([row[1].split() for row in rows])
    return Genes(pairs, list(head.classes), x, y, torch.tensor([row[0] == "test" for row in rows]))


def encoder(genes: Genes) -> nn.Sequential:
    first, second = nn.Linear(genes.x.size(1), WIDTH), nn.Linear(WIDTH, WIDTH)
    return nn.Sequential(first, nn.ReLU(), nn.Dropout(0.5), second, nn.ReLU(), nn.Dropout(0.5))


def on_logits(module: nn.Module) -> Model:
    def loss(x: Tensor, y: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(module(x), y.nan_to_num(), ~y.isnan())

    return Model(module, loss)


def plain(genes: Genes, y: Tensor, gain: float = 1) -> Model:
    """It starts at each class's frequency, which no other head is told."""
    head = nn.Linear(WIDTH, y.size(1))
    head.weight.data.zero_()
    head.bias.data = ((y.nansum(dim=0) + 0.1) / ((~y.isnan()).sum(dim=0) + 0.5)).logit()
    head.register_forward_pre_hook(lambda _, inputs: gain * inputs[0])
    return on_logits(nn.Sequential(encoder(genes), head))


def concept_head(genes: Genes, y: Tensor, shuffle: bool = False) -> Model:
    """Shuffled, the hierarchy keeps its shape, and the classes change places in it."""
    order = torch.randperm(len(genes.classes)) if shuffle else range(len(genes.classes))
    names = {name: genes.classes[n] for name, n in zip(genes.classes, order, strict=True)}
    body = encoder(genes)
    head = ConceptHead(WIDTH, graph([[names[low], names[high]] for low, high in genes.pairs]))
    return Model(nn.Sequential(body, head), lambda x, y: head.loss(body(x), y))


def symbolic(genes: Genes, y: Tensor) -> Model:
    arguments = genes.x.size(1), WIDTH, genes.classes, graph(genes.pairs)
    return on_logits(SymbolicAttention(*arguments, encoder=encoder(genes), multi_label=True))


HEADS: dict[str, Callable[[Genes, Tensor], Model]] = {
    "Plain head": plain,
    "ConceptHead": concept_head,
    "Shuffled": partial(concept_head, shuffle=True),
    "SymbolicAttention": symbolic,
    "Plain, 4x steps": partial(plain, gain=4),
}


def stepper(model: Model) -> tuple[Callable[[Tensor, Tensor], None], torch.optim.Optimizer]:
    optimizer = torch.optim.AdamW(model.module.parameters(), RATE, weight_decay=0.05, fused=True)

    def step(x: Tensor, y: Tensor) -> None:
        optimizer.zero_grad()
        model.loss(x, y).backward()
        optimizer.step()

    return step, optimizer


def fit(model: Model, x: Tensor, y: Tensor) -> nn.Module:
    step, optimizer = stepper(model)
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(x)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, len(batches), pct_start=0.1)
    for rows in batches:
        step(x[rows], y[rows])
        schedule.step()
    return model.module.eval()


def pooled_precision(y: Tensor, scores: Tensor) -> float:
    """AU(PRC) over all pairs of a gene and a class, as their average precision."""
    ranks = rankdata(-scores.flatten().numpy(), "max")[y.flatten().numpy() == 1]
    return float(np.mean(rankdata(ranks, "max") / ranks))


def mean_roc_auc(y: Tensor, scores: Tensor) -> float:
    ranks, members = torch.from_numpy(rankdata(scores.numpy(), axis=0)), y.sum(dim=0)
    wins = (ranks * y).sum(dim=0) - members * (members + 1) / 2
    return (wins / (members * (len(y) - members))).mean().item()


def run(genes: Genes, task: str, head: str, seed: int, validate: bool) -> dict[str, float]:
    torch.manual_seed(seed)
    train, held = (~genes.is_test).nonzero()[:, 0], genes.is_test.nonzero()[:, 0]
    if validate:
        held, train = train[torch.randperm(len(train))].tensor_split([len(train) // 4])
    seen = genes.x[train].numpy()
    x = torch.from_numpy((genes.x.numpy() - np.nanmean(seen, 0)) / np.nanstd(seen, 0)).nan_to_num()
    y, truth = genes.y[train], genes.y[held]

    def among(names: Any) -> Tensor:
        return torch.tensor([name in names for name in genes.classes])

    scored, members = ~among(UNSCORED), truth.sum(dim=0)
    rare = scored & (y.sum(dim=0) <= 10) & (members > 0)
    leaves = (~among({high for _, high in genes.pairs}) & (members >= 3)).nonzero()[:, 0]
    unseen = leaves[torch.randperm(len(leaves))[:40]]
    if task == "unseen":
        y[:, unseen] = torch.nan
    elif task == "coarse":
        top = among({"root", *(low for low, high in genes.pairs if high == "root")})
        y[(torch.rand(len(y), 1) < 0.9) & ~top] = torch.nan
    module = fit(HEADS[head](genes, y), x[train], y)
    with torch.no_grad():
        scores = module(x[held])
    if task == "unseen":
        return {
            "ROC-AUC of 40 classes with no example": mean_roc_auc(
                *(t[:, unseen] for t in (truth, scores))
            )
        }
    precision = pooled_precision(truth[:, scored], scores[:, scored])
    if task == "coarse":
        return {"AU(PRC), 90% of the labels coarse": precision}
    few = mean_roc_auc(truth[:, rare], scores[:, rare])
    return {"AU(PRC)": precision, "ROC-AUC of classes with 10 examples or fewer": few}


def accuracy(name: str, task: str, seeds: int, validate: bool) -> None:
    for head in HEADS if task == "all" else list(HEADS)[:3]:
        runs = [run(load(f"eisen_{name}"), task, head, seed, validate) for seed in range(seeds)]
        for figure in runs[0]:
            found = [each[figure] for each in runs]
            print(f"{name}, {figure}, {head}: {mean(found):.4f} ± {pstdev(found):.4f}", flush=True)


def seconds(calls: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The median processor time of each. They take turns, so that all meet the same load."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            call()  # It refills the processor's caches, as the step before it does in training.
            start = time.process_time()
            call()
            times[name].append(time.process_time() - start)
    return {name: median(found) for name, found in times.items()}


def cost() -> None:
    genes = load("eisen_GO")
    x, y, kg = genes.x[:BATCH].nan_to_num(), genes.y[:BATCH], graph(genes.pairs)
    names = ("Plain head", "ConceptHead", "SymbolicAttention")
    steps = {name: partial(stepper(HEADS[name](genes, y))[0], x, y) for name in names}
    times = seconds(steps, 40)
    rows = [[name, duration(t), f"{t / times[names[0]]:.2f}x"] for name, t in times.items()]
    print(table(["A training step on GO", "time", "against the plain head"], rows), "\n")
    layers = {cls.__name__: cls(WIDTH, kg).eval() for cls in (ConceptHead, ConceptAttention)}
    row = torch.randn(1, WIDTH)
    with torch.no_grad():
        times = seconds({name: partial(layer, row) for name, layer in layers.items()}, 40)
    print(
        table(["One row in eval mode", "time"], [[n, duration(t)] for n, t in times.items()]), "\n"
    )
    trees = {n: graph([[f"c{c}", f"c{c // 4}"] for c in range(1, n)]) for n in (10_000, 100_000)}
    times = seconds({f"{n:,}": partial(ConceptHead, WIDTH, kg) for n, kg in trees.items()}, 1)
    print(table(["Classes of a tree", "building"], [[n, duration(t)] for n, t in times.items()]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--validate", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{processor()}, one thread\n")
    try:
        for part in args.only:
            if part == "cost":
                cost()
            else:
                name, task = (part, "all") if part.isupper() else ("FUN", part)
                accuracy(name, task, args.seeds, args.validate)
    except InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
