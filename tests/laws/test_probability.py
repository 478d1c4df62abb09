"""Every part gives a statement's probability one meaning.

A part is a function from a graph to its answers, as numbers by name. An answer that is missing is
0. To hold a new part to the law, add it to ``PARTS``.
"""

import math
import random

import pytest
import torch

from graphattn import (
    AddGraphDistance,
    GraphBiasAttention,
    KnowledgeGraph,
    RuleFunction,
    RuleLayer,
    Rules,
)
from graphattn.classification.api import Task
from graphattn.datasets.graphs import Splits
from graphattn.kg.schema import Schema
from graphattn.kg.summary import summary
from graphattn.reasoning import LinkPredictor, mine
from graphattn.symbolic import ConceptAttention

PEOPLE = [f"p{i}" for i in range(12)]
CLASSES = ["Player", "Coach", "Member", "Club"]
ASKED = [("playsFor", "team0"), ("playsFor", "team1"), ("a", "Player"), ("a", "Club")]


def stated(rng):
    """Rows of head, relation, tail and datatype, which use every name that ``extra`` does."""
    rows = [(name, "a", CLASSES[i % 2], "") for i, name in enumerate(PEOPLE)]
    rows += [(name, "playsFor", f"team{i % 2}", "") for i, name in enumerate(PEOPLE)]
    rows += [(name, "age", str(rng.randrange(20, 40)), "xsd:integer") for name in PEOPLE[2:]]
    rows += [(name, "knows", rng.choice(PEOPLE), "") for name in PEOPLE * 2]
    rows += [(f"team{i}", "a", "Club", "") for i in range(2)]
    rows += [("Player", "rdfs:subClassOf", "Member", ""), ("p0", "rdfs:label", "Zoe", "text")]
    return rows


def extra(rng, kind):
    """A statement of this kind that is not among the stated ones."""
    i = rng.randrange(len(PEOPLE))
    return {
        "link": (PEOPLE[i], "playsFor", f"team{1 - i % 2}", ""),
        "type": (PEOPLE[i], "a", rng.choice(["Club", "team0"]), ""),
        "axiom": ("Coach", "rdfs:subClassOf", rng.choice(["Player", "Club"]), ""),
        "number": (PEOPLE[i], "age", "90", "xsd:integer"),
        "label": (PEOPLE[i], "rdfs:label", "Ann", "text"),
    }[kind]


def graph(folder, rows, more=None, probability=None):
    lines = ["head,relation,tail,datatype" + ",probability" * (probability is not None)]
    lines += [",".join(row) for row in rows]
    lines += [",".join([*more, str(probability)])] if more else []
    (folder / "graph.csv").write_text("\n".join(lines))
    return KnowledgeGraph.load(folder / "graph.csv")


def by_place(tensor):
    return dict(enumerate(tensor.detach().flatten().tolist()))


def numbers(kg):
    return by_place(torch.cat([kg.numbers("age")[0], kg.to_data(fill=0).age]))


def labels(kg):
    return {(name, kg.entities.label(i)): 1 for i, name in enumerate(kg.entities)}


def edges(kg):
    data = kg.to_data()
    rows = zip(*data.edge_index.tolist(), data.edge_type.tolist(), strict=True)
    truths = data.get("edge_truth", torch.ones(data.num_edges))
    return dict(zip(rows, truths.tolist(), strict=True))


def node_types(kg):
    return {(kind, name): 1 for kind, n in kg.to_hetero_data().node_items() for name in n.node_name}


def networkx(kg):
    out = kg.to_networkx()
    found = {tuple(edge): p for *edge, p in out.edges(keys=True, data="probability", default=1)}
    return found | {(name, repr(values)): 1 for name, values in out.nodes(data=True)}


def hierarchy(kg):
    schema = Schema(kg)
    return {(name, above): 1 for name in CLASSES for above in schema.above(kg.entities.index(name))}


def assertions(kg):
    return dict(
        zip(
            edges(kg), Schema(kg).is_assertion(kg.triple_array) * kg.triple_truth_array, strict=True
        )
    )


def instances(kg):
    return summary(kg).data["class_counts"]


def attention(kg):
    data = AddGraphDistance(1)(kg.to_data())  # Each node gets a loop, which is certain.
    bias = data.edge_truth.log() if "edge_truth" in data else None
    x = torch.randn(data.num_nodes, 4)
    return by_place(GraphBiasAttention(4, 4)(x, data.edge_index, edge_bias=bias))


def concepts(kg):
    return by_place(ConceptAttention(4, kg)(torch.randn(3, 4)))


def classifier(kg):
    """The log-odds of each label, which move further than its probability does."""
    task = Task(kg, {name: "ab"[i % 2] for i, name in enumerate(PEOPLE[:4])})
    found = task.solve(PEOPLE[4:], steps=1)
    return {(e, found.predictions[e]): math.log(p / (1 - p)) for e, p in found.confidences.items()}


RULES = Rules.parse(r"""
    0.9 :: shares(X, Y) :- playsFor(X, T), playsFor(Y, T), X \= Y.
    loyal(X) :- playsFor(X, T), \+ (playsFor(X, U), U \= T).
    0.8 :: senior(X) :- age(X, A), A > 60.
    0.1 :: senior(X) :- knows(X, Y), senior(Y).
    listed(X, C) :- a(X, C), playsFor(X, _).
""")


def statements(facts):
    names = facts.entities, facts.relations, facts.entities
    rows = (tuple(n[i] for n, i in zip(names, row, strict=True)) for row in facts.triple_array)
    return dict(zip(rows, facts.triple_truth_array.tolist(), strict=True))


def rules(kg):
    return statements(RULES[:4].infer(kg).only_derived())


def query(kg):
    return {(each["X"], each["C"]): each.truth for each in RULES.query(kg, "listed(X, C)")}


def ontology(kg):
    facts = Rules.from_ontology(kg).infer(kg)
    return {(name, kind): facts.truth(name, kind) for name in PEOPLE for kind in CLASSES}


def rule_layer(kg):
    layer = RuleLayer(Rules.from_ontology(kg) + RULES[:4], kg, (), ["loyal", "senior", *CLASSES])
    return by_place(layer())


def rule_function(kg):
    outputs = dict.fromkeys(["loyal", "senior", *CLASSES], PEOPLE)
    function = RuleFunction(Rules.from_ontology(kg) + RULES[:3], {}, outputs, kg=kg, strict=False)
    return by_place(torch.cat(list(function().values())))


def predictor(kg):
    asked = [(name, relation, tail) for name in PEOPLE for relation, tail in ASKED]
    return dict(enumerate(LinkPredictor.pretrained(kg).score(asked)))


def miner(kg):
    whole = Splits(kg, kg.triple_array, *[kg.triple_array[:0]] * 2)
    return {str(each.rule.body): each.support for each in mine(whole, min_confidence=0, top=3)}


# Each part, with the kinds of statement that change its answers when they are certain.
PARTS = {
    numbers: {"number"},
    labels: {"label"},
    edges: {"link", "type", "axiom"},
    node_types: {"type"},
    networkx: {"link", "type", "axiom", "number", "label"},
    hierarchy: {"axiom"},
    assertions: {"link", "type"},
    instances: {"type"},
    attention: {"link", "type", "axiom"},
    concepts: {"axiom"},
    classifier: {"link"},
    predictor: {"link", "axiom"},
    miner: {"link"},
    rules: {"link", "number"},
    query: {"type"},
    ontology: {"axiom"},
    rule_layer: {"link", "number", "axiom"},
    rule_function: {"link", "number", "axiom"},
}
CASES = [(part, kind) for part, kinds in PARTS.items() for kind in sorted(kinds)]


def distance(part, one, other):
    answers = []
    for kg in (one, other):
        torch.manual_seed(0)
        answers.append(part(kg))
    a, b = answers
    return max(abs(a.get(key, 0) - b.get(key, 0)) for key in a.keys() | b.keys())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("part", "kind"), CASES)
def test_faint_statement_changes_little_and_a_certain_one_is_stated(tmp_path, part, kind, seed):
    rng = random.Random(seed)
    rows, more = stated(rng), extra(rng, kind)
    without, plain = graph(tmp_path, rows), graph(tmp_path, [*rows, more])
    assert distance(part, without, plain) > 0.01  # Or the law would say nothing here.
    assert distance(part, without, graph(tmp_path, rows, more, 0.001)) <= 0.01
    assert distance(part, plain, graph(tmp_path, rows, more, 1)) == 0
