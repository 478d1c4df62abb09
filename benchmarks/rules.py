"""Inference against clingo, Nemo, owlrl and reasonable; the rule layer alone and against ProbLog.

    python benchmarks/rules.py [ancestors] [ontology] [layer] [hierarchy] [batches] [problog]

Every system starts from data that it has already loaded, and ends with its results in its own form.
The ontology is schema.org 29.3 (CC BY-SA 3.0), read from $GRAPHATTN_DATA/rdf/schemaorg.ttl.
The hierarchy is that of $GRAPHATTN_DATA/genes/eisen_GO.
"""

import argparse
import os
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from harness import duration, isolated, measure, mebibytes, processor, table

from graphattn import KnowledgeGraph, Rules

ANCESTORS = "ancestor(X, Y) :- parent(X, Y). ancestor(X, Z) :- ancestor(X, Y), parent(Y, Z)."
OTHER_WAY = ANCESTORS.replace("ancestor(X, Y), parent(Y, Z)", "parent(X, Y), ancestor(Y, Z)")
FORMULATIONS = (ANCESTORS, OTHER_WAY)  # Each system is timed on its faster one.
SMOKERS = "0.3 :: smokes(X) :- friend(X, Y), smokes(Y)."
Timing = tuple[float, Any]


def timed(prepare: Callable[[], Any], run: Callable[[Any], Any], repeats: int) -> Timing:
    """The median time of ``run`` on a fresh ``prepare()``, and its last result."""
    times = []
    for _ in range(repeats):
        subject = prepare()
        start = time.perf_counter()
        result = run(subject)
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def tree(size: int) -> list[tuple[int, int]]:
    rng = random.Random(0)
    return [(rng.randrange(child), child) for child in range(1, size)]


def graph_of(relation: str, pairs: list[tuple[int, int]]) -> KnowledgeGraph:
    return KnowledgeGraph.from_triples((f"n{a:07}", relation, f"n{b:07}") for a, b in pairs)


def our_ancestors(size: int) -> Timing:
    def run(rules: Rules, kg: KnowledgeGraph) -> int:
        return rules.infer(kg).num_derived

    prepare, both = partial(graph_of, "parent", tree(size)), map(Rules.parse, FORMULATIONS)
    run(Rules.parse(ANCESTORS), graph_of("parent", tree(3)))  # Loads the compiled loops.
    return min(timed(prepare, partial(run, rules), 5) for rules in both)


def clingo_ancestors(size: int) -> Timing:
    import clingo

    def prepare(rules: str) -> clingo.Control:
        control = clingo.Control(["--warn=none"])
        control.add("base", [], "".join(f"parent({a}, {b})." for a, b in tree(size)))
        control.ground([("base", [])])
        control.add("rules", [], rules + "#show.")
        return control

    def run(control: clingo.Control) -> int:
        control.ground([("rules", [])])  # With no negation, grounding leaves nothing to solve.
        return len(control.symbolic_atoms) - (size - 1)

    return min(timed(partial(prepare, rules), run, 5) for rules in FORMULATIONS)


def nemo_ancestors(size: int) -> Timing:
    """Nemo reads its data as it reasons, so the time of a run with no rules is taken off."""
    from nmo_python import NemoEngine, load_string

    def reason(rules: str, predicate: str) -> Timing:
        rules = re.sub("[XYZ]", r"?\g<0>", rules).replace(".", " .")
        text = f'@import parent :- csv{{resource="{path}", format=(int, int)}} . {rules}'
        text += f" @output {predicate} ."
        seconds, engine = timed(lambda: text, run, 5)
        return seconds, sum(1 for _ in engine.result(predicate))

    def run(text: str) -> Any:
        engine = NemoEngine(load_string(text))
        engine.reason()
        return engine

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "parent.csv")
        path.write_text("".join(f"{a},{b}\n" for a, b in tree(size)))
        loading, _ = reason("", "parent")
        seconds, facts = min(reason(rules, "ancestor") for rules in FORMULATIONS)
    return seconds - loading, facts


def our_closure(path: Path) -> Timing:
    def run(kg: KnowledgeGraph) -> int:
        return Rules.from_ontology(kg).infer(kg).num_derived

    run(KnowledgeGraph.load(path))
    return timed(partial(KnowledgeGraph.load, path), run, 5)


def owlrl_closure(path: Path) -> Timing:
    import owlrl
    import rdflib

    def run(graph: rdflib.Graph) -> int:
        before = len(graph)
        owlrl.DeductiveClosure(owlrl.OWLRL_Semantics).expand(graph)
        return len(graph) - before

    return timed(lambda: rdflib.Graph().parse(path), run, 1)


def reasonable_closure(path: Path) -> Timing:
    import rdflib
    import reasonable

    graph = rdflib.Graph().parse(path)

    def prepare() -> Any:
        reasoner = reasonable.PyReasoner()
        reasoner.from_graph(graph)
        return reasoner

    return timed(prepare, lambda reasoner: len(reasoner.reason()) - len(graph), 3)


def compare(title: str, cases: dict[str, tuple[Any, ...]]) -> str:
    results = {name: isolated(*case) for name, case in cases.items()}
    ours, _ = results["graphattn"]
    rows = [
        (name, f"{facts:,}", duration(seconds), f"{seconds / ours:.1f}x")
        for name, (seconds, facts) in results.items()
    ]
    return table([title, "Derived facts", "Time", "Against graphattn"], rows)


def ancestors(scale: float) -> str:
    size = int(100_000 * scale)
    systems = {"graphattn": our_ancestors, "clingo": clingo_ancestors, "Nemo": nemo_ancestors}
    cases = {name: (system, size) for name, system in systems.items()}
    return compare(f"Ancestors in a random tree of {size:,}", cases)


def ontology(scale: float) -> str:
    path = Path(os.environ.get("GRAPHATTN_DATA", ""), "rdf", "schemaorg.ttl")
    if not path.exists():
        return f"Skipped: {path} is missing. Get it from github.com/schemaorg/schemaorg."
    cases = {
        "graphattn": (our_closure, path),
        "owlrl": (owlrl_closure, path),
        "reasonable": (reasonable_closure, path),
    }
    return compare("Closure of schema.org", cases)


def layer_case(size: int, cyclic: bool, semiring: str) -> list[str]:
    """Ten friends each: anybody, or without cycles only people who come later."""
    import torch

    from graphattn import RuleLayer

    torch.manual_seed(0)
    pairs = torch.randint(size, (10 * size, 2))
    kg = graph_of(
        "friend", (pairs if cyclic else pairs.sort().values[pairs.diff()[:, 0] != 0]).tolist()
    )
    build = partial(RuleLayer, SMOKERS.replace("0.3", "t(0.3)"), inputs="smokes", outputs="smokes")
    build(graph_of("friend", tree(3)))
    grounding, layer = timed(lambda: kg, partial(build, semiring=semiring), 1)
    x = (torch.rand(len(kg.entities), 1) ** 4).requires_grad_()
    call = measure(lambda: layer(x).sum().backward())
    return [
        f"{'cyclic' if cyclic else 'acyclic'}, {semiring}",
        f"{layer.num_ground_rules:,}",
        duration(grounding),
        duration(call.seconds),
        mebibytes(call.peak_bytes),
    ]


def layer(scale: float) -> str:
    size = int(100_000 * scale)
    cases = [(False, "max-product"), (True, "max-product"), (True, "max-min"), (False, "noisy-or")]
    header = ["RuleLayer", "Ground rules", "Grounding", "Forward + backward, all rounds", "Memory"]
    return table(header, [isolated(layer_case, size, *case) for case in cases])


def cpu_time(call: Callable[[], Any], repeats: int = 1) -> Timing:
    """The least CPU time of a call, and its last result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    return min(times), result


def hierarchy_case(path: Path, copies: int) -> list[str]:
    import torch

    from graphattn import RuleLayer

    def build(kg: KnowledgeGraph) -> RuleLayer:
        return RuleLayer(Rules.from_ontology(kg), None, list(kg.entities), list(kg.entities))

    torch.set_num_threads(1)
    rows = [line.split() for line in path.read_text().splitlines()]
    build(KnowledgeGraph.from_triples(rows[:5]))
    copied = ((f"{a}_{n}", r, f"{b}_{n}") for n in range(copies) for a, r, b in rows)
    seconds, layer = cpu_time(partial(build, KnowledgeGraph.from_triples(copied)))
    x = torch.rand(64, len(layer.inputs), requires_grad=True)
    step, _ = cpu_time(lambda: layer(x).sum().backward(), 10)
    return [f"{len(layer.inputs):,} classes", duration(seconds), duration(step)]


def hierarchy(scale: float) -> str:
    path = Path(os.environ.get("GRAPHATTN_DATA", ""), "genes", "eisen_GO", "hierarchy.tsv")
    if not path.exists():
        return f"Skipped: {path} is missing."
    header = ["Copies of the Gene Ontology", "Rules and layer", "Forward + backward, 64 rows"]
    return table(header, [isolated(hierarchy_case, path, copies) for copies in (1, 4, 10)])


def batch_case(size: int) -> list[str]:
    """Ten friends each, and a batch of 20 people with their friends."""
    import torch

    from graphattn import GraphBiasAttention, RuleBias, RuleLayer

    torch.manual_seed(0)
    torch.set_num_threads(1)
    friends = torch.randint(size, (size, 10))
    kg = graph_of("friend", [(a, b) for a, row in enumerate(friends.tolist()) for b in row])
    n_id = torch.cat([torch.arange(20), friends[:20].flatten()])
    edge_index = torch.stack([torch.arange(20, 220), torch.arange(20).repeat_interleave(10)])
    layer = RuleLayer(SMOKERS.replace("0.3", "t(0.3)"), kg, "smokes", "smokes")
    bias = RuleBias("t(0.5) :: likes(Y, X) :- friend(X, Y).", kg, "likes")
    plain, biased = (GraphBiasAttention(16, 8, 2, biases=each) for each in ([], [bias]))
    x, truth = torch.randn(220, 16), torch.rand(size, 1, requires_grad=True)
    calls = (
        lambda: layer(truth),
        lambda: layer(truth[n_id], n_id=n_id),
        lambda: plain(x, edge_index),
        lambda: biased(x, edge_index, n_id=n_id),
    )
    times = (cpu_time(lambda call=call: call().sum().backward(), 10)[0] for call in calls)
    return [f"{size:,} entities", *map(duration, times)]


def batches(scale: float) -> str:
    header = ["220 nodes, forward + backward", "RuleLayer on the whole graph", "With n_id"]
    header += ["GraphBiasAttention", "With a RuleBias"]
    return table(header, [isolated(batch_case, int(n * scale)) for n in (2_000, 20_000, 100_000)])


def problog_case(size: int) -> list[list[str]]:
    """Smoking spreads up a tree, so proofs are independent and noisy-or is exact."""
    import torch
    from problog import get_evaluatable
    from problog.program import PrologString

    from graphattn import RuleLayer

    torch.manual_seed(0)
    pairs, x = tree(size), torch.rand(size, 1, dtype=torch.float64) / 2
    text = SMOKERS + "".join(f" friend({a}, {b}). " for a, b in pairs)
    text += "".join(
        f"{p:.17f} :: smokes({i}). query(smokes({i})). " for i, (p,) in enumerate(x.tolist())
    )
    compiling, circuit = timed(lambda: PrologString(text), get_evaluatable().create_from, 1)
    evaluating, exact = timed(lambda: circuit, lambda c: c.evaluate(), 1)

    build = partial(RuleLayer, SMOKERS, inputs="smokes", outputs="smokes", semiring="noisy-or")
    grounding, ours = timed(partial(graph_of, "friend", pairs), build, 3)
    x.requires_grad_()
    call = measure(lambda: ours(x).sum().backward(), seconds=0.2)
    y = ours(x)[:, 0].tolist()
    error = max(abs(y[int(term.args[0])] - probability) for term, probability in exact.items())
    return [
        ["graphattn (with gradients)", duration(grounding), duration(call.seconds), f"{error:.0e}"],
        ["ProbLog (without)", duration(compiling), duration(evaluating), ""],
    ]


def problog(scale: float) -> str:
    size = max(int(50 * scale), 3)  # ProbLog does not finish 100 in half a minute.
    header = [
        f"Smokers on a tree of {size:,}",
        "Ground and compile",
        "Evaluate",
        "Largest difference",
    ]
    return table(header, isolated(problog_case, size))


def main() -> None:
    every = ancestors, ontology, layer, hierarchy, batches, problog
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the made-up sizes")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"{unknown.pop()!r} is not one of {', '.join(parts)}")
    print(f"{processor()}, {os.cpu_count()} cores")
    for name in args.parts or parts:
        print(f"\n{parts[name](args.scale)}", flush=True)


if __name__ == "__main__":
    main()
