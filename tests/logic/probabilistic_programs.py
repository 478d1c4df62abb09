"""Seeded random ProbLog programs, and ProbLog's answers to them."""

import random

import pytest

NAMES = ["a", "b", "c"]
LAYERS = [[("p", 1), ("q", 2)], [("r", 1), ("s", 0)], [("t", 0), ("u", 1)]]


def random_text(seed, *, evidence=True, rules_per_head=2):
    """With shared facts, cycles, negation, ``;``, annotated disjunctions and evidence."""
    rng = random.Random(seed)

    def weight(most=0.95):
        return round(rng.uniform(0.05, most), 2)

    def atom(signature, terms):
        name, arity = signature
        return f"{name}({','.join(rng.choices(terms, k=arity))})" if arity else name

    lines = [f"{weight()}::e({rng.choice(NAMES)},{rng.choice(NAMES)})." for _ in range(4)]
    lines += ["e(a,b).", "; ".join(f"{weight(0.33)}::f({name})" for name in NAMES) + "."]
    lines += [f"w({name},{weight()})." for name in NAMES[:2]] + ["P::g(X) :- w(X,P)."]
    below = [("e", 2), ("f", 1), ("g", 1)]
    for layer in LAYERS:
        for head in layer * rules_per_head:
            first, terms = rng.choice([("e(X,Y)", "XYXYa"), ("e(X,_)", "XXb"), ("f(X)", "XXc")])
            body = [first] + [
                atom(rng.choice(below + layer), terms) for _ in range(rng.randrange(3))
            ]
            if rng.random() < 0.3:
                body.append("\\+" + atom(rng.choice(below), terms))
            if rng.random() < 0.2:
                body.append(f"({atom(rng.choice(below), terms)}; {atom(rng.choice(below), terms)})")
            heads = rng.choice(["", f"{weight()}::"]) + atom(head, terms)
            if rng.random() < 0.2:
                heads = "; ".join(f"{weight(0.5)}::{atom(each, terms)}" for each in layer)
                heads += f" :- {', '.join(body)}.\n0.1::{atom(head, terms)}"
            lines.append(f"{heads} :- {', '.join(body)}.")
        below += layer
    lines += [f"query({atom(each, NAMES)})." for each in below * 2]
    if evidence and rng.random() < 0.5:
        lines += [f"evidence({atom(each, NAMES)}, {rng.choice(['true', 'false', 'false'])})."
                  for each in rng.sample(below, 2)]  # fmt: skip
    return "\n".join(lines) + "\n"


def wide_text(seed, size):
    """Hundreds of facts with a common cause, much evidence, and brackets under negation."""
    rng = random.Random(seed)

    def weight(most):
        return round(rng.uniform(most / 10, most), 4)

    lines = [f"{weight(0.5)}::mode(a); {weight(0.5)}::mode(b).", f"{weight(0.9)}::wet(X)."]
    lines += [f"{weight(4 / size)}::fails({n})." for n in range(size)]
    lines += [
        f"{weight(0.9)}::seen(X) :- fails(X), X < 12, \\+ (mode(a) ; wet(X)).",
        f"{weight(0.9)}::seen(X) :- fails(X), X < 12, mode(b).",
        f"{weight(0.2)}::click(X) :- between(0, {size - 1}, X).",
        f"{weight(0.9)}::click(X) :- seen(X).",
        "silent :- fails(_), \\+ (seen(X), X > 5).",
        "last(X) :- between(0, 2, X), \\+ (fails(Y), Y > X, Y < 9).",
    ]
    observed = [*rng.sample(range(8), 3), *range(12, size // 2)]
    lines += [f"evidence(click({n}), {rng.choice(['true', 'false'])})." for n in observed]
    queries = ["silent", "mode(_)", "last(_)", f"fails({observed[0]})"]
    return "\n".join([*lines, *(f"query({each})." for each in queries)])


def by_problog(text):
    """None if the evidence cannot hold."""
    problog = pytest.importorskip("problog")
    try:
        program = problog.program.PrologString(text)
        found = problog.get_evaluatable("sdd").create_from(program).evaluate()
    except problog.errors.InconsistentEvidenceError:
        return None
    return {str(atom): probability for atom, probability in found.items()}
