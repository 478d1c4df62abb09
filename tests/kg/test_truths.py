import random

import networkx as nx
import pytest
import torch

from graphattn import InputError, KnowledgeGraph
from graphattn.kg import Literal
from graphattn.kg.formats import Format
from tests.kg.graphs import EX, load, statements, write

HEADER = "head,relation,tail,probability,datatype\n"
MIXED = (
    HEADER
    + "a,r,b,0.3\na,r,c,0\nb,r,c,1\na,age,30,,xsd:int\na,age,90,0.1,xsd:int\nb,age,1,0,text\n"
)


def truths(kg):
    return dict(kg._statements().with_truths())


def probabilities(kg):
    return {row: truth.probability for row, truth in truths(kg).items()}


def test_probabilities_are_columns_and_false_statements_stand_apart(tmp_path):
    kg = load(tmp_path, MIXED)
    assert (kg.triples.tolist(), kg.triple_truth.tolist()) == ([[0, 0, 1], [1, 0, 2]], [0.3, 1])
    assert kg.attribute_truth_array.tolist() == [1, 0.1]
    assert (kg.false_triples.tolist(), kg.false_attributes.tolist()) == ([[0, 0, 2]], [[1, 0, 0]])
    assert sorted(truth.probability for truth in kg.weak.values()) == [0.1, 0.3]


@pytest.mark.parametrize("format", Format)
@pytest.mark.parametrize("text", [MIXED, HEADER + "a,r,c,0\n"], ids=["mixed", "all-false"])
def test_every_format_keeps_every_probability(tmp_path, format, text):
    kg = load(tmp_path, text)
    kg.save(path := tmp_path / f"saved.{format.value}")
    assert truths(KnowledgeGraph.load(path)) == truths(kg)
    assert truths(KnowledgeGraph.from_rdflib(kg.to_rdflib())) == truths(kg)


@pytest.mark.filterwarnings("ignore:What is both stated")
@pytest.mark.parametrize("seed", range(10))
def test_zero_overrules_and_else_the_likeliest_row_stands(tmp_path, seed):
    rng, given = random.Random(seed), {}
    texts = [HEADER] * 3
    for _ in range(30):
        row, value = (
            (rng.choice("abc"), "r", rng.choice("abc")),
            rng.choice([0, *[0.2, 0.6] * 3, 1]),
        )
        given.setdefault(row, []).append(value)
        texts[rng.randrange(3)] += ",".join([*row, str(value)]) + "\n"
    kg = KnowledgeGraph.load(write(tmp_path, text, f"{n}.csv") for n, text in enumerate(texts))
    assert probabilities(kg) == {row: min(v) and max(v) for row, v in given.items()}


def test_rejecting_what_is_stated_gets_a_warning_and_a_guess_none(tmp_path, recwarn):
    paths = write(tmp_path, MIXED, "a.csv"), write(tmp_path, HEADER + "a,r,b,0\n", "b.csv")
    assert ("a", "r", "b") not in statements(KnowledgeGraph.load(paths))
    assert not recwarn
    with pytest.warns(UserWarning, match=r"counts as false: 1 in all, such as \('b', 'r', 'c'\)"):
        kg = KnowledgeGraph.load(paths[0], write(tmp_path, HEADER + "b,r,c,0\n", "b.csv"))
    assert probabilities(kg)["b", "r", "c"] == 0


def test_with_triples_keeps_what_the_graph_knows(tmp_path):
    kg = load(tmp_path, MIXED)
    grown = kg.with_triples([[3, 0, 0], [0, 0, 2], [0, 0, 1]], entities=[*kg.entities, "d"])
    expected = probabilities(kg) | {("d", "r", "a"): 1}
    del expected["b", "r", "c"]
    assert probabilities(grown) == expected
    assert kg.with_triples([[1, 0, 2], [0, 0, 1]], [0.9, 0.8]).triple_truth.tolist() == [0.8, 0.9]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": [1.5]}, "from 0 to 1"),
        ({"truth": [float("nan")]}, "from 0 to 1"),
        ({"truth": [1, 1]}, "each of 1 statements"),
        ({"entities": ["b", "a", "c"]}, "begin with the graph's own"),
    ],
)
def test_with_triples_refuses_what_does_not_fit(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, MIXED).with_triples([[0, 0, 1]], **options)


def test_min_truth_moves_the_line(tmp_path):
    kg = load(tmp_path, MIXED)
    assert [len(kg.likely(line).triples) for line in (0, 0.3, 0.31)] == [2, 2, 1]
    assert not kg.likely(0).weak
    assert len(kg.likely().false_triples) == 1
    assert (kg.to_data().age[0], kg.to_data(min_truth=0.1).age[0]) == (30, 60)


def test_constructor_takes_weak_statements_by_name(tmp_path):
    kg = load(tmp_path, MIXED)
    again = KnowledgeGraph(kg.entities, kg.relations, kg.triples.flip(0), weak=kg.weak)
    assert again.triple_truth.tolist() == [0.3, 1]


@pytest.mark.parametrize("way", ["data", "hetero_data", "networkx"])
def test_weak_edge_keeps_its_number_through_a_conversion(tmp_path, way):
    kg = load(tmp_path, MIXED)
    back = KnowledgeGraph.from_networkx if way == "networkx" else KnowledgeGraph.from_data
    again = back(getattr(kg, f"to_{way}")())
    assert torch.equal(again.triples, kg.triples)
    assert again.triple_truth.tolist() == [0.3, 1]


def test_certain_graph_has_no_edge_truth_and_a_faint_one_no_zero(tmp_path):
    assert "edge_truth" not in load(tmp_path, HEADER + "a,r,b,1\n").to_data()
    assert load(tmp_path, HEADER + "a,r,b,1e-90\n").to_data().edge_truth > 0


def test_networkx_probability_is_checked():
    with pytest.raises(InputError, match="from 0 to 1"):
        KnowledgeGraph.from_networkx(nx.DiGraph([("a", "b", {"probability": 7})]))


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_name_in_brackets_keeps_them_in_a_table(tmp_path, suffix):
    rows = {(f"<{EX}a>", f"<{EX}p>", f"{EX}a"), (f"<<{EX}a>>", f"<{EX}p>", "7")}
    for each in (rows, rows | {("b", "q", Literal(f"<{EX}a>"))}):
        KnowledgeGraph.from_triples(each).save(tmp_path / f"a.{suffix}")
        assert statements(KnowledgeGraph.load(tmp_path / f"a.{suffix}")) == each
