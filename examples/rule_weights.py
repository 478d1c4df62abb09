"""Recover a rule's weight from data that was made with it, and drive a false rule's to zero.

Some people take up smoking alone. Each of them then wins over each friend with a fixed probability,
and colleagues have no effect. The data is sampled by coin flips, with no use of the rule layer.
"""

import argparse
import statistics

import torch

from graphattn import KnowledgeGraph, RuleLayer, Rules

TRUE_WEIGHT = 0.7
RULES = Rules.parse("""
    0.05 :: smokes(X) :- person(X).
    smokes(X) :- starts(X).
    t(0.5) :: smokes(X) :- friend(X, Y), starts(Y).
    t(0.5) :: smokes(X) :- colleague(X, Y), starts(Y).
""")


def random_society(people: int) -> KnowledgeGraph:
    rows = [(f"p{i}", "a", "person") for i in range(people)]
    for relation in ("friend", "colleague"):
        pairs = torch.randint(people, (3 * people, 2)).tolist()
        rows += [(f"p{i}", relation, f"p{j}") for i, j in pairs if i != j]
    return KnowledgeGraph.from_triples(rows)


def sample(kg: KnowledgeGraph) -> tuple[torch.Tensor, torch.Tensor]:
    """Who starts alone, and who smokes in the end."""
    starts = torch.rand(len(kg.entities)) < 0.15
    smokes = starts | (torch.rand(len(kg.entities)) < 0.05)
    person, _, friend = kg.triples[kg.triples[:, 1] == kg.relations.index("friend")].T
    won_over = starts[friend] & (torch.rand(len(friend)) < TRUE_WEIGHT)
    smokes[person[won_over]] = True
    return starts.float(), smokes.float()


def fit(seed: int, people: int, steps: int) -> RuleLayer:
    torch.manual_seed(seed)
    kg = random_society(people)
    starts, smokes = sample(kg)
    is_person = torch.arange(len(kg.entities)) != kg.entities.index("person")
    layer = RuleLayer(RULES, kg, inputs=["starts"], outputs=["smokes"], semiring="noisy-or")
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.3, betas=(0.8, 0.9))
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        predicted = layer(starts[:, None])[:, 0]
        torch.nn.functional.binary_cross_entropy(predicted[is_person], smokes[is_person]).backward()
        optimizer.step()
        decay.step()
    return layer


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args(argv)

    learned = [fit(seed, args.people, args.steps).learned_rules() for seed in range(args.seeds)]
    print(f"The rules after training on seed 0:\n{learned[0]}\n")
    print(f"Mean and standard deviation over {args.seeds} seeds, {args.people:,} people:")
    for name, number, truth in (("friend", 2, TRUE_WEIGHT), ("colleague", 3, 0)):
        weights = [rules[number].weight for rules in learned]
        mean, spread = statistics.mean(weights), statistics.pstdev(weights)
        print(f"{name:<10} learned {mean:.3f} +- {spread:.3f}, true {truth}")


if __name__ == "__main__":
    main()
