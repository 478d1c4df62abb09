"""Small made-up data sets in the layout of the real ones."""

import gzip
import random


def write_cora(root, papers=60):
    """Three topics with their own words; papers cite within their topic."""
    folder = root / "cora"
    folder.mkdir()
    nodes = ["node\tlabel\tsplit\twords"]
    for n in range(papers):
        split = ("train", "valid", "test", "none")[n // 3 % 4]
        nodes.append(f"{n}\t{n % 3}\t{split}\t{n % 3} {10 + n % 7}")
    edges = ["source\ttarget", *(f"{n}\t{(n + 3) % papers}" for n in range(papers))]
    (folder / "nodes.tsv").write_text("\n".join(nodes) + "\n")
    (folder / "edges.tsv").write_text("\n".join(edges) + "\n")
    return folder


def write_stations(root, count=40):
    """It is 6.5 °C colder per km of height. The first station misses its first month."""
    folder, rng = root / "stations", random.Random(0)
    folder.mkdir()
    sites, readings = ["station,lon,lat,elevation_m"], []
    for n in range(count):
        z = 1000 + 50 * (n * 17 % count)
        sites.append(f"{n:06},{-105 + rng.random():.2f},{39 + rng.random():.2f},{z}")
        readings += [f"{n:06},1990,{m},{m + 20 - 0.0065 * z:.1f},-1.5," for m in (1, 2, 4)]
    header = "station,year,month,tmax_c,tmin_c,precipitation"
    (folder / "colorado_stations.csv").write_text("\n".join(sites) + "\n")
    (folder / "colorado_monthly.csv").write_text("\n".join([header, *readings[1:]]) + "\n")
    return folder


ESOL_HEADER = (
    "Compound ID,ESOL predicted log solubility in mols per litre,"
    "measured log solubility in mols per litre,smiles"
)


def write_esol(root, molecules):
    """``molecules`` are pairs of a SMILES string and its measured value."""
    folder = root / "molecules"
    folder.mkdir()
    rows = [f'"1,{n}-made-up",9.5,{y},{smiles}' for n, (smiles, y) in enumerate(molecules)]
    (folder / "esol.csv").write_text("\n".join([ESOL_HEADER, *rows]) + "\n", encoding="utf-8")
    return folder


def write_aifb(root, people=80):
    """Each person works on one of two projects and only follows the other. The first decides."""
    folder = root / "rdf" / "aifb"
    folder.mkdir(parents=True)
    triples = [
        f"<x:person{n}> <x:{relation}> <x:project{(n + shift) % 2}> .\n"
        for n in range(people)
        for shift, relation in enumerate(("worksOn", "follows"))
    ]
    (folder / "aifb_stripped.nt.gz").write_bytes(gzip.compress("".join(triples).encode()))
    labels = [f"x:person{n}\tgroup{n % 2}\n" for n in range(people)]
    (folder / "trainingSet.tsv").write_text("".join(["person\tlabel\n", *labels[20:]]))
    (folder / "testSet.tsv").write_text("".join(["person\tlabel\n", *labels[:20]]))
    return folder
