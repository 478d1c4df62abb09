"""Made-up families, in which every relation follows from the others by a rule."""

import random
from functools import cache

import numpy as np

from graphattn import KnowledgeGraph
from graphattn.reasoning import train
from graphattn.reasoning.graph.index import Graph


def family_rows(prefix="p", families=12, seed=0):
    rng, rows = random.Random(seed), []
    for family in range(families):
        elder = f"{prefix}{family}"
        for child in (f"{elder}_{i}" for i in range(rng.randint(2, 3))):
            rows += [(elder, "parent", child), (child, "child", elder)]
            for young in (f"{child}_{i}" for i in range(rng.randint(1, 3))):
                rows += [(child, "parent", young), (young, "child", child)]
                rows += [
                    (elder, "grandparent", young),
                    (young, "likes", f"{prefix}hobby{rng.randrange(9)}"),
                ]
    return rows


def family(prefix="p", families=12, seed=0):
    return KnowledgeGraph.from_triples(family_rows(prefix, families, seed))


def family_without(*missing):
    """New people, less some of their triples."""
    return KnowledgeGraph.from_triples(r for r in family_rows("q", 5, 1) if r not in missing)


@cache
def trained():
    return train(family(), steps=10)


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def named(kg, triples=None):
    rows = np.asarray(kg.triples if triples is None else triples).tolist()
    return {(kg.entities[h], kg.relations[r], kg.entities[t]) for h, r, t in rows}


def random_graph(seed, entities=12, relations=3, triples=40):
    rows = np.random.default_rng(seed).integers([entities, relations, entities], size=(triples, 3))
    return Graph(np.unique(rows, axis=0), entities, relations)
