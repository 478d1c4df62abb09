"""The pretrained reasoner on graphs as people have them: nearly complete, with text and numbers.

    python benchmarks/suggestions.py missing stability text coordinates daily

The data is read from GRAPHATTN_DATA.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch
from completion import named, random_graph, splits_of
from harness import processor, table

from graphattn import KnowledgeGraph
from graphattn.datasets.graphs import Splits
from graphattn.datasets.location import external
from graphattn.reasoning import LinkPredictor, evaluate
from graphattn.reasoning.splits.splitting import link_splits

WITH_TEXT = ("WN18RR_v1_ind", "WN18RR_v3_ind", "fb237_v2_ind")


def countries():
    return KnowledgeGraph.load(external("rdf/countries.ttl"))


def bare(kg):
    return KnowledgeGraph(kg.entities, kg.relations, kg.triple_array)


def missing(args):
    """Graphs that are taken to be complete, less a share of their triples: the top 100."""
    graphs = {name: splits_of(name).graph for name in ("kinship", "umls")}
    rows, gaps = [], []
    for name, kg in (graphs | {"countries": bare(countries())}).items():
        true, cells = set(named(kg, kg.triple_array)), []
        for share in (0, 0.01, 0.3):
            pairs = []
            for seed in args.seeds[: None if share else 1]:
                rest = np.random.default_rng(seed).permutation(kg.triple_array)
                rest = rest[int(share * len(rest)) :]
                found = LinkPredictor.pretrained(
                    KnowledgeGraph.from_triples(named(kg, rest))
                ).complete()
                pairs.append(np.mean([(each.probability, each[:3] in true) for each in found], 0))
            gaps.append(np.mean([abs(said - is_true) for said, is_true in pairs]))
            cells.append("{:.2f}; {:.2f}".format(*np.mean(pairs, 0)))
        rows.append([name, *cells])
    listed = table(["Mean probability; true share", "None removed", "1%", "30%"], rows)
    return f"{listed}\n\nGap: mean {np.mean(gaps):.3f}, worst {max(gaps):.3f}"


def stability(args):
    """How far one triple between two new entities, or two random ones, moves the top 10."""
    village, rows = KnowledgeGraph.load("examples/village.ttl"), []
    for name, kg in (("village", village), ("countries", countries())):
        found, moves = LinkPredictor.pretrained(kg).complete(10), []
        near = {kg.entities.index(end) for each in found for end in (each.head, each.tail)}
        near |= set(kg.triple_array[np.isin(kg.triple_array[:, ::2], [*near]).any(1), ::2].ravel())
        for seed in args.seeds:
            rng, size = np.random.default_rng(seed), len(kg.entities)
            relation = kg.relations.index("borders" if name == "countries" else "parentOf")
            ends = np.setdiff1d(kg.triple_array[kg.triple_array[:, 1] == relation, 0], [*near])
            for head, tail in [(size, size + 1), *[rng.permutation(ends)[:2]] * (len(ends) > 1)]:
                triples = [*kg.triple_array, (head, relation, tail)]
                more = kg.with_triples(triples, entities=[*kg.entities, f"x{seed}", f"y{seed}"])
                after = LinkPredictor.pretrained(more).score(found)
                moves.append(np.abs(np.subtract(after, [each.probability for each in found])).max())
        rows.append([name, len(kg.triple_array), len(moves), f"{max(moves):.3f}"])
    return table(["Data", "Triples", "Tries", "Greatest move"], rows)


def text(_):
    rows = []
    for name in WITH_TEXT:
        folder = external(f"kg/{name}")
        both = link_splits(folder), link_splits([folder, external(f"text/{name}.tsv")])
        rows.append([name, *(f"{mrr(splits):.3f}" for splits in both)])
    return table(["Data", "MRR", "With text"], rows)


def coordinates(args):
    """A fifth of the borders are hidden, in both directions."""
    kg, found = countries(), []
    triples, values = kg.triple_array, kg.attribute_array
    is_border = triples[:, 1] == kg.relations.index("borders")
    is_place = np.isin(values[:, 1], [kg.properties.index(name) for name in ("lat", "lon")])
    for seed in args.seeds:
        draw = np.random.default_rng(seed).random((len(kg.entities),) * 2)
        hidden = is_border & (draw[tuple(np.sort(triples[:, ::2]).T)] < 0.2)
        found.append([])
        for kept in (values[:0], values[~is_place], values):
            parts = dict(properties=kg.properties, literals=kg.literals, attributes=kept)
            whole = KnowledgeGraph(kg.entities, kg.relations, triples, **parts)
            found[-1].append(mrr(Splits(whole, triples[~hidden], triples[:0], triples[hidden])))
    cells = [
        f"{mean:.3f} ± {sd:.3f}"
        for mean, sd in zip(np.mean(found, 0), np.std(found, 0), strict=True)
    ]
    return table(["No literals", "All but the coordinates", "All"], [cells])


def mrr(splits):
    return evaluate(LinkPredictor.pretrained(splits), splits)["mrr"]


def daily(_):
    """Whole commands against `import torch`, and `add` in a running program, in wall time."""

    def seconds(*words):
        started = time.monotonic()
        subprocess.run([sys.executable, *words], check=True, capture_output=True)
        return time.monotonic() - started

    path, rows = str(external("rdf/countries.ttl")), []
    with tempfile.TemporaryDirectory() as folder:
        LinkPredictor.pretrained(path).save(folder)
        for name, model in (("a saved model", folder), ("the same file again", path)):
            words = (
                "-m",
                "graphattn",
                "predict",
                model,
                "--head",
                "FRA",
                "--relation",
                "borders",
                "--new",
            )
            pairs = [(seconds(*words), seconds("-c", "import torch")) for _ in range(3)]
            ours, theirs = np.min(pairs, 0)
            rows.append([f"predict on {name}", f"{ours:.1f} s, {ours / theirs:.1f}x import torch"])
    model, times = LinkPredictor.pretrained(random_graph(10**5, 50)), []
    model.predict(head="0", relation="r1")
    for number in range(5):
        started = time.monotonic()
        model = model.add([(f"new{number}", "r1", "7")])
        model.predict(head=f"new{number}", relation="r1")
        times.append(time.monotonic() - started)
    return table(
        ["Case", "Time"], [*rows, ["add and ask, at 100k triples", f"{np.median(times):.2f} s"]]
    )


def main():
    parts = {part.__name__: part for part in (missing, stability, text, coordinates, daily)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    with tempfile.TemporaryDirectory() as os.environ["GRAPHATTN_CACHE"]:
        for part in args.parts:
            print(parts[part](args), end="\n\n", flush=True)
    print(processor())


if __name__ == "__main__":
    main()
