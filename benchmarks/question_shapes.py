"""Questions of seven shapes (Ren and Leskovec 2020), drawn from a graph with hidden triples."""

import random
from collections import defaultdict

# Each step leads from a name (a, b, c) or a variable to a variable. In 2in the last is negated.
SHAPES = {
    "2p": ["aY", "YX"],
    "3p": ["aY", "YZ", "ZX"],
    "2i": ["aX", "bX"],
    "3i": ["aX", "bX", "cX"],
    "ip": ["aY", "bY", "YX"],
    "pi": ["aY", "YX", "bX"],
    "2in": ["aX", "bX"],
}


def neighbours(triples):
    found = defaultdict(lambda: defaultdict(set))
    for head, relation, tail in triples:
        found[head][relation, False].add(tail)
        found[tail][relation, True].add(head)
    return found


def answers(graph, steps, negated):
    values = {}
    for place, (start, step, end) in enumerate(steps):
        reached = {each for entity in values.get(start, [start]) for each in graph[entity][step]}
        if negated and place == len(steps) - 1:
            values[end] -= reached
        else:
            values[end] = values.get(end, reached) & reached
    return values["?X"]


def drawn(shown, hidden, count, seed=0, *, need_hard=True):
    """``count`` questions of each shape, with at most 100 answers in the whole graph."""
    rng, known, whole = random.Random(seed), neighbours(shown), neighbours([*shown, *hidden])
    edges = {e: sorted((s, t) for s, ts in out.items() for t in ts) for e, out in whole.items()}
    entities = sorted(known)
    for shape, pattern in SHAPES.items():
        left = count
        while left:
            at, steps = {"X": rng.choice(entities)}, []
            for start, end in reversed(pattern):
                (relation, backwards), at[start] = rng.choice(edges[at[end]])
                source = f"?{start}" if start.isupper() else at[start]
                steps.insert(0, (source, (relation, not backwards), f"?{end}"))
            if len(set(steps)) < len(steps) or not all(e in entities for e in at.values()):
                continue
            easy, true = (answers(graph, steps, shape == "2in") for graph in (known, whole))
            if 0 < len(true) <= 100 and (true - easy or not need_hard):
                rows = [[e, r, s] if backwards else [s, r, e] for s, (r, backwards), e in steps]
                cut, left = len(rows) - (shape == "2in"), left - 1
                yield {
                    "shape": shape,
                    "where": rows[:cut],
                    "unless": rows[cut:],
                    "easy": sorted(easy & true),
                    "hard": sorted(true - easy),
                }
