"""Names stay text in every figure, and figures leave matplotlib as it was."""

import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphattn import InputError, KnowledgeGraph, RelationBias, viz
from graphattn.kg import Literal
from graphattn.kg.names import Names
from graphattn.kg.vocabulary import RDFS
from graphattn.nn import ScoreBreakdown
from graphattn.sequence import masks
from graphattn.symbolic.concept_attention import ConceptWeights
from graphattn.viz import labels
from tests.viz.drawn import ATTENTION, star, texts

NAMES = ["$x$", r"$\nope{$", "<script>", "東京", "a\nb\0\ud800", "see " + "long/" * 2000 + "End"]
EDGE_INDEX, WEIGHTS = star(5)
RELATIONS = RelationBias(6)
RELATIONS.setup(1)
SCORES = ScoreBreakdown(torch.arange(5), EDGE_INDEX, WEIGHTS[:, None], {}, WEIGHTS[:, None])
FIGURES = {
    "graph": lambda: viz.plot_graph(star(5), names=NAMES),
    "matrix": lambda: viz.plot_matrix(torch.rand(1, 6, 6), names=NAMES),
    "bias": lambda: viz.plot_bias(RELATIONS, names=NAMES),
    "breakdown": lambda: viz.plot_breakdown(SCORES, names=[NAMES[1], NAMES[0], *NAMES[2:]]),
    "concepts": lambda: viz.plot_concepts(
        ConceptWeights(torch.rand(1, 6, 2), torch.arange(6)[None], Names(NAMES)), node=0
    ),
    "masks": lambda: viz.plot_masks(dict.fromkeys(NAMES, masks.causal()), length=4),
}


@pytest.mark.filterwarnings("error::UserWarning", "ignore:Glyph .* missing")
@pytest.mark.parametrize("make", FIGURES.values(), ids=FIGURES)
def test_odd_names_are_drawn_as_text(make):
    drawn = texts(make())
    assert not any(text.get_parse_math() for text in drawn if "$" in text.get_text())
    joined = " ".join(text.get_text() for text in drawn)
    assert all(name in joined for name in [*NAMES[:4], r"a\nb\x00\ud800", "see long", "/End"])
    assert max(len(text.get_text()) for text in drawn) < 40


@given(st.text(), st.integers(5, 40))
def test_label_is_one_printable_line_within_its_width(name, width):
    label = labels.label(name, width)
    assert label.isprintable()
    assert labels.width_of(label) <= width
    assert label == name or not name.isprintable() or 2 * len(name) > width


def test_wide_characters_get_a_font_that_has_them(monkeypatch):
    monkeypatch.setattr(labels.fontManager, "get_font_names", lambda: ["Noto Sans CJK JP", "Other"])
    assert labels.plain(["東京"])["family"] == ["sans-serif", "Noto Sans CJK JP"]
    assert "family" not in labels.plain(["Tōkyō"])


@pytest.mark.parametrize(("names", "message"), [(["a"], "1 entries"), ("abc", "is a str")])
def test_names_must_cover_the_nodes(names, message):
    with pytest.raises(InputError, match=message):
        viz.plot_graph(ATTENTION, names=names)


def test_figure_shows_in_a_notebook_and_leaves_pyplot_and_settings_alone():
    code = """
import sys
from graphattn.viz import save_page
assert "matplotlib" not in sys.modules
import matplotlib
from graphattn import viz
before = dict(dict.items(matplotlib.rcParams))
assert viz.plot_masks(length=2)._repr_png_().startswith(b"\\x89PNG")
assert "matplotlib.pyplot" not in sys.modules
assert dict(dict.items(matplotlib.rcParams)) == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_graphs_labels_stand_in_for_names_where_they_are_unique():
    rows = [("Q1", "Berg", "de"), ("Q1", "Hill", "en"), ("Q2", "Twin", ""), ("Q3", "Twin", "")]
    kg = KnowledgeGraph.from_triples(
        (name, RDFS + "label", Literal(text, language=language)) for name, text, language in rows
    )
    assert labels.labels_of(range(3), kg.entities) == ["Hill", "Q2", "Q3"]
