import networkx as nx
import pandas as pd
import pytest
import torch

from graphattn import (
    ConceptAttention,
    GraphBiasAttention,
    InputError,
    KnowledgeGraph,
    Rules,
    to_frame,
)
from graphattn.classification import classify, read_labels
from graphattn.kg import Literal
from graphattn.nn import score_breakdown
from graphattn.reasoning import LinkPredictor
from graphattn.reasoning.rules.mined import MinedRule

ENDS = {"source": ["ann", "bo"], "target": ["bo", "cy"]}
FRAMES = {
    "networkx": nx.to_pandas_edgelist(nx.DiGraph([("ann", "bo", {"relation": "knows"})])),
    "edge list": pd.DataFrame(ENDS),
    "ids": pd.DataFrame({"src": [0, 1], "rel": [1, 1], "dst": [2, 0]}),
    "unnamed": pd.DataFrame([("ann", "knows", "bo"), ("bo", "knows", "cy")]),
    "weak": pd.DataFrame(ENDS | {"probability": pd.array([0.1, 0], "float32")}),
    "dates": pd.DataFrame(
        {"head": "a", "relation": "born", "tail": pd.to_datetime(["2020-01-02"])}
    ),
    "missing": pd.DataFrame(
        {"source": ["a", " b ", None], "target": pd.Categorical(["b", "c", "c"])}
    ),
    "mixed": pd.DataFrame({"head": "a", "relation": "p", "tail": [1, True, 1.0, None, [2]]}),
    "indexed": pd.DataFrame(ENDS).set_index("source"),
}


def truths(kg):
    return dict(kg._statements().with_truths())


@pytest.mark.filterwarnings("ignore:.*(skipped|look alike)")
@pytest.mark.parametrize("name", FRAMES)
def test_frame_reads_as_its_csv(tmp_path, name):
    frame = FRAMES[name]
    frame.to_csv(tmp_path / "a.csv", index=name == "indexed")
    expected = truths(KnowledgeGraph.load(tmp_path / "a.csv"))
    assert (
        truths(KnowledgeGraph.load(frame)) == truths(KnowledgeGraph.from_triples(frame)) == expected
    )


def test_frames_header_is_never_a_triple():
    assert len(KnowledgeGraph.load(pd.DataFrame([(0, 1, 2), (2, 1, 3)])).triples) == 2
    frame = pd.DataFrame([("a", "p", "b")], columns=["drug", "effect", "disease"])
    with pytest.raises(InputError, match=r"the data frame, line 1: .*columns="):
        KnowledgeGraph.from_triples(frame)
    assert KnowledgeGraph.from_triples(frame, columns=[3, 2, 1]).triples.tolist() == [[1, 0, 0]]


def test_id_that_an_empty_cell_made_a_float_gets_a_warning():
    frame = pd.DataFrame({"source": [1, 2], "target": [2.0, 3.0]})
    with pytest.warns(UserWarning, match="'2.0' and '2' look alike"):
        KnowledgeGraph.load(frame, pd.DataFrame({"source": [2], "target": [1]}))


def test_frame_of_nodes_has_typed_attributes():
    nodes = pd.DataFrame({"id": ["ann", "bo"], "age": [30, None], "name": ["Ann L.", "Bo L."]})
    kg = KnowledgeGraph.load(pd.DataFrame(ENDS), nodes)
    assert (kg.to_data(fill=0).age.tolist(), kg.entities.label(0)) == ([30, 0, 0], "Ann L.")


def test_graphs_frame_loads_as_the_graph():
    kg = KnowledgeGraph.from_triples(
        [("a", "p", "b"), ("# c", "age", 7), ("a", "q", Literal(" '=x"))]
    )
    kg = kg.with_triples([[1, 0, 2], [2, 0, 1]], [0.3, 0])
    assert sorted(to_frame(kg).probability) == [0, 0.3, 1, 1]
    assert truths(KnowledgeGraph.load(to_frame(kg))) == truths(kg)


def test_answers_and_violations_keep_their_truths():
    kg = KnowledgeGraph.load(pd.DataFrame(ENDS))
    facts = Rules.parse("0.3 :: likes(X, Y) :- link(X, Y). :- likes(X, cy).").infer(kg)
    answers, broken = to_frame(facts.query("likes(X, bo)")), to_frame(facts.violations)
    assert answers[["X", "probability"]].to_numpy().tolist() == [["ann", 0.3]]
    assert broken[["X", "probability"]].to_numpy().tolist() == [["bo", 0.3]]
    assert sorted(to_frame(facts).probability) == [0.3, 0.3, 1, 1]
    assert to_frame([]).empty


def test_predictor_takes_frames_and_its_results_become_frames():
    rows = [(f"p{i}", name, f"p{(i + 1) % 9}") for i in range(9) for name in ("knows", "likes")]
    model = LinkPredictor.pretrained(pd.DataFrame(rows[1:], columns=["src", "rel", "dst"]))
    asked = pd.DataFrame(
        {"tail": ["p1", "p3", "p1"], "head": "p0", "relation": "knows", "split": "test"}
    )
    scores = model.score(asked)
    assert scores == model.score([("p0", "knows", tail) for tail in asked["tail"]])
    assert to_frame(scores).probability.tolist() == scores

    found, answers = model.complete(3), model.predict(head="p0", relation="knows", top=2)
    assert list(to_frame(found).itertuples(index=False)) == found
    assert to_frame(answers).probability.tolist() == [each.probability for each in answers]
    assert to_frame(model.explain(*rows[0])).probability.tolist() == pytest.approx(scores[:1])


def test_classifier_takes_frames_and_its_result_becomes_one():
    kg = KnowledgeGraph.from_triples((f"p{i}", "playsFor", f"team{i % 2}") for i in range(14))
    labels = {f"p{i}": str(i % 2) for i in range(12)}
    frame = pd.DataFrame({"side": [i % 2 for i in range(12)], "who": list(labels)})
    assert read_labels(frame, kg) == read_labels(pd.Series(labels), kg) == labels
    result = classify(kg, frame, entities=["p12", "p13"])
    expected = [
        [name, result.predictions[name], result.confidences[name]] for name in ("p12", "p13")
    ]
    assert to_frame(result).to_numpy().tolist() == expected
    assert to_frame(result.reasons()).entity.tolist() == ["p12", "p13"]


def test_label_of_a_low_probability_is_none():
    kg = KnowledgeGraph.load(pd.DataFrame(ENDS))
    rows = [("ann", "x", 0), ("ann", "y", 1), ("bo", "x", 0.001), ("cy", "x", None)]
    frame = pd.DataFrame(rows, columns=["entity", "label", "probability"])
    assert read_labels(frame, kg) == {"ann": "y", "cy": "x"}


def test_rules_become_their_text_and_their_numbers():
    rules = Rules.parse("0.3 :: likes(X, Y) :- link(X, Y).")
    assert to_frame(rules).to_numpy().tolist() == [["0.3 :: likes(X, Y) :- link(X, Y).", 0.3]]
    assert to_frame(MinedRule(next(iter(rules)), 3, 10, False)).confidence.tolist() == [0.3]


def test_attention_becomes_a_frame():
    x, kg = torch.randn(3, 4), KnowledgeGraph.from_triples([("a", "a", "A"), ("b", "a", "B")])
    scores = score_breakdown(GraphBiasAttention(4, 2, heads=2), x, torch.tensor([[0, 1], [2, 2]]))
    _, attended = ConceptAttention(4, kg)(x, return_attention_weights=True)
    for result, by in ((scores, ["target", "head"]), (attended, "node")):
        assert to_frame(result).groupby(by).weight.sum().to_numpy() == pytest.approx(1)


def test_what_has_no_rows_is_refused():
    with pytest.raises(InputError, match="A str has no rows"):
        to_frame("people.ttl")
