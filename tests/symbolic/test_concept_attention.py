import copy
import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from graphattn import ConceptAttention, InputError, KnowledgeGraph
from graphattn.symbolic import concept_attention

ANIMALS = [("Cat", "Mammal"), ("Dog", "Mammal"), ("Mammal", "Animal"), ("Bird", "Animal")]


def hierarchy(pairs=ANIMALS):
    return KnowledgeGraph.from_triples((low, "rdfs:subClassOf", high) for low, high in pairs)


def encoded(layer):
    return layer.hierarchy(layer.embedding.weight, layer._ancestors, edge_distance=layer._steps)


def by_formula(layer, x):
    """The result and the ``[N, concepts, H]`` weights, from the whole matrix."""
    concepts = encoded(layer)
    q, k, v = (
        t.unflatten(1, (layer.heads, -1))
        for t in (layer.lin_query(x), layer.lin_key(concepts), layer.lin_value(concepts))
    )
    scores = torch.einsum("nhc,khc->nkh", q, k) / q.size(2) ** 0.5
    if layer.top_k is not None:
        rank = scores.sum(dim=2).argsort(dim=1, descending=True).argsort(dim=1)
        scores = scores.masked_fill((rank >= layer.top_k).unsqueeze(2), -torch.inf)
    weights = scores.softmax(dim=1)
    return layer.lin_out(torch.einsum("nkh,khc->nhc", weights, v).flatten(1)), weights


@pytest.mark.parametrize("top_k", [None, 1, 3, 99])
@pytest.mark.parametrize("wants_weights", [False, True])
def test_values_and_gradients_equal_the_formula(top_k, wants_weights, monkeypatch):
    monkeypatch.setattr(concept_attention, "_BLOCK", 10)
    layer = ConceptAttention(7, hierarchy(), 2, top_k=top_k)
    x, upstream = torch.randn(9, 7, requires_grad=True), torch.randn(9, 7)
    expected, weights = by_formula(layer, x)
    out = layer(x, wants_weights)
    if wants_weights:
        out, attended = out
        places = attended.ids.unsqueeze(2).expand_as(attended.weights)
        spread = torch.zeros_like(weights).scatter(1, places, attended.weights)
        torch.testing.assert_close(spread, weights)
    torch.testing.assert_close(out, expected)
    leaves = [x, *layer.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(y, leaves, upstream) for y in (out, expected)))


class Largest(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for each in result if isinstance(result, tuple | list) else [result]:
            if isinstance(each, torch.Tensor):
                stored = each.untyped_storage().nbytes() // each.element_size()
                self.elements = max(self.elements, stored)
        return result


@pytest.mark.parametrize(
    ("top_k", "wants_weights", "holds_matrix"),
    [(None, False, False), (4, False, False), (4, True, False), (None, True, True)],
)
def test_matrix_is_held_only_for_the_weights_of_all(top_k, wants_weights, holds_matrix):
    kg = hierarchy((f"c{n}", "root") for n in range(499))
    layer = ConceptAttention(7, kg, 2, top_k=top_k)
    with Largest() as largest:
        result = layer(torch.randn(5000, 7), wants_weights)
        (result[0] if wants_weights else result).sum().backward()
    assert (largest.elements >= 5000 * 500) == holds_matrix


def test_concepts_are_the_named_classes_outside_owl(tmp_path):
    (tmp_path / "zoo.ttl").write_text("""
        @prefix : <http://example.org/> .
        @prefix owl: <http://www.w3.org/2002/07/owl#> .
        @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        :Cat rdfs:subClassOf :Animal, [ a owl:Restriction ] .
        :Unicorn a owl:Class .
        :tom a :Pet ; :likes :jerry .
    """)
    layer = ConceptAttention(7, KnowledgeGraph.load(tmp_path / "zoo.ttl"), 2)
    _, attended = layer(torch.randn(1, 7), True)
    names, weights = zip(*attended.top(0, 10), strict=True)
    assert sorted(names) == ["Animal", "Cat", "Pet", "Unicorn"]
    assert list(weights) == sorted(weights, reverse=True)
    assert weights[0] == attended.weights[0, attended.names.index(names[0])].mean().item()


@settings(max_examples=15)
@given(st.sets(st.tuples(*[st.sampled_from("ABCDE")] * 2), min_size=1, max_size=8))
def test_concept_depends_on_itself_and_its_ancestors_in_any_hierarchy(pairs):
    layer = ConceptAttention(7, hierarchy(pairs), 2)
    above = {layer.concepts[0]}
    for _ in pairs:
        above |= {high for low, high in pairs if low in above}
    (gradient,) = torch.autograd.grad(encoded(layer)[0].sum(), layer.embedding.weight)
    assert gradient.isfinite().all()
    assert {name for name, row in zip(layer.concepts, gradient, strict=True) if row.any()} == above


def test_long_cycle_costs_a_few_edges_a_concept():
    layer = ConceptAttention(7, hierarchy((f"c{n}", f"c{(n + 1) % 500}") for n in range(500)), 2)
    assert layer._ancestors.size(1) == 500 * 9


def test_equivalent_classes_see_each_other():
    kg = KnowledgeGraph.from_triples([("Car", "owl:equivalentClass", "Auto")])
    assert ConceptAttention(7, kg, 2)._ancestors.size(1) == 4


@pytest.mark.parametrize("top_k", [None, 2])
def test_saved_copied_and_moved_layers_agree(top_k):
    layer, x = ConceptAttention(7, hierarchy(), 2, top_k=top_k), torch.randn(4, 7)
    loaded = ConceptAttention(7, hierarchy(ANIMALS[::-1]), 2, top_k=top_k)
    loaded.load_state_dict(layer.state_dict())
    for other in (loaded, pickle.loads(pickle.dumps(layer))):
        assert torch.equal(other(x), layer(x))
    torch.testing.assert_close(copy.deepcopy(layer).double()(x.double()).float(), layer(x))
    with torch.autocast("cpu"):
        assert layer(x).isfinite().all()
    torch.testing.assert_close(layer(x[:1]), layer(x)[:1])
    assert layer(x[:0]).shape == layer(x[:0], True)[0].shape == (0, 7)
    assert all(t.is_meta for t in (*layer.to("meta").buffers(), *layer.parameters()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ConceptAttention(7, KnowledgeGraph.from_triples([("a", "r", "b")])), "no classes"),
        (lambda: ConceptAttention(7, "zoo.ttl"), "KnowledgeGraph.load"),
        (lambda: ConceptAttention(7, hierarchy(), top_k=0), "top_k is 0"),
        (lambda: ConceptAttention(7, hierarchy())(torch.ones(3, 6)), r"\[3, 6\].*\[N, 7\]"),
        (lambda: ConceptAttention(7, hierarchy())(torch.ones(3, 7).long()), "torch.int64"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
