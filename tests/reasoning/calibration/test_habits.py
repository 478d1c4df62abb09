"""Probabilities follow how much a graph lacks, and what it never does."""

import numpy as np
import pytest

from graphattn import KnowledgeGraph
from graphattn.reasoning import LinkPredictor
from graphattn.reasoning.calibration import fitting
from tests.reasoning.families import family_rows, named, write

ROWS = [row for row in family_rows(families=14) if row[1] != "likes"]


def less(share):
    rng = np.random.default_rng(0)
    return KnowledgeGraph.from_triples(row for row in ROWS if rng.random() >= share)


@pytest.fixture(scope="module")
def model():
    return LinkPredictor.pretrained(less(0.1))


def review_file(path, verdicts):
    rows = [(*triple[:3], str(verdict)) for triple, verdict in verdicts]
    return write(path / "review.tsv", [("head", "relation", "tail", "probability"), *rows])


def test_complete_graph_has_no_likely_suggestion():
    assert LinkPredictor.pretrained(less(0)).complete(1)[0].probability < 0.1


def test_incomplete_graph_has_as_many_as_it_lacks(model):
    found = model.complete(100)
    true = sum(each[:3] in ROWS for each in found)
    assert sum(each.probability for each in found) == pytest.approx(true, rel=0.25)


def test_alternatives_for_one_value_share_one_probability():
    rows = [(f"room{i}", "fedBy", f"unit{i % 3}") for i in range(1, 90)]
    rows += [(f"room{i}", "on", f"floor{i % 2}") for i in range(90)]
    model = LinkPredictor.pretrained(KnowledgeGraph.from_triples(rows))
    first, second = ([(room, "fedBy", f"unit{i}") for i in (0, 2)] for room in ("room0", "room1"))
    assert sum(model.score([*first, ("room0", "fedBy", "unit1")])) <= 1 + 1e-9
    assert min(model.score(first)) > 10 * max(model.score(second))


def test_fact_and_its_mirror_have_one_row_and_one_probability():
    pairs = [(f"e{i}", f"e{(i + step) % 40}") for i in range(40) for step in (1, 2)][1:]
    rows = [row for a, b in pairs for row in ((a, "near", b), (b, "near", a))]
    model = LinkPredictor.pretrained(KnowledgeGraph.from_triples(rows))
    found = model.complete(30)
    assert len({frozenset((each.head, each.tail)) for each in found}) == 30
    mirrors = [(each.tail, "near", each.head) for each in found]
    assert model.score(mirrors) == pytest.approx([each.probability for each in found], rel=1e-3)


def test_unrelated_triple_hardly_moves_a_suggestion(model):
    found = model.complete(10)
    more = KnowledgeGraph.from_triples([*named(model.graph), ("ann", "parent", "bo")])
    expected = [each.probability for each in found]
    assert LinkPredictor.pretrained(more).score(found) == pytest.approx(expected, abs=0.05)


def test_calibration_is_fitted_once_for_a_graph(model, tmp_path, monkeypatch):
    found = model.complete(3)
    model.save(tmp_path / "model")
    monkeypatch.delattr(fitting, "calibrate")
    assert LinkPredictor.pretrained(less(0.1)).complete(3) == found
    monkeypatch.setenv("GRAPHATTN_CACHE", str(tmp_path / "empty"))
    assert LinkPredictor.load(tmp_path / "model").complete(3) == found
    grown = model.add([("p0_0", "parent", "new"), ("new", "owes", "p1"), ("new", "age", 3)])
    assert grown.predict(head="new", relation="child")[0].entity == "p0_0"
    assert grown.score([("new", "owes", "p1")]) == [1]
    assert "new" not in model.graph.entities


@pytest.mark.parametrize("harm", ["damaged", "a file"])
def test_cache_that_cannot_be_used_only_costs_time(tmp_path, monkeypatch, harm):
    monkeypatch.setenv("GRAPHATTN_CACHE", str(tmp_path / "cache"))
    if harm == "a file":
        (tmp_path / "cache").touch()
    kg = KnowledgeGraph.from_triples(ROWS[:20])
    found = LinkPredictor.pretrained(kg).complete(2)
    for path in (tmp_path / "cache").glob("*"):
        path.write_bytes(b"junk")
    assert LinkPredictor.pretrained(kg).complete(2) == found


def test_rejected_triples_never_return_and_lower_the_others(model, tmp_path):
    found = model.complete(24)
    after = model.add(review_file(tmp_path, [(each, 0) for each in found[::2]]))
    assert not {each[:3] for each in after.complete(200)} & {each[:3] for each in found[::2]}
    assert np.mean(after.score(found[1::2])) < 0.5 < np.mean(model.score(found[1::2]))


def test_accepted_triples_lift_the_others(model, tmp_path):
    found = model.complete(200)[-24:]
    after = model.add(review_file(tmp_path, zip(found[::2], [0] + [1] * 11, strict=True)))
    assert np.mean(after.score(found[1::2])) > 2 * np.mean(model.score(found[1::2]))


def test_unknown_name_spoils_only_its_own_row(model):
    with pytest.warns(UserWarning, match="Triple 1 is .*'nobody' is not an entity"):
        unknown, known = model.score([("nobody", "parent", "p0"), ROWS[0]])
    assert np.isnan(unknown)
    assert known == 1


def test_one_to_one_relation_shares_a_probability_in_both_directions():
    rows = [
        row
        for i in range(20)
        for row in ((f"c{i}", "capital", f"t{i}"), (f"t{i}", "near", f"c{i}"))
    ]
    rows += [("u", "near", f"n{i}") for i in range(4)]
    model = LinkPredictor.pretrained(KnowledgeGraph.from_triples(rows))
    assert 0 < sum(model.score([(f"n{i}", "capital", "u") for i in range(4)])) <= 1 + 1e-6


@pytest.mark.parametrize("truth", [0.001, 0.49, 0.5, 0.7])
def test_weak_statement_never_lowers_its_own_triple(model, truth):
    (best,) = model.complete(1)
    weak = model.add([(*best[:3], truth)])
    assert weak.score([best])[0] >= best.probability - 0.01
    assert weak.explain(*best[:3]).known == (truth >= 0.5)


def test_rejected_answer_gives_up_its_share_until_it_is_accepted(model):
    first, second = model.predict(head="p0_0", relation="grandparent", known=False, top=2)
    triple = ("p0_0", "grandparent", first.entity)
    after = model.add([(*triple, 0)])
    assert after.explain(*triple[:2], second.entity).score > second.score
    why = after.explain(*triple)
    assert (why.rejected, why.probability, why.score) == (True, 0, 0)
    assert after.add([(*triple, 1)]).score([triple]) == [1]
    with pytest.warns(UserWarning, match="'grandprent', which .* Did you mean 'grandparent'"):
        model.add([("p0", "grandprent", "p1", 0)])


def test_rejection_rules_out_what_would_entail_it():
    rows = [*ROWS[1:30], ("parent", "rdfs:subPropertyOf", "kin")]
    model = LinkPredictor.pretrained(KnowledgeGraph.from_triples(rows))
    after = model.add([(ROWS[0][0], "kin", ROWS[0][2], 0)])
    assert after.score(ROWS[:1]) == [0] != model.score(ROWS[:1])
