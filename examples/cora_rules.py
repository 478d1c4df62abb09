"""Cora with five labels a topic: one model with and without "a cited paper shares the topic".

    GRAPHATTN_DATA=path/to/data python examples/cora_rules.py

Cora is by McCallum et al. 2000. The test papers are those of Yang et al. 2016, and each seed draws
its own training papers. The settings were chosen on their validation papers.
"""

import argparse
from statistics import mean, pstdev

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import add_remaining_self_loops

from graphattn import InputError, KnowledgeGraph, RuleLayer, SymbolicAttention, datasets

LABELS_PER_TOPIC, COMPONENTS = 5, 64
# The network says what a paper seems to be about, and the rules weigh in its citations.
RULES = """
    topic{k}(X) :- seems{k}(X).
    t(0.5) :: topic{k}(X) :- cites(X, Y), seems{k}(Y).
"""


def topic_rules(data: Data, topics: list[str]) -> RuleLayer:
    citing, cited = data.edge_index
    triples = torch.stack([citing, torch.zeros_like(citing), cited], dim=1)
    kg = KnowledgeGraph([f"paper{n}" for n in range(data.num_nodes)], ["cites"], triples)
    text = "".join(RULES.format(k=k) for k in range(len(topics)))
    return RuleLayer(text, kg, [f"seems{k}" for k in range(len(topics))], topics, "noisy-or")


def main_components(words: Tensor) -> Tensor:
    """Of the papers' TF-IDF vectors. A few labels cannot train a weight for every word."""
    rarity = (len(words) / words.sum(dim=0).clamp(min=1)).log()
    u, s, _ = torch.pca_lowrank(F.normalize(words * rarity), min(COMPONENTS, *words.shape), niter=4)
    return u * s / (u * s).std()


def training_papers(data: Data) -> Tensor:
    pool = (~data.val_mask & ~data.test_mask).nonzero().squeeze(1)
    pool = pool[torch.randperm(len(pool))]
    return torch.cat([pool[data.y[pool] == k][:LABELS_PER_TOPIC] for k in data.y.unique()])


def accuracy(model: SymbolicAttention, data: Data, x: Tensor, seed: int, steps: int) -> float:
    """Train afresh and test. One seed gives both models the same papers and first weights."""
    torch.manual_seed(seed)
    train = training_papers(data)
    model.reset_parameters()
    model.train()
    edge_index, _ = add_remaining_self_loops(data.edge_index, num_nodes=data.num_nodes)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-3)
    for _ in range(steps):
        optimizer.zero_grad()
        F.cross_entropy(model(x, edge_index)[train], data.y[train]).backward()
        optimizer.step()
    with torch.no_grad():
        predicted = model.eval()(x, edge_index).argmax(dim=1)
    return (predicted == data.y)[data.test_mask].float().mean().item()


def compare(data: Data, seeds: int, steps: int) -> None:
    torch.manual_seed(0)
    x, topics = main_components(data.x), [f"topic{k}" for k in range(int(data.y.max()) + 1)]
    rules, results = topic_rules(data, topics), {}
    for name, layer in {"without rules": None, "with rules": rules}.items():
        model = SymbolicAttention(
            x.size(1), 32, topics, rules=layer, heads=2, dropout=0.5, root_weight=False
        )
        found = results[name] = [accuracy(model, data, x, seed, steps) for seed in range(seeds)]
        print(f"{name:<14} {mean(found):.1%} ± {pstdev(found):.1%} over {seeds} seeds")
    gains = [after - before for before, after in zip(*results.values(), strict=True)]
    print(f"The rules add {mean(gains):+.1%} ± {pstdev(gains):.1%},", end=" ")
    print(f"and help on {sum(gain > 0 for gain in gains)} of {seeds} seeds. The last seed learned:")
    print(*(rule for rule in rules.learned_rules() if rule.weight < 1), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=50)
    args = parser.parse_args()
    try:
        compare(datasets.cora(), args.seeds, args.steps)
    except InputError as error:
        parser.exit(2, f"{error}\n")
