"""A statement's probability, as the classifier reads it."""

import numpy as np
import pytest

from graphattn import KnowledgeGraph
from graphattn.classification import classify
from graphattn.classification.api import Task
from graphattn.classification.network import neighbourhood
from graphattn.classification.paths import PathGraph
from graphattn.classification.views import View, surroundings

LABELS = [(f"p{n}", "ab"[n % 2]) for n in range(40)]
TRAIN, TEST = dict(LABELS[:20]), dict(LABELS[20:])
STATED = "".join(f"p{n},a,Player,1\np{n},playsFor,team{n % 2},1\n" for n in range(40))


@pytest.fixture
def graph(tmp_path):
    def load(rows):
        (tmp_path / "graph.csv").write_text(f"head,relation,tail,probability\n{rows}")
        return KnowledgeGraph.load(tmp_path / "graph.csv")

    return load


def rivals(probability):
    return "".join(f"p{n},playsFor,team{1 - n % 2},{probability}\n" for n in range(40))


def test_unlikely_statements_neither_hide_a_clue_nor_give_one(graph):
    zoe = "zoe,playsFor,team0,0.001\n"
    result = classify(graph(STATED + rivals(0.001) + zoe), TRAIN, entities=[*TEST, "zoe"])
    assert result.accuracy(TEST) == 1
    for found in (result, result.classifier.predict(graph(zoe), entities=["zoe"])):
        why = found.explain("zoe")
        assert why.confidence < 0.75
        assert (why.rules, why.edges) == ([], [])


def test_unlikely_and_false_statements_with_new_names_change_nothing(graph):
    more = 'p20,admires,Al,0.001\np1,height,"""7""",0.001\np2,bans,p3,0\nAl,a,Player,0.001\n'
    tasks = [Task(graph(rows), TRAIN) for rows in (STATED, STATED + more)]
    plain, other = (task.solve(task.unlabelled(), steps=3) for task in tasks)
    assert other.predictions == plain.predictions
    assert other.confidences == pytest.approx(plain.confidences, abs=1e-5)


def test_the_likelier_of_two_statements_that_count_tells_the_label(graph):
    assert Task(graph(STATED + rivals(0.6)), TRAIN).solve(TEST, steps=0).accuracy(TEST) == 1


def test_walks_and_attention_weigh_an_edge_by_its_probability(graph):
    paths, a = PathGraph(graph("a,r,b,1\na,r,c,0.6\n")), np.array([0])
    walks = surroundings(paths, a)[View("entities", 1)]
    assert dict(zip(walks.node, walks.probability, strict=True)) == {1: 0.5, 2: 0.3}
    bias = neighbourhood(paths, a, np.arange(3)).near.edge_bias
    assert bias.exp().tolist() == pytest.approx([0.5, 0.3])
