"""How many planted mistakes `audit` finds, how much it says about clean graphs, and its time.

    python benchmarks/audit.py planted countries clean growth

The data is read from GRAPHATTN_DATA. The settings were chosen on seeds from 100 up, on other
graphs, and on the `valid` half of codex-s-false.
"""

import argparse
import random
import time
from collections import Counter, defaultdict

import numpy as np
from harness import processor, table

from graphattn import KnowledgeGraph, Rules
from graphattn.datasets.location import external
from graphattn.kg import Literal
from graphattn.reasoning import LinkPredictor

EX, LABEL = "http://ex.org/", "http://www.w3.org/2000/01/rdf-schema#label"
CLEAN = ["countries.ttl", "ntn.owl", "pizza.owl", "schemaorg.ttl", "soda_hall.ttl.xz"]
CLEAN += ["aifb/aifb_stripped.nt.gz", "mutag/mutag_stripped.nt.gz"]


def rows_of(name, split):
    return [tuple(line.split()) for line in external(f"kg/{name}/{split}.txt").open()]


def with_errors(name, kind, seed):
    """The training triples with 2% more, which are in none of the splits."""
    rng, rows, tails = random.Random(seed), rows_of(name, "train"), defaultdict(list)
    true, wrong = {*rows, *rows_of(name, "valid"), *rows_of(name, "test")}, set()
    for _, relation, tail in rows:
        tails[relation].append(tail)
    if kind == "verified":
        wrong = set(rng.sample(rows_of("codex-s-false", "test"), len(rows) // 50))
    while len(wrong) < len(rows) // 50:
        head, relation, _ = rng.choice(rows)
        wrong |= {(head, relation, rng.choice(tails[relation]))} - true
    return rows + sorted(wrong), wrong


def timed(kg, top=100, **options):
    start = time.process_time()
    found = LinkPredictor.pretrained(kg, **options).audit(top)
    return found, time.process_time() - start


def planted(args):
    """Average precision of the list as it is given: an error that it leaves out counts as 0."""
    cases = [(name, "swapped") for name in ("codex-s", "nell_v4_ind", "family")]
    rows = []
    for name, kind in [*cases, ("codex-s", "verified")]:
        runs = []
        for seed in args.seeds:
            triples, wrong = with_errors(name, kind, seed)
            found, seconds = timed(KnowledgeGraph.from_triples(triples), len(triples))
            hits = np.array([each[1:4] in wrong for each in found])
            precision = hits.cumsum() / np.arange(1, len(hits) + 1)
            said = np.mean([each.probability for each in found[:100]])
            runs.append(
                [precision @ hits / len(wrong), said, hits[:100].mean(), len(hits), seconds]
            )
        (precision, said, true, listed, seconds), spread = np.mean(runs, 0), np.std(runs, 0)[0]
        cells = f"{precision:.3f} ± {spread:.3f}", f"{said:.2f}; {true:.2f}", f"{listed:.0f}"
        rows.append([f"{name}, {kind}", *cells, f"{seconds:.0f}"])
    header = (
        "Average precision",
        "Top 100: mean probability; share wrong",
        "Findings",
        "CPU seconds",
    )
    return table(["2% planted", *header], rows)


def spoiled_countries(seed):
    """The graph, and ten mistakes by name, each with the findings that would point to it."""
    rng = random.Random(seed)
    rows = list(KnowledgeGraph.load(external("rdf/countries.ttl"))._statements())
    having = (
        {h for h, r, _ in rows if r == EX + name} for name in ("borders", "capital", "currency")
    )
    bordering = sorted(set.intersection(*having))
    chosen, mistakes = iter(rng.sample(bordering, 10)), {}

    def of(country, relation):
        return next(row for row in rows if row[:2] == (country, EX + relation))

    def plant(name, new, old=None):
        rows[:] = [row for row in (*rows, new) if row != old]
        mistakes[name] = {(*new[:2], getattr(new[2], "text", new[2]))}

    def other(row):
        return rng.choice([t for h, r, t in rows if r == row[1] and (row[0], r, t) not in rows])

    old = of(next(chosen), "region")
    plant("wrong region", (*old[:2], other(old)), old)
    old = of(next(chosen), "currency")
    plant("a language as currency", (*old[:2], of(old[0], "language")[2]), old)
    old = of(next(chosen), "capital")
    plant("swapped direction", old[::-1], old)
    for relation, name in (("capital", "second capital"), ("borders", "no mirror")):
        old = of(next(chosen), relation)
        plant(name, (*old[:2], other(old)))
    country = next(chosen)
    plant("violation", (country, EX + "borders", country))
    for relation, factor in (("area", 1e6), ("lat", 100)):
        old = of(next(chosen), relation)
        plant(relation, (*old[:2], Literal.of(float(old[2].text) * factor)), old)
    for name, share in (("duplicate", 1), ("partial duplicate", 0.7)):
        country = next(chosen)
        own = [row for row in rows if row[0] == country and row[1] != LABEL]
        label = next(t.text for h, r, t in rows if (h, r) == (country, LABEL))
        rows += [(country + "2", *row[1:]) for row in rng.sample(own, round(share * len(own)))]
        rows.append((country + "2", LABEL, Literal(label if share == 1 else f"State of {label}")))
        mistakes[name] = {(country, "owl:sameAs", country + "2")}
    return KnowledgeGraph.from_triples(rows), mistakes


def countries(args):
    rows = []
    for seed in args.seeds:
        kg, mistakes = spoiled_countries(seed)
        found, _ = timed(kg, rules=Rules.parse(":- borders(X, X)."))
        top = {each[1:4] for each in found[:20]}
        missed = [name for name, right in mistakes.items() if not right & top]
        rows.append([str(seed), str(10 - len(missed)), str(len(found)), ", ".join(missed)])
    return table(["Seed", "Of 10, in the top 20", "Findings", "Missed"], rows)


def clean(args):
    rows = []
    for name in CLEAN:
        kg = KnowledgeGraph.load(external(f"rdf/{name}"))
        found, seconds = timed(kg, 1000)
        kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(f.kind for f in found).items())
        likely = sum(each.probability >= 0.5 for each in found)
        rows.append([name, f"{len(kg.triple_array):,}", kinds, str(likely), f"{seconds:.0f}"])
    return table(["As published", "Triples", "Findings", "From 0.5 up", "CPU seconds"], rows)


def growth(args):
    """Ten copies of CoDEx-S, which share the tails of the entities that are never a tail."""
    triples, _ = with_errors("codex-s", "swapped", 0)
    tails, rows = {tail for _, _, tail in triples}, []
    for copies in (1, 10):
        grown = [
            (f"{h}.{n}", r, f"{t}.{n}") if h in tails else (f"{h}.{n}", r, t)
            for n in range(copies)
            for h, r, t in triples
        ]
        rows.append([f"{len(grown):,}", f"{timed(KnowledgeGraph.from_triples(grown))[1]:.0f}"])
    return table(["Triples", "CPU seconds"], rows)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (planted, countries, clean, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    print(processor())
    for part in args.parts:
        print(f"\n{parts[part](args)}", flush=True)
