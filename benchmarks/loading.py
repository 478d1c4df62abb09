"""Loading a file with KnowledgeGraph.load against rdflib.Graph().parse: time and peak memory.

    python benchmarks/loading.py [--triples N] [--formats nt ttl ...]

Each case runs in its own process, with the imports done beforehand. rdflib runs once, since it
takes so long; the other times are medians of three. pyoxigraph's in-memory store, which keeps the
statements but gives no ids or tensors, stands beside them.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from harness import Measurement, duration, isolated, measure, mebibytes, processor, table

EX = "http://example.org/"
INTEGER = "http://www.w3.org/2001/XMLSchema#integer"
RDFLIB_FORMATS = {"nt": "nt", "nq": "nquads", "ttl": "turtle", "rdf": "xml", "jsonld": "json-ld"}


def write_graph(path: Path, triples: int) -> None:
    """Random statements, ten for each entity: 80% links, 10% numbers, 10% distinct labels."""
    from graphattn import KnowledgeGraph

    random = np.random.default_rng(0)
    heads, tails = random.integers(triples // 10, size=(2, triples)).tolist()
    relations = random.integers(50, size=triples).tolist()
    lines = path.with_suffix(".nt")
    with open(lines, "w", encoding="utf-8") as file:
        for i, (head, relation, tail) in enumerate(zip(heads, relations, tails, strict=True)):
            if i % 10 == 0:
                rest = f'<{EX}label> "The label with the number {i}"@en'
            elif i % 10 == 1:
                rest = f'<{EX}elevation> "{tail % 5000}"^^<{INTEGER}>'
            else:
                rest = f"<{EX}relation{relation}> <{EX}entity{tail}>"
            graph = f" <{EX}graph>" if path.suffix == ".nq" else ""
            file.write(f"<{EX}entity{head}> {rest}{graph} .\n")
    if path.suffix == ".nq":
        lines.rename(path)
    elif path != lines:
        kg = KnowledgeGraph.load(lines)
        kg.prefixes["ex"] = EX
        kg.save(path)


def with_graphattn(path: Path) -> Measurement:
    import torch  # noqa: F401

    from graphattn import KnowledgeGraph

    return measure(lambda: KnowledgeGraph.load(path).triples, warmup=0)


def with_rdflib(path: Path) -> Measurement:
    import rdflib

    format = RDFLIB_FORMATS[path.suffix[1:]]
    kept = []  # Freeing the graph is not part of loading it.
    return measure(
        lambda: kept.append(rdflib.Graph().parse(path, format=format)), warmup=0, repeats=1
    )


def with_store(path: Path) -> Measurement:
    import pyoxigraph

    store = pyoxigraph.Store()
    return measure(lambda: store.bulk_load(path=path, lenient=True), warmup=0, repeats=1)


def compare(path: Path, triples: int) -> list[object]:
    isolated(write_graph, path, triples)
    ours, theirs, store = (isolated(run, path) for run in (with_graphattn, with_rdflib, with_store))
    return [
        f"{triples:,} in .{path.suffix[1:]}",
        *(f"{duration(m.seconds)}, {mebibytes(m.peak_bytes)}" for m in (ours, theirs, store)),
        f"{theirs.seconds / ours.seconds:.1f}x",
        f"1/{theirs.peak_bytes / ours.peak_bytes:.1f}",
    ]


def growth(path: Path, triples: int) -> list[object]:
    isolated(write_graph, path, triples)
    ours = isolated(with_graphattn, path)
    each = f"{1e6 * ours.seconds / triples:.2f} µs", f"{ours.peak_bytes / triples:.0f} bytes"
    return [f"{triples:,}", duration(ours.seconds), mebibytes(ours.peak_bytes), *each]


def frame_and_csv(path: Path, triples: int) -> tuple[Measurement, Measurement]:
    """Random links between names, from a data frame and from the same frame saved as CSV."""
    import pandas as pd

    from graphattn import KnowledgeGraph

    random = np.random.default_rng(0)
    sizes = {"head": triples // 10, "relation": 50, "tail": triples // 10}
    frame = pd.DataFrame(
        {role: [f"n{i}" for i in random.integers(n, size=triples)] for role, n in sizes.items()}
    )
    frame.to_csv(path, index=False)
    from_frame = measure(lambda: KnowledgeGraph.load(frame), warmup=0)
    return from_frame, measure(lambda: KnowledgeGraph.load(path), warmup=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--triples", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="+", choices=RDFLIB_FORMATS, default=["nt", "ttl"])
    args = parser.parse_args()
    print(processor(), end="\n\n")
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(Path(folder, f"graph.{each}"), args.triples) for each in args.formats]
        header = ["Statements", "graphattn", "rdflib", "pyoxigraph Store"]
        print(table([*header, "Speed against rdflib", "Memory"], rows), end="\n\n", flush=True)
        sizes = [args.triples // 4, args.triples // 2, args.triples, args.triples * 2]
        rows = [growth(Path(folder, "graph.nt"), size) for size in sizes]
        print(table(["N-Triples", "Time", "Memory", "Time each", "Memory each"], rows), end="\n\n")
        frame, csv = isolated(frame_and_csv, Path(folder, "graph.csv"), args.triples)
        row = [duration(frame.seconds), duration(csv.seconds), f"{frame.seconds / csv.seconds:.2f}"]
        print(table(["Data frame", "Its CSV", "Ratio"], [row]))


if __name__ == "__main__":
    main()
