"""One node's scores, and its concepts."""

from dataclasses import replace

import pytest
import torch

from graphattn import ConceptAttention, ElevationBias, GraphBiasAttention, InputError, viz
from graphattn.kg import KnowledgeGraph
from graphattn.nn import ScoreBreakdown, score_breakdown
from tests.viz.drawn import ATTENTION, panels, star, ticks

SCORES = ScoreBreakdown(
    edges=torch.arange(3),
    edge_index=torch.tensor([[0, 1, 2], [2, 2, 0]]),
    content=torch.tensor([[1.0], [-0.5], [9.0]]),
    biases={"A": torch.tensor([[-3.0], [-1.0], [9.0]]), "B": torch.tensor([[0.5], [2.0], [9.0]])},
    weights=torch.tensor([[0.12], [0.88], [1.0]]),
)


def bars(container):
    return [(bar.get_x(), bar.get_width()) for bar in container]


def test_terms_stack_to_each_side_of_0_with_the_heaviest_edge_first():
    figure = viz.plot_breakdown(SCORES, node=2, names=["ann", "bo", "cy"])
    (ax,) = figure.axes
    assert {container.get_label(): bars(container) for container in ax.containers} == {
        "content": [(0, -0.5), (0, 1)],
        "A": [(-0.5, -1), (0, -3)],
        "B": [(0, 2), (1, 0.5)],
    }
    assert ax.collections[0].get_offsets().tolist() == [[0.5, 0], [-1.5, 1]]
    assert (ticks(ax.yaxis), ticks(ax.child_axes[0].yaxis)) == (["bo", "ann"], ["88.0%", "12.0%"])
    assert figure.get_suptitle() == "Edges into cy"


def test_breakdown_of_a_layer_marks_masked_edges_and_cuts_a_hub():
    edge_index, _ = star(30)
    conv = GraphBiasAttention(1, 2, heads=2, biases=[ElevationBias(scale=10.0)])
    inputs = dict(elevation=torch.arange(31.0), edge_keep=edge_index[0] <= 19)
    figure = viz.plot_breakdown(score_breakdown(conv, torch.ones(31, 1), edge_index, **inputs))
    ax = panels(figure)[1]
    widths = [width for _, width in bars(ax.containers[1])]
    assert widths == pytest.approx([-i / 10 for i in range(1, 20)] + [0])
    assert ticks(ax.child_axes[0].yaxis)[-1] == "masked"
    assert figure.get_suptitle() == "Edges into node 0: the heaviest 20 of 30"


@pytest.mark.parametrize(
    ("scores", "node", "message"),
    [
        (ATTENTION, 2, "score_breakdown"),
        (SCORES, None, "enter 2 nodes"),
        (SCORES, 1, "No edge enters node 1"),
        (replace(SCORES, content=SCORES.content * torch.nan), 2, r"content\[0, 0\] is nan"),
        (replace(SCORES, weights=SCORES.weights[:0]), 2, "nothing to draw"),
    ],
)
def test_breakdown_refuses(scores, node, message):
    with pytest.raises(InputError, match=message):
        viz.plot_breakdown(scores, node=node)


def attended_concepts(top_k=None):
    kg = KnowledgeGraph.from_triples([(f"C{i}", "subClassOf", "Top") for i in range(19)])
    layer = ConceptAttention(8, kg, heads=2, top_k=top_k)
    return layer(torch.randn(3, 8), return_attention_weights=True)[1]


@pytest.mark.parametrize(("top_k", "title"), [(None, ": the heaviest 12 of 20"), (4, "")])
def test_concept_bars_are_the_layers_top_concepts(top_k, title):
    attended = attended_concepts(top_k)
    (ax,) = viz.plot_concepts(attended, node=1).axes
    names, weights = zip(*attended.top(1, 12), strict=True)
    assert ticks(ax.yaxis) == list(names)
    assert [width for _, width in bars(ax.containers[0])] == pytest.approx(weights)
    assert (ax.lines[0].get_xdata() + ax.lines[1].get_xdata()) / 2 == pytest.approx(weights)
    assert ax.get_title() == f"Concepts of node 1{title}"


def test_concepts_refuse_another_node_or_other_weights():
    with pytest.raises(InputError, match="there are 3 nodes"):
        viz.plot_concepts(attended_concepts(), node=3)
    with pytest.raises(InputError, match="return_attention_weights=True"):
        viz.plot_concepts(ATTENTION, node=0)
