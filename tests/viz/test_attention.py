"""The graph, the map and the matrix."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.nn import GATConv
from torch_geometric.utils import to_dense_adj, to_torch_csr_tensor

from graphattn import GraphBiasAttention, InputError, KnowledgeGraph, viz
from graphattn.sequence import MultiHeadAttention, masks
from tests.viz.drawn import ATTENTION, EDGE_INDEX, WEIGHTS, panels, part, star, texts, ticks

POS = torch.tensor([[1.0, 1.0], [5.0, 2.0], [3.0, 4.0]])
PLOTS = {
    "graph": viz.plot_graph,
    "map": lambda attention, **options: viz.plot_map(attention, POS, **options),
    "matrix": viz.plot_matrix,
}


def arrows(ax):
    """Each arrow's weight, by the nodes nearest to its tail and its tip."""
    centres, edges = part(ax, "nodes").get_offsets(), part(ax, "edges")
    nearest = [
        tuple(int(np.linalg.norm(centres - path.vertices[i], axis=1).argmin()) for i in (3, 0))
        for path in edges.get_paths()
    ]
    return dict(zip(nearest, edges.get_array().tolist(), strict=True))


def cells(ax):
    return ax.images[0].get_array()


def test_graph_has_an_arrow_per_edge_and_colours_a_node_by_its_loop():
    first, second = panels(viz.plot_graph(ATTENTION))
    assert (first.get_title(), second.get_title()) == ("head 0", "head 1")
    assert arrows(first) == {(0, 2): 0.5, (1, 2): 0.375, (2, 0): 1.0}
    assert arrows(second) == {(0, 2): 0.125, (1, 2): 0.25, (2, 0): 1.0}
    assert part(second, "nodes").get_array().tolist() == [None, None, 0.625]


def test_graph_of_one_node_and_the_mean_head():
    (ax,) = panels(viz.plot_graph(ATTENTION, node=2, head="mean"))
    assert arrows(ax) == {(0, 2): 0.3125, (1, 2): 0.3125}


def test_graph_of_loops_alone_and_of_separate_parts():
    for edges in ([[0], [0]], [[0, 1], [0, 1]], [[0, 2, 4], [1, 3, 4]]):
        edge_index = torch.tensor(edges)
        figure = viz.plot_graph((edge_index, torch.ones(edge_index.size(1))))
        centres = part(figure.axes[0], "nodes").get_offsets()
        assert len(texts(figure)) > len(centres) == edge_index.max() + 1
        assert all(np.hypot(*(a - b)) > 0.3 for a, b in itertools.combinations(centres, 2))


def test_graph_labels_stand_by_their_nodes_and_do_not_overlap():
    names = [f"a rather long name {i}" for i in range(13)]
    figure = viz.plot_graph(star(12), names=names)
    figure.draw_without_rendering()
    ax = figure.axes[0]
    boxes = [text.get_window_extent() for text in ax.texts]
    assert [text.get_text() for text in ax.texts] == names
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    centres = ax.transData.transform(part(ax, "nodes").get_offsets())
    assert all(box.padded(25).contains(*xy) for box, xy in zip(boxes, centres, strict=True))


def test_hub_is_cut_to_its_heaviest_edges_and_the_title_says_so():
    figure = viz.plot_graph(star(5000), node=0)
    assert figure.get_suptitle() == "The heaviest 20 of 5,000 edges"
    assert {text.get_text() for text in figure.axes[0].texts} == {*map(str, range(4981, 5001)), "0"}


@pytest.mark.parametrize("plot", [viz.plot_graph, viz.plot_matrix])
def test_huge_graph_asks_for_a_node(plot):
    with pytest.raises(InputError, match=r"5,00\d.*Pass node="):
        plot(star(5000))


def test_map_puts_lines_and_dots_at_the_nodes():
    (ax,) = panels(viz.plot_map(ATTENTION, POS, node=2, head=1, unit="km"))
    lines, dots = part(ax, "edges"), part(ax, "sources")
    assert np.array_equal(lines.get_segments(), POS[EDGE_INDEX[:, :3].t()])
    assert lines.get_array().tolist() == dots.get_array().tolist() == [0.125, 0.25, 0.625]
    assert (np.diff(lines.get_linewidths()) > 0).all()
    assert (np.diff(dots.get_sizes()) > 0).all()
    assert dots.get_offsets().tolist() == POS.tolist()
    assert part(ax, "targets").get_offsets().tolist() == [[3, 4]]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("east (km)", "north (km)")


def test_terrain_has_its_first_row_in_the_north():
    terrain = torch.zeros(50, 60)
    terrain[:20, :15] = 100  # A plateau north of 3 and west of 1.5.
    ax = viz.plot_map(ATTENTION, POS, head=0, terrain=terrain, extent=(0, 6, 0, 5)).axes[0]
    image = part(ax, "terrain")
    lightness = image.get_array()[..., :3].mean(2)
    assert image.origin == "upper"
    assert lightness[0, 0] > max(lightness[0, -1], lightness[-1, 0]) + 0.1
    contours = np.concatenate([path.vertices for path in ax.collections[0].get_paths()])
    assert (contours[:, 0].max(), contours[:, 1].min()) == pytest.approx((1.5, 3), abs=0.06)


def test_map_keeps_the_heaviest_edges_of_a_huge_graph():
    edge_index, weights = star(20_010)
    figure = viz.plot_map((edge_index, weights), torch.rand(20_011, 2))
    assert figure.get_suptitle() == "The heaviest 20,000 of 20,010 edges"
    assert part(figure.axes[0], "edges").get_array().min() == weights[10]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(pos=POS[:2]), "a row for each node up to 2"),
        (dict(pos=torch.rand(3, 3)), r"must be \[N, 2\]"),
        (dict(pos=POS / 0), r"pos\[0, 0\] is inf"),
        (dict(terrain=torch.rand(4, 4)), "go together"),
        (dict(terrain=torch.rand(4), extent=(0, 1, 0, 1)), r"\[rows, columns\]"),
        (dict(terrain=torch.rand(4, 4), extent=(6, 0, 0, 5)), "west, east, south, north"),
        (dict(terrain=torch.rand(4, 4), extent=(-85, -84, 36, 37)), "same units"),
    ],
)
def test_map_refuses_places_that_do_not_fit(options, message):
    with pytest.raises(InputError, match=message):
        viz.plot_map(ATTENTION, **{"pos": POS, **options})


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=20))
def test_matrix_is_the_dense_adjacency_with_parallel_edges_summed(pairs):
    edge_index, weights = torch.tensor(pairs).t(), torch.rand(len(pairs))
    (ax,) = panels(viz.plot_matrix((edge_index, weights)))
    rows, columns = (list(map(int, ticks(axis))) for axis in (ax.yaxis, ax.xaxis))
    dense = to_dense_adj(edge_index, edge_attr=weights)[0].t()[rows][:, columns]
    assert np.allclose(cells(ax).filled(0), dense)
    assert cells(ax).count() == len(set(pairs))


def test_matrix_of_a_sequence_has_queries_as_rows_and_masked_pairs_left_out():
    _, weights = MultiHeadAttention(8, 2)(
        torch.randn(1, 3, 8), mask=masks.causal(), return_weights=True
    )
    ax = panels(viz.plot_matrix(weights, names=["a", "b", "c"], node=[0, 2]))[1]
    assert np.allclose(cells(ax).filled(0), weights[0, 1, [0, 2]].detach())
    assert cells(ax).mask.tolist() == [[False, True, True], [False, False, False]]
    assert ticks(ax.xaxis) == ["a", "b", "c"]


def test_matrix_takes_a_name_list_for_each_side_and_shortens_iris():
    kg = KnowledgeGraph.from_triples([(f"http://e.org/{a}", "r", "http://e.org/z") for a in "xy"])
    ax = viz.plot_matrix(ATTENTION, names=(kg.entities, ["p", "q", "r"])).axes[0]
    assert (ticks(ax.xaxis), ticks(ax.yaxis)) == (["x", "y", "z"], ["p", "r"])


@pytest.mark.parametrize("weights", [WEIGHTS, torch.rand(2, 2, 3, 3), None])
def test_matrix_does_not_guess_at_other_shapes(weights):
    with pytest.raises(InputError, match=r"\[heads, queries, keys\]"):
        viz.plot_matrix(weights)


def test_what_layers_return_is_drawn_as_it_is():
    x, conv = torch.randn(3, 4), GraphBiasAttention(4, 4)
    adj_t = to_torch_csr_tensor(EDGE_INDEX.flip(0), size=(3, 3))
    plain, sparse = (conv(x, g, return_attention_weights=True)[1] for g in (EDGE_INDEX, adj_t))
    half = (EDGE_INDEX.int(), plain[1].bfloat16())
    wanted, *others = (cells(viz.plot_matrix(each).axes[0]) for each in (plain, sparse, half))
    assert all(np.allclose(wanted.filled(0), other.filled(0), atol=0.01) for other in others)
    looped = GATConv(4, 4)(x, EDGE_INDEX, return_attention_weights=True)[1]
    assert np.allclose(cells(viz.plot_matrix(looped).axes[0]).sum(1), [1, 1, 1])


@pytest.mark.parametrize("plot", PLOTS.values(), ids=PLOTS)
def test_colour_scale_runs_from_0_to_the_largest_weight_or_the_given_one(plot):
    assert plot(ATTENTION, node=2).axes[-1].get_ylim() == (0, 0.625)
    assert plot(ATTENTION, node=2, max_weight=0.9).axes[-1].get_ylim() == (0, 0.9)


@pytest.mark.parametrize("plot", PLOTS.values(), ids=PLOTS)
@pytest.mark.parametrize(
    ("attention", "options", "message"),
    [
        ((torch.ones(3, 4), ATTENTION), {}, "out, attention = "),
        ((EDGE_INDEX, WEIGHTS[:3]), {}, "there are 4 edges"),
        ((EDGE_INDEX, WEIGHTS * torch.nan), {}, r"weights\[0, 0\] is nan"),
        ((EDGE_INDEX, -WEIGHTS), {}, "never negative"),
        ((EDGE_INDEX, "heavy"), {}, "tensor of numbers"),
        ((EDGE_INDEX[:, :0], WEIGHTS[:0]), {}, "nothing to draw"),
        ((EDGE_INDEX - 1, WEIGHTS), {}, "numbered from 0"),
        ((EDGE_INDEX.float(), WEIGHTS), {}, "edge_index"),
        ((EDGE_INDEX, torch.rand(4, 17)), {}, "room for 16"),
        (ATTENTION, dict(head=2), "numbered 0 to 1"),
        (ATTENTION, dict(head="all"), "'mean'"),
        (ATTENTION, dict(node=1), "No edge enters node 1"),
        (ATTENTION, dict(node="ann"), r"names.index\(name\)"),
        (ATTENTION, dict(max_weight=0), "max_weight is 0"),
    ],
)
def test_bad_input_names_its_cause(plot, attention, options, message):
    with pytest.raises(InputError, match=message):
        plot(attention, **options)
