"""Type entities against a class hierarchy, and see which concepts each attends to.

    GRAPHATTN_DATA=path/to/data python examples/aifb_types.py

AIFB (Bloehdorn and Sure 2007) describes a research institute in the SWRC ontology. The types of
three entities in ten are taken out of the graph. The model sees which predicates an entity and
its neighbours have, and learns from the other entities' types.
"""

import argparse
from statistics import mean, pstdev
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn import (
    ConceptAttention,
    InputError,
    KnowledgeGraph,
    RelationBias,
    RuleLayer,
    Rules,
    SymbolicAttention,
)
from graphattn.datasets.location import external

HELD_OUT = 0.3
GUIDANCE = 0.05  # The weight of the loss that points an entity's attention at its own classes.


class Task(NamedTuple):
    kg: KnowledgeGraph  # Without the types of the test entities.
    classes: list[str]  # The graph's concepts, in their order.
    hierarchy: RuleLayer
    x: Tensor
    edge_index: Tensor
    edge_type: Tensor
    y: Tensor  # [entities, classes], with every class above a stated one.
    train: Tensor
    test: Tensor


def make_task(whole: KnowledgeGraph) -> Task:
    classes = list(ConceptAttention(1, whole).concepts)
    # With no graph, the rules act on each row alone, and cannot look a type up.
    hierarchy = RuleLayer(Rules.from_ontology(whole, axioms=["subclass"]), None, classes, classes)
    head, relation, tail = whole.triples.t()
    is_type = relation == whole.type_relation
    class_ids = torch.tensor([whole.entities.index(name) for name in classes])
    stated, column = (tail[is_type, None] == class_ids).nonzero().t()
    y = torch.zeros(len(whole.entities), len(classes))
    y[head[is_type][stated], column] = 1

    typed = y.any(dim=1).nonzero().squeeze(1)
    typed = typed[torch.randperm(len(typed))]
    test, train = typed.tensor_split([round(HELD_OUT * len(typed))])
    visible = whole.triples[~(is_type & torch.isin(head, test))]
    kg = KnowledgeGraph(whole.entities, whole.relations, visible, prefixes=whole.prefixes)
    return Task(kg, classes, hierarchy, *untyped_view(whole), hierarchy(y), train, test)


def untyped_view(kg: KnowledgeGraph) -> tuple[Tensor, Tensor, Tensor]:
    """Counts of each entity's predicates, and the edges both ways. No type is in either."""
    head, relation, tail = kg.triples[kg.triples[:, 1] != kg.type_relation].t()
    edge_index = torch.stack([torch.cat([head, tail]), torch.cat([tail, head])])
    edge_type = torch.cat([relation, relation + len(kg.relations)])
    owner = torch.cat([edge_index[1], kg.attributes[:, 0]])
    predicate = torch.cat([edge_type, kg.attributes[:, 1] + 2 * len(kg.relations)])
    counts = torch.zeros(len(kg.entities), 2 * len(kg.relations) + len(kg.properties))
    counts.index_put_((owner, predicate), torch.ones(len(owner)), accumulate=True)
    return counts.log1p(), edge_index, edge_type


def fit(task: Task, steps: int, *, concepts: bool, rules: bool) -> SymbolicAttention:
    model = SymbolicAttention(
        task.x.size(1),
        32,
        task.classes,
        task.kg if concepts else None,
        task.hierarchy if rules else None,
        num_layers=1,
        heads=2,
        biases=[RelationBias(2 * len(task.kg.relations))],
        multi_label=True,
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(steps):
        optimizer.zero_grad()
        result = model(task.x, task.edge_index, edge_type=task.edge_type, return_concepts=concepts)
        logits, attended = result if concepts else (result, None)
        y = task.y[task.train]
        loss = F.binary_cross_entropy_with_logits(logits[task.train], y)
        if concepts:  # Left alone, attention would use the concepts as nameless slots.
            shares = attended.weights[task.train].mean(dim=2)
            loss = loss + GUIDANCE * F.cross_entropy((shares + 1e-9).log(), F.normalize(y, p=1))
        loss.backward()
        optimizer.step()
    return model.eval()


@torch.no_grad()
def score(model: SymbolicAttention, task: Task) -> tuple[float, int]:
    """The share of test entities with every class right, and how many break the hierarchy."""
    predicted = (model(task.x, task.edge_index, edge_type=task.edge_type)[task.test] > 0).float()
    exact = (predicted == task.y[task.test]).all(dim=1)
    broken = (task.hierarchy(predicted) != predicted).any(dim=1)
    return exact.float().mean().item(), int(broken.sum())


@torch.no_grad()
def show_attention(model: SymbolicAttention, task: Task) -> None:
    logits, attended = model(
        task.x, task.edge_index, edge_type=task.edge_type, return_concepts=True
    )
    heaviest = attended.weights[task.test].mean(dim=2).argmax(dim=1)
    print(f"\n{task.y[task.test, heaviest].mean():.1%} attend most to a class that they are in.")
    entities = task.kg.entities
    one_of_each = {tuple(task.y[entity].tolist()): entity for entity in task.test.tolist()}
    for entity in list(one_of_each.values())[:6]:
        print(f"\n{entities.short(entity)}")
        for title, chosen in (("is", task.y[entity] > 0), ("predicted", logits[entity] > 0)):
            names = (task.classes[column] for column in chosen.nonzero().squeeze(1).tolist())
            print(f"  {title:<11}{', '.join(entities.short(entities.index(n)) for n in names)}")
        print("  attends to", ", ".join(f"{name} {w:.2f}" for name, w in attended.top(entity)))


def compare(kg: KnowledgeGraph, seeds: int, steps: int) -> None:
    print(f"{'':<22}{'all classes right':>18}{'break the hierarchy':>22}")
    for name in ("neither", "concepts", "rules", "concepts and rules"):
        results, tested = [], 0
        for seed in range(seeds):
            torch.manual_seed(seed)
            task = make_task(kg)
            model = fit(task, steps, concepts="concepts" in name, rules="rules" in name)
            results.append(score(model, task))
            tested += len(task.test)
        exact, broken = zip(*results, strict=True)
        right = f"{mean(exact):.1%} ± {pstdev(exact):.1%}"
        print(f"{name:<22}{right:>18}{f'{sum(broken)} of {tested:,}':>22}")
    show_attention(model, task)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()
    try:
        aifb = KnowledgeGraph.load(external("rdf/aifb") / "aifb_stripped.nt.gz")
    except InputError as error:
        parser.exit(2, f"{error}\n")
    compare(aifb, args.seeds, args.steps)
