"""``_repr_html_``, read back by an XML parser: a name that became markup would change the tree."""

from xml.etree.ElementTree import fromstring

from graphattn import KnowledgeGraph, Rules
from tests.viz.pages import IMAGE, MATH, SCRIPT, WIDE, awkward


def shown(thing):
    tree = fromstring(thing._repr_html_())
    assert "mathjax_ignore" in tree.get("class")
    return tree


def rows(tree):
    return [[cell.text or "" for cell in row] for row in tree.iterfind(".//tbody/tr")]


def text(tree):
    return "".join(tree.itertext())


def test_graph_shows_its_commonest_relations_and_attributes():
    triples = [
        (SCRIPT, SCRIPT, MATH),
        (SCRIPT, "likes", "b"),
        ("b", "likes", "c"),
        ("b", "age", 7),
    ]
    tree = shown(KnowledgeGraph.from_triples(triples))
    assert [row[:2] for row in rows(tree)[:3]] == [
        ["entities", "4"],
        ["relations", "2"],
        ["triples", "3"],
    ]
    assert rows(tree)[7:] == [["2", "likes"], ["1", SCRIPT], ["1", "age"]]


def test_large_and_empty_graphs_and_rules_stay_short():
    kg = KnowledgeGraph.from_triples(("a", f"{i}" * 10_000, "b") for i in range(50))
    assert "and 40 more" in text(shown(kg))
    assert len(kg._repr_html_()) < 10_000
    rules = Rules.parse("".join(f"p{i}(X) :- q(X)." for i in range(100)))
    assert (len(rows(shown(rules))), "and 70 more" in text(shown(rules))) == (30, True)
    assert {row[1] for row in rows(shown(KnowledgeGraph([], [], [])))} == {"0"}
    assert rows(shown(Rules())) == []


def test_rules_show_weight_head_and_body():
    rules = Rules.parse("t(0.5) :: '<b>'(X) :- age(X, A), A < 10.  :- male(X), female(X).")
    assert rows(shown(rules)) == [
        ["0.5 (learned)", "'<b>'(X)", "age(X, A), A < 10"],
        ["1", "(never)", "male(X), female(X)"],
    ]


def test_proof_is_indented_by_depth():
    kg = KnowledgeGraph.from_triples([("<i>", "parent", "bo"), ("bo", "parent", "cy")])
    rules = Rules.parse("up(X, Y) :- parent(X, Y).  up(X, Z) :- parent(X, Y), up(Y, Z).")
    lines = list(shown(rules.infer(kg).proof("<i>", "up", "cy")))
    facts = ["up('<i>', cy)", "parent('<i>', bo)", "up(bo, cy)", "parent(bo, cy)"]
    assert [line[0].text for line in lines] == facts
    assert [line[1].text for line in lines[2:]] == ["by up(X, Y) :- parent(X, Y).", "given"]
    styles = [line.get("style") for line in lines]
    assert styles[0] != styles[1] == styles[2] != styles[3]


def test_explanation_shows_paths_rules_proofs_and_its_test():
    tree = shown(awkward())
    assert rows(tree)[0] == ["70%", f"{SCRIPT} -{IMAGE}-> {WIDE} <-likes- {MATH}"]
    assert "% support 1,200, confidence 0.60" in text(tree)
    assert f"kin({MATH})" in text(tree)
    assert text(tree).endswith("is 0.25; without as many others nearby, 0.5.")


def test_path_to_a_head_starts_at_the_tail():
    why = awkward(side="head")
    why.paths[0].triples.reverse()
    assert rows(shown(why))[0][1] == f"{MATH} -likes-> {WIDE} <-{IMAGE}- {SCRIPT}"
