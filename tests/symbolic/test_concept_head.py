import itertools
import math

import networkx as nx
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from graphattn import ConceptHead, InputError, KnowledgeGraph
from graphattn.symbolic import concept_head, taxonomy
from tests.symbolic.test_concept_attention import ANIMALS, Largest, hierarchy

NAN = math.nan
PREFIXES = """
    @prefix : <http://example.org/> .
    @prefix owl: <http://www.w3.org/2002/07/owl#> .
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
"""
PAIRS = st.sets(st.tuples(*[st.sampled_from("ABCDEF")] * 2), max_size=7)


def ontology(below, disjoint=()):
    rows = [(a, "rdfs:subClassOf", b) for a, b in sorted(below)]
    rows += [(a, "owl:disjointWith", b) for a, b in sorted(disjoint)]
    return KnowledgeGraph.from_triples(rows)


def from_turtle(text, folder):
    (folder / "classes.ttl").write_text(PREFIXES + text)
    return KnowledgeGraph.load(folder / "classes.ttl")


def passing_logits(kg):
    """A head whose ``x`` is the logits themselves."""
    head = ConceptHead(len(ConceptHead(1, kg).classes), kg)
    with torch.no_grad():
        head.weight.copy_(torch.eye(head.in_channels))
        head.gain.fill_(1)
        head.bias.zero_()
        head.lin_query.weight.zero_()
    return head


def columns(head, x):
    return {head.classes.short(c): column for c, column in enumerate(head(x).t())}


def by_formula(below, disjoint, names, logits):
    graph = nx.DiGraph(list(below))
    graph.add_nodes_from(names)
    graph = nx.condensation(graph)
    node = graph.graph["mapping"]
    odds = {
        n: sum(logits[:, names.index(c)] for c in graph.nodes[n]["members"]).exp() for n in graph
    }
    rivals = {(node[a], node[b]) for pair in disjoint for a, b in (pair, pair[::-1])}
    own = {n: odds[n] / (1 + odds[n] + sum(odds[b] for a, b in rivals if a == n)) for n in graph}
    above, q = {n: nx.descendants(graph, n) for n in graph}, {}
    first = {n: min(graph.nodes[n]["members"]) for n in graph}
    for n in sorted(graph, key=lambda n: len(above[n])):
        parents = sorted(graph[n], key=lambda a: (-len(above[a]), first[a]))
        q[n] = own[n] * (q[parents[0]] if parents else 1)
    bounds = (torch.stack([q[a] for a in above[node[c]] | {node[c]}]) for c in names)
    return torch.stack([each.amin(dim=0) for each in bounds], dim=1)


@settings(max_examples=25)
@given(PAIRS, PAIRS)
def test_any_ontology_gives_the_formula_and_is_obeyed(below, disjoint):
    below |= {("A", "Z")}
    head = passing_logits(ontology(below, disjoint)).double()
    x = torch.randn(40, head.in_channels, dtype=torch.double, requires_grad=True)
    out, expected = head(x), by_formula(below, disjoint, list(head.classes), x)
    assert_close(out, expected)
    upstream = torch.randn_like(out)
    assert_close(*(torch.autograd.grad(p, x, upstream) for p in (out, expected)))
    for scale in (1, 20, 1e4, 1e20):
        p = columns(head.float(), scale * x.float())
        assert all((p[low] <= p[high]).all() for low, high in below)
        assert all((p[a] + p[b] <= 1 + 2e-7).all() for a, b in disjoint)


def test_owl_expressions_count(tmp_path):
    text = """
        :Pizza a owl:Class ; rdfs:subClassOf :Food ; owl:disjointWith :Topping .
        :Cheesy owl:equivalentClass [ owl:intersectionOf (:Pizza [ a owl:Restriction ]) ] .
        :Meaty owl:equivalentClass [ owl:intersectionOf (:Pizza [ owl:complementOf :Green ]) ] .
        :Green rdfs:subClassOf :Pizza .
        :Topping owl:disjointUnionOf (:Ham :Olive) .
        :Ham a owl:Class . :Olive a owl:Class . :Dish owl:equivalentClass :Food .
    """
    head = passing_logits(from_turtle(text, tmp_path))
    p = columns(head, 10 * torch.randn(2000, head.in_channels))
    for low, high in [("Cheesy", "Pizza"), ("Meaty", "Food"), ("Ham", "Topping")]:
        assert (p[low] <= p[high]).all()
    for a, b in [("Meaty", "Green"), ("Ham", "Olive"), ("Cheesy", "Olive")]:
        assert (p[a] + p[b]).max().item() == pytest.approx(1, abs=1e-3)
    assert torch.equal(p["Dish"], p["Food"])
    assert (p["Cheesy"] + p["Green"]).max() > 1.99


def test_all_disjoint_classes_are_a_softmax_without_a_matrix_of_pairs(tmp_path):
    names = " ".join(f":c{n}" for n in range(501))
    kg = from_turtle(f"[] a owl:AllDisjointClasses ; owl:members ({names}) .", tmp_path)
    head, x = passing_logits(kg), 3 * torch.randn(2, 501)
    assert_close(head(x), F.pad(x, (0, 1)).softmax(dim=1)[:, :-1])
    assert sum(map(torch.numel, head.buffers())) < 501 * 50


def test_no_matrix_of_classes_by_classes_is_held():
    kg = hierarchy((f"c{n}", f"c{n // 4}") for n in range(1, 2000))
    with Largest() as largest:
        head = ConceptHead(4, kg)
        head.loss(torch.randn(3, 4), head.targets(["c7", "c1999", None])).backward()
    assert largest.elements < 2000 * 200


def test_targets_go_by_name():
    head = ConceptHead(4, hierarchy())
    assert head.classes == ["Animal", "Bird", "Cat", "Dog", "Mammal"]
    labels = ["Mammal", ["Bird", "Cat", "Animal"], [], None]
    fine = torch.tensor([[1, 0, 0, 0, 1], [1, 1, 1, 0, 1], [0] * 5, [NAN] * 5])
    assert_close(head.targets(labels), fine, equal_nan=True)
    fine[0, 2:4] = NAN
    assert_close(head.targets(labels, coarse=True), fine, equal_nan=True)


@pytest.mark.parametrize(
    "labels",
    [
        [1, 0, 1, 0, 1],
        [0, 0, 0, 0, 0],
        [1, 0, NAN, NAN, 1],
        [NAN, NAN, 1, NAN, NAN],
        [NAN, NAN, 0, NAN, NAN],
        [NAN, 1, 0, NAN, NAN],
        [NAN] * 5,
    ],
)
def test_loss_is_the_likelihood_of_the_worlds_that_fit_the_labels(labels, monkeypatch):
    monkeypatch.setattr(concept_head, "_EMPHASIS", 0)
    head, y = passing_logits(hierarchy()).double(), torch.tensor([labels])
    x = torch.randn(1, 5, dtype=torch.double, requires_grad=True)
    fitting, known = 0, ~y[0].isnan()
    for coins in itertools.product([0, 1], repeat=5):
        animal, bird, cat, dog, mammal = coins
        world = animal * torch.tensor([1, bird, mammal * cat, mammal * dog, mammal])
        if (world == y[0])[known].all():
            fitting += (x * (2 * torch.tensor(coins) - 1)).sigmoid().prod()
    loss, expected = head.loss(x, y), -fitting.log() / max(known.sum(), 1)
    assert_close(loss, expected)
    assert_close(*(torch.autograd.grad(each, x) for each in (loss, expected)))
    assert torch.autograd.gradgradcheck(lambda x: head.loss(x, y), x)


def test_a_one_holds_above_it_and_for_its_equivalents():
    head = passing_logits(hierarchy([*ANIMALS, ("Cat", "Feline"), ("Feline", "Cat")]))
    x, only_cat = torch.randn(1, 6), F.one_hot(torch.tensor([2]), 6)
    assert_close(head.loss(x, only_cat), head.loss(x, head.targets(["Feline"])))


@pytest.mark.parametrize("logit", [200.0, 1e30])
@pytest.mark.parametrize("label", [0, 1])
def test_sure_mistake_keeps_its_gradient(logit, label):
    head = passing_logits(ontology([("a", "b")]))
    x = torch.full((1, 2), logit * (1 - 2 * label), requires_grad=True)
    loss = head.loss(x, torch.tensor([[label, NAN]]))
    assert 50 < loss < math.inf
    assert (torch.autograd.grad(loss, x)[0] * (1 - 2 * label) > 0.4).all()
    assert head.logits(x).isfinite().all()


def fitted(head, x, y):
    optimizer = torch.optim.Adam(head.parameters(), 0.03)
    for _ in range(80):
        optimizer.zero_grad()
        head.loss(x, y).backward()
        optimizer.step()
    return columns(head, x)


def test_coarse_labels_leave_the_probabilities_right():
    """Half are mammals, and of the few that are labelled in full, three in four are cats."""
    head = ConceptHead(1, hierarchy())
    y = head.targets(["Cat"] * 3 + ["Dog"] + ["Mammal"] * 36 + ["Bird"] * 40, coarse=True)
    p = fitted(head, torch.zeros(80, 1), y)
    assert p["Cat"][0].item() == pytest.approx(3 / 8, abs=0.02)


def test_class_can_be_as_likely_as_parents_that_come_together():
    head = ConceptHead(1, hierarchy([("Cat", "Pet"), ("Cat", "Mammal")]))
    p = fitted(head, torch.zeros(4, 1), head.targets(["Cat", [], [], []]))
    assert p["Cat"][0].item() == pytest.approx(1 / 4, abs=0.02)
    assert head.targets(["Pet"], coarse=True).isnan().tolist() == [[True, True, False]]


def test_class_without_examples_follows_its_parent():
    head, x = ConceptHead(2, hierarchy()), torch.randn(60, 2)
    x[:, 0] = torch.arange(60) // 30 * 2 - 1
    y = head.targets(["Bird"] * 30 + ["Cat"] * 30)
    y[:, head.classes.index("Dog")] = NAN
    dog = fitted(head, x, y)["Dog"]
    assert dog[30:].min() > dog[:30].max()


def test_any_leading_shape_and_precision():
    head, x = (
        ConceptHead(4, ontology([*ANIMALS, ("Cat", "Bird")], [("Cat", "Dog")])),
        torch.randn(2, 3, 4),
    )
    assert_close(head(x)[1, 2], head(x[1, 2]))
    assert_close(head.logits(x).sigmoid(), head(x))
    assert_close(torch.vmap(head)(x), head(x))
    assert head(x[:0]).shape == (0, 3, 5)
    assert head.loss(x[0, :0], head.targets([])) == 0
    with torch.autocast("cpu"):
        assert_close(head(x), head(x).float())
    assert_close(head(x), head.bfloat16()(x.bfloat16()), atol=0.02, rtol=0)


@pytest.mark.traced
def test_exports_and_compiles_as_one_graph():
    kg = ontology(
        [*ANIMALS, ("Cat", "Feline"), ("Feline", "Cat"), ("Cat", "Pet")], [("Cat", "Dog")]
    )
    head, x = ConceptHead(4, kg).eval(), torch.randn(5, 4)
    with torch.no_grad():
        expected = head(x)
    program = torch.export.export(head, (x[:3],), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    assert_close(program.module()(x), expected)
    y = head.targets(["Cat", "Mammal", None, [], "Dog"], coarse=True)
    loss = torch.compile(head.loss, fullgraph=True, backend="aot_eager")
    assert_close(*(torch.autograd.grad(each(x, y), head.weight) for each in (loss, head.loss)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda head: head(torch.ones(3, 5)), r"\[3, 5\].*\[..., 4\]"),
        (lambda head: head.loss(torch.ones(3, 4), torch.ones(3)), r"must be a \[3, 5\]"),
        (lambda head: head.loss(torch.ones(1, 4), -torch.ones(1, 5)), "1, 0, or NaN"),
        (lambda head: head.loss(torch.ones(1, 4), torch.ones(1, 5) / 2), "1, 0, or NaN"),
        (lambda head: head.targets(["Cat", "dog"]), "Did you mean 'Dog'"),
        (lambda head: head.targets([3]), "A name is text"),
        (lambda head: head.targets("Cat"), "an item per row"),
        (lambda _: ConceptHead(4, KnowledgeGraph.from_triples([("a", "r", "b")])), "no classes"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call(ConceptHead(4, hierarchy()))


def test_hierarchy_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(taxonomy, "MAX_PAIRS", 100)
    with pytest.raises(InputError, match="more than 100 pairs"):
        ConceptHead(4, hierarchy((f"c{n}", f"c{n + 1}") for n in range(20)))


def test_a_gap_in_a_column_of_labels_is_no_label_and_a_number_is_an_error():
    head = ConceptHead(4, KnowledgeGraph.from_triples([("cat", "subClassOf", "animal")]))
    assert head.targets(["cat", float("nan")]).nan_to_num(9).tolist() == [[1, 1], [9, 9]]
    with pytest.raises(InputError, match=r"head.classes\[n\]"):
        head.targets(torch.tensor([0, 1]))


def test_a_hierarchy_under_another_name_gets_a_warning():
    kg = KnowledgeGraph.from_triples([("cat", "broader", "animal"), ("tom", "a", "cat")])
    with pytest.warns(UserWarning, match="rename it rdfs:subClassOf"):
        ConceptHead(4, kg)
