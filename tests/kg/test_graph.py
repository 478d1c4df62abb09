import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphattn import InputError, KnowledgeGraph
from graphattn.kg import Literal
from graphattn.kg.rows import sorted_unique
from tests.kg.graphs import RDF, XSD, statements, write

ROWS = st.lists(st.tuples(*[st.sampled_from("abcd")] * 3), max_size=20)


def test_names_are_sorted_and_rows_are_distinct():
    kg = KnowledgeGraph.from_triples([("c", "q", "a"), ("b", "p", "a"), ("c", "q", "a")])
    assert (kg.entities, kg.relations) == (["a", "b", "c"], ["p", "q"])
    assert kg.triples.tolist() == [[1, 0, 0], [2, 1, 0]]
    assert kg.triples.dtype == torch.int64


@given(ROWS, st.randoms())
def test_ids_do_not_depend_on_the_order_of_rows(rows, random):
    kg = KnowledgeGraph.from_triples(rows)
    shuffled = KnowledgeGraph.from_triples(random.sample(rows, len(rows)))
    assert statements(kg) == set(rows)
    assert kg.entities == shuffled.entities
    assert torch.equal(kg.triples, shuffled.triples)


def test_values_become_attributes():
    name = Literal("Mont Blanc", language="fr")
    kg = KnowledgeGraph.from_triples(
        [
            ("m", "height", np.int64(4806)),
            ("m", "slope", 0.5),
            ("m", "icy", True),
            ("m", "is", name),
        ]
    )
    assert kg.triples.shape == (0, 3)
    assert statements(kg) == {
        ("m", "height", Literal("4806", XSD + "integer")),
        ("m", "slope", Literal("0.5", XSD + "double")),
        ("m", "icy", Literal("true", XSD + "boolean")),
        ("m", "is", name),
    }
    assert name in kg.literals


def test_rows_of_integers_are_names():
    kg = KnowledgeGraph.from_triples(torch.tensor([[0, 5, 1]]))
    assert statements(kg) == {("0", "5", "1")}


@pytest.mark.parametrize(
    "row",
    [
        ("a", "p"),
        "abc",
        ("a", "p", None),
        ("a", "p", float("nan")),
        ("", "p", "b"),
        (1.5, "p", "b"),
        ("a", "p", Literal("x", language="not a tag")),
        ("a", "p", Literal("x", XSD + "string", "en")),
        ("a", "p", Literal(3)),
    ],
)
def test_bad_row_is_named(row):
    with pytest.raises(InputError, match=r"rows\[1\]"):
        KnowledgeGraph.from_triples([("a", "p", "b"), row])


def test_constructor_keeps_the_ids_it_is_given():
    kg = KnowledgeGraph(["z", "a"], ["p"], torch.tensor([[1, 0, 0], [0, 0, 1], [1, 0, 0]]))
    assert kg.entities == ["z", "a"]
    assert kg.triples.tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("entities", "triples", "message"),
    [
        (["a", "a"], [], "more than once"),
        (["a"], [[0, 0, 1]], r"triples\[0, 2\] is 1"),
        (["a"], [[0, -1, 0]], r"triples\[0, 1\] is -1"),
        (["a"], [[0.0, 0.0, 0.0]], "integer ids"),
    ],
)
def test_constructor_checks_its_arguments(entities, triples, message):
    with pytest.raises(InputError, match=message):
        KnowledgeGraph(entities, ["p"], triples)


def test_rows_too_wide_for_one_integer_still_sort():
    big, sizes = 2**40 - 1, (2**40, 2**40, 2**40)
    rows = np.array([[big, 1, 0], [0, big, big], [big, 1, 0]])
    table = sorted_unique(rows, sizes)
    assert table.tolist() == [[0, big, big], [big, 1, 0]]


@pytest.mark.parametrize("name", [RDF + "type", "rdf:type", "a", "type"])
def test_type_relation_is_found_as_tables_spell_it(name):
    kg = KnowledgeGraph.from_triples([("ann", name, "Person"), ("ann", "Knows", "bo")])
    assert kg.relations[kg.type_relation] == name
    assert KnowledgeGraph.from_triples([("ann", "knows", "bo")]).type_relation is None


def test_only_typed_numbers_have_a_value():
    texts = [("01", "integer"), ("-1.5e1", "double"), ("1_0", "int"), ("7", "string")]
    kg = KnowledgeGraph([], [], [], literals=[Literal(text, XSD + kind) for text, kind in texts])
    np.testing.assert_array_equal(kg.literals.numbers, [1, -15, np.nan, np.nan])


def test_graph_survives_pickling():
    kg = KnowledgeGraph.from_triples([("a", "p", "b"), ("a", "label", Literal("Ann"))])
    copy = pickle.loads(pickle.dumps(kg))
    assert statements(copy) == statements(kg)
    assert copy.entities.index("Ann") == 0


def test_loading_turtle_imports_nothing_heavy(tmp_path):
    path = write(tmp_path, "<a> <b> <c> .")
    code = (
        f"import sys, graphattn; graphattn.KnowledgeGraph.load({str(path)!r});"
        "print(*{'torch', 'torch_geometric', 'rdflib', 'networkx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_numpy_values_keep_their_type_as_literals():
    assert Literal.of(np.int64(3)) == Literal("3", XSD + "integer")
    assert Literal.of(np.bool_(True)) == Literal("true", XSD + "boolean")


def test_arrays_share_the_memory_of_the_tensors():
    kg = KnowledgeGraph.from_triples([("a", "p", "b"), ("a", "q", 1)])
    assert np.shares_memory(kg.triple_array, kg.triples.numpy())
    assert np.shares_memory(kg.attribute_array, kg.attributes.numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda kg: kg.entities["a"], r"use \.index"),
        (lambda kg: kg.entities[kg.triples[0]], "Expected one id"),
        (lambda kg: kg.to_data(fill=None), "fill is None"),
        (lambda kg: kg.numbers("q", dtype="float32"), "dtype is 'float32'"),
        (lambda kg: kg.from_triples("people.tsv"), "load reads a file"),
        (lambda kg: kg.from_triples([{"a", "p", "b"}]), "in a tuple or a list"),
        (lambda kg: kg.load("<a:a> <a:p> <a:b> .\n"), "got its content"),
        (lambda kg: kg.load("a.ttl", max_expansion="9"), "max_expansion is '9'"),
        (lambda kg: kg.load("a.ttl", contexts=["a.jsonld"]), "map each URL"),
        (lambda kg: KnowledgeGraph([1], [], []), "entities must hold text"),
        (lambda kg: KnowledgeGraph([], [], [], literals=["x"]), "must hold Literals"),
        (lambda kg: Literal.of(None), "got None"),
    ],
)
def test_wrong_kind_of_argument_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call(KnowledgeGraph.from_triples([("a", "p", "b"), ("a", "q", 1)]))
