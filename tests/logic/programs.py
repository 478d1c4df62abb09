"""Seeded random programs, and their meaning by brute force."""

import random
from dataclasses import replace
from itertools import product

import pytest
import torch

from graphattn import KnowledgeGraph, Rules
from graphattn.logic import Atom, Comparison, Rule, Variable
from graphattn.logic.language.syntax import ANY, variables_of

NAMES = ["ann", "bo", "cy", "di"]
GIVEN = [("edge", 2), ("link", 2), ("red", 1), ("big", 1)]
# A predicate may use those of its own layer, and negate those of the layers before.
LAYERS = [[("p", 2), ("q", 1), ("edge", 2)], [("r", 2), ("s", 3), ("u", 1)], [("v", 0), ("w", 1)]]
DERIVED = [signature for layer in LAYERS for signature in layer]
VARIABLES = [Variable(name) for name in "XYZ"]


# Random rules use variables once, which is worth a warning only where people write them.
IGNORE_SINGLETONS = pytest.mark.filterwarnings("ignore:.*Singleton variables")


def random_graph(rng):
    rows = [(name, "rdf:type", "thing") for name in NAMES]
    for relation in ("edge", "link"):
        rows += [(rng.choice(NAMES), relation, rng.choice(NAMES)) for _ in range(rng.randint(2, 6))]
    for kind in ("red", "big"):
        rows += [(name, "rdf:type", kind) for name in rng.sample(NAMES, rng.randint(1, 2))]
    return KnowledgeGraph.from_triples(rows)


def random_rule(rng, head, usable, negatable):
    def atom(signature, terms, **options):
        name, arity = signature
        return Atom(name, tuple(rng.choice(terms) for _ in range(arity)), **options)

    constant = rng.choice(NAMES)
    body = [
        atom(rng.choice(usable), [*VARIABLES * 4, ANY, constant]) for _ in range(rng.randint(1, 3))
    ]
    bound = [*variables_of(*body) * 4, constant]
    if rng.random() < 0.4:
        body.append(atom(rng.choice(negatable), [*bound, ANY, ANY], negated=True))
    if rng.random() < 0.3:
        operator = rng.choice(["=", "\\=", "<", ">="])
        body.append(Comparison(rng.choice(bound), operator, rng.choice(bound)))
    rng.shuffle(body)
    return Rule(atom(head, bound), body)


def random_program(seed, *, weighted=False, recursive=True):
    rng = random.Random(seed)
    kg, rules, below = random_graph(rng), [], GIVEN[1:]
    for layer in LAYERS:
        for place, head in enumerate(layer):
            usable = below + (layer if recursive else layer[:place])
            rules += [random_rule(rng, head, usable, below) for _ in range(rng.randint(1, 3))]
        below = below + layer
    if recursive and rng.random() < 0.5:
        body = rng.choice(["p(X, Y), p(Y, Z)", "p(Y, Z), p(X, Y), X \\= Z"])
        rules.insert(0, Rules.parse(f"p(X, Z) :- {body}.")[0])
    if weighted:
        rules = [replace(rule, weight=rng.choice([1, rng.uniform(0.2, 0.95)])) for rule in rules]
    return kg, Rules(rules)


def stated(kg):
    """The graph as ``{(predicate, *terms): row}``."""
    rows = ((kg.entities[h], kg.relations[r], kg.entities[t]) for h, r, t in kg.triples.tolist())
    return {((t, h) if r == "rdf:type" else (r, h, t)): i for i, (h, r, t) in enumerate(rows)}


def ground_atoms():
    return [(name, *terms) for name, arity in DERIVED for terms in product(NAMES, repeat=arity)]


def _fillings(terms, values):
    choices = [NAMES if term == ANY else [values.get(term, term)] for term in terms]
    return list(product(*choices))


def _instances(rule):
    """Each ground rule as its head, its atoms, and for each negation the atoms that it denies."""
    variables = variables_of(*rule.body)
    tests = {"=": str.__eq__, "\\=": str.__ne__, "<": str.__lt__, ">=": str.__ge__}
    for names in product(NAMES, repeat=len(variables)):
        values = dict(zip(variables, names, strict=True))
        comparisons = [part for part in rule.body if isinstance(part, Comparison)]
        if all(tests[c.operator](*_fillings(c.terms, values)[0]) for c in comparisons):
            head, *body = (
                (
                    atom.negated,
                    [(atom.predicate, *terms) for terms in _fillings(atom.terms, values)],
                )
                for atom in rule.atoms()
            )
            denied = [atoms for negated, atoms in body if negated]
            for atoms in product(*(atoms for negated, atoms in body if not negated)):
                yield head[1][0], atoms, denied


def ground_rules(rules):
    return [instance for rule in rules for instance in _instances(rule)]


def brute_force(rules, given, semiring="max-product", weights=None, without=()):
    """Layer by layer, every ground rule in every round. Truths are floats or scalar tensors.

    ``without`` are ``ground_rules`` to leave out.
    """

    def both(truths):
        return min(truths) if semiring == "max-min" else _product(truths)

    def either(truths):
        if semiring == "noisy-or":
            return 1 - _product([1 - truth for truth in truths])
        return max(truths, default=0.0)

    weights = [rule.weight for rule in rules] if weights is None else weights
    truth = dict(given)
    for layer in LAYERS:
        ground = [
            (weight, *instance)
            for rule, weight in zip(rules, weights, strict=True)
            if rule.head.signature in layer
            for instance in _instances(rule)
            if instance not in without
        ]
        changed = True
        while changed:
            proofs = {atom: [value] for atom, value in given.items()}
            for weight, head, atoms, denied in ground:
                if all(atom in truth for atom in atoms):
                    absent = [1 - either([truth[a] for a in some if a in truth]) for some in denied]
                    parts = [weight, *(truth[atom] for atom in atoms), *absent]
                    proofs.setdefault(head, []).append(both(parts))
            new = {a: either(p) for a, p in proofs.items() if (a[0], len(a) - 1) in layer}
            changed = any(abs(value - truth.get(a, -1)) > 1e-13 for a, value in new.items())
            truth |= new
    return truth


def _product(factors):
    result = 1.0
    for factor in factors:
        result = result * factor
    return result


def as_tensor(truths):
    return torch.stack([torch.as_tensor(truth, dtype=torch.float64) for truth in truths])
