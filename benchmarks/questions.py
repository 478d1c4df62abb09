"""Questions of several hops with no training, beside `complete -o` and then `infer --query`.

    python benchmarks/questions.py ranking codex-s nell_v4_ind
    python benchmarks/questions.py calibration kinship umls

Ranking reads $GRAPHATTN_DATA/questions/NAME.jsonl.xz and the graph kg/NAME beside it. Calibration
hides a tenth of a bundled graph, and draws its own questions of the same shapes.
"""

import argparse
import json
import lzma
import os
import random
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from question_shapes import drawn

from graphattn import KnowledgeGraph, Rules
from graphattn.datasets.location import bundled
from graphattn.reasoning import LinkPredictor

VARIABLES = {"?X": "X", "?Y": "_Y", "?Z": "_Z"}


def body(question):
    def atom(head, relation, tail):
        return f"{relation!r}({VARIABLES.get(head, repr(head))}, {VARIABLES.get(tail, repr(tail))})"

    negated = [f"\\+ {atom(*triple)}" for triple in question["unless"]]
    return ", ".join([*(atom(*triple) for triple in question["where"]), *negated])


def by_asking(model):
    return lambda text: {a.bindings["X"]: a.probability for a in model.ask(text, None)}


def by_completing(model, count):
    """The graph with its likeliest missing triples as weak facts. Each answer has its best way."""
    kg, found = model.graph, model.complete(count)
    names = kg.entities, kg.relations, kg.entities
    rows = [[each.index(name) for each, name in zip(names, s, strict=False)] for s in found]
    truth = [*kg.triple_truth_array, *(min(each.probability, 1 - 1e-6) for each in found)]
    weak = kg.with_triples(np.concatenate([kg.triple_array, rows]), truth)

    def answers(text):
        rules = Rules.parse(f"answer(X) :- {text}.")
        return {a["X"]: a.truth for a in rules.query(weak, "answer(X)", semiring="max-product")}

    return answers


def reciprocal_rank(question, found, entities):
    """The mean over the hard answers, each against all false ones. Ties share their ranks."""
    true = {*question["easy"], *question["hard"]}
    false = np.array([p for entity, p in found.items() if entity not in true])
    false = np.pad(false, (0, entities - len(true) - len(false)))
    hard = np.array([found.get(entity, 0) for entity in question["hard"]])[:, None]
    return np.mean(1 / (1 + (false > hard).sum(1) + (false == hard).sum(1) / 2))


def calibration_error(guesses):
    """Over ten bins of equal width."""
    probability, is_true = np.array(guesses, float).T
    bins = (10 * probability).astype(int).clip(max=9)
    return np.abs(np.bincount(bins, probability - is_true)).sum() / len(bins)


def report(title, answers, questions, entities):
    answers(body(questions[0]))  # Calibrates, and compiles the kernels.
    ranks, seconds, guesses, lost = defaultdict(list), [], [], 0
    for question in questions:
        started = time.process_time()
        found = answers(body(question))
        seconds.append(time.process_time() - started)
        if question["hard"]:
            ranks[question["shape"]].append(reciprocal_rank(question, found, entities))
        if not question["unless"]:
            lost += sum(found.get(entity) != 1 for entity in question["easy"])
        unsure = found.keys() - {*question["easy"]}
        guesses += [(found[e], e in question["hard"]) for e in unsure if found[e] >= 0.1]
    means = {shape: np.mean(each) for shape, each in ranks.items()}
    expected, true = np.mean(guesses, 0)
    print(f"{title}: MRR {np.mean([*means.values()]):.3f};", end=" ")
    print(", ".join(f"{shape} {mean:.3f}" for shape, mean in means.items()))
    print(f"  {np.mean(seconds):.3f} CPU s a question (median {np.median(seconds):.3f})")
    print(f"  {lost} easy answers are not certain")
    print(
        f"  calibration error {calibration_error(guesses):.3f} on {len(guesses):,} answers", end=""
    )
    print(f" of mean probability {expected:.2f}, of which {true:.2f} are true", flush=True)


def ranking(name, args):
    data = Path(os.environ["GRAPHATTN_DATA"])
    with lzma.open(data / "questions" / f"{name}.jsonl.xz") as lines:
        yield LinkPredictor.pretrained(data / "kg" / name), list(map(json.loads, lines))


def calibration(name, args):
    files = (bundled(name) / f"{part}.txt" for part in ("train", "valid", "test"))
    rows = sorted(tuple(line.split()) for file in files for line in file.read_text().splitlines())
    for seed in args.seeds:
        triples, tenth = random.Random(seed).sample(rows, len(rows)), len(rows) // 10
        shown, hidden = triples[tenth:], triples[:tenth]
        questions = drawn(shown, hidden, args.count, seed, need_hard=not args.any_question)
        yield LinkPredictor.pretrained(KnowledgeGraph.from_triples(shown)), list(questions)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("task", choices=("ranking", "calibration"))
    add("graphs", nargs="+")
    add("--suggestions", type=int, nargs="*", default=[100, 2000], help="the baseline's --top")
    add("--baseline-only", action="store_true")
    add("--count", type=int, default=30, help="questions of each shape, for calibration")
    add("--seeds", type=int, nargs="+", default=[2, 3])
    add("--any-question", action="store_true", help="also those without a hard answer")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The question is wider")
    for name in args.graphs:
        for model, questions in globals()[args.task](name, args):
            entities = len(model.graph.entities)
            if not args.baseline_only:
                report(f"{name}, ask", by_asking(model), questions, entities)
            for count in args.suggestions if args.task == "ranking" else ():
                started, answers = time.process_time(), by_completing(model, count)
                title = f"{name}, {count:,} suggestions in {time.process_time() - started:.0f} s"
                report(title, answers, questions, entities)


if __name__ == "__main__":
    main()
