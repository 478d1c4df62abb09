import numpy as np
import pytest
import torch

from graphattn import (
    GraphBiasAttention,
    GraphBiasTransformer,
    InputError,
    KnowledgeGraph,
    RuleBias,
    bias,
    viz,
)
from graphattn.bias import DistanceBias, ElevationBias, GateBias, OffsetBias, RelationBias
from tests.viz.drawn import panels, texts, ticks


def learned(module, weight=None, heads=2):
    module.setup(heads)
    if weight is not None:
        module.weight.data = torch.as_tensor(weight).float()
    return module


def axes_of(module, **options):
    (ax,) = panels(viz.plot_bias(module, **options))
    return ax


def test_distance_curve_ends_with_the_far_and_the_unreachable_entry():
    ax = axes_of(learned(DistanceBias(2), torch.arange(10).view(5, 2)))
    curves = [line.get_ydata().tolist() for line in ax.lines]
    assert curves == [[0, 2, 4], [1, 3, 5], [6, 8], [7, 9]]
    assert ticks(ax.xaxis) == ["0", "1", "2", "more", "no path"]
    assert ax.get_xticks().tolist() == [*ax.lines[0].get_xdata(), *ax.lines[2].get_xdata()]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["head 0", "head 1"]


def test_endless_linear_distance_is_alibis_line():
    first, second = axes_of(learned(DistanceBias(None, mode="linear"))).lines
    assert np.allclose(first.get_ydata(), -first.get_xdata() / 16)
    assert np.allclose(second.get_ydata(), -second.get_xdata() / 256)


def test_buckets_of_a_huge_range_are_sampled():
    module = learned(DistanceBias(10**9, mode="bucket", num_buckets=4), torch.arange(5)[:, None], 1)
    x, y = axes_of(module).lines[0].get_data()
    assert (len(x), x[-1], y[0], y[-1]) == (1025, 10**9, 0, 3)


def test_offset_curve_has_later_keys_on_the_right():
    module = learned(OffsetBias(2, num_buckets=4), [[0], [1], [2], [3]], heads=1)
    assert axes_of(module).lines[0].get_xydata().tolist() == [
        [-2, 1], [-1, 1], [0, 0], [1, 3], [2, 3]
    ]  # fmt: skip


def test_elevation_curve_is_the_formula():
    rise, score = axes_of(ElevationBias(alpha=2.0, scale=100.0, floor=-5.0)).lines[0].get_data()
    assert (rise[0], rise[-1]) == (-300, 300)
    assert np.allclose(score, np.clip(-2 * rise / 100, -5, 0), atol=1e-5)


@pytest.mark.parametrize(("mode", "formula"), [("linear", lambda t: 3 * t), ("log", np.log)])
def test_rule_curve_is_over_truth(mode, formula):
    kg = KnowledgeGraph.from_triples([("ann", "parent", "bo")])
    module = RuleBias("kin(X, Y) :- parent(X, Y).", kg, "kin", mode=mode)
    ax = axes_of(learned(module, [3] if mode == "linear" else None, heads=1))
    truth, score = ax.lines[0].get_data()
    assert np.allclose(score, formula(truth))
    assert ax.get_xlabel() == "truth of kin"


def test_relation_table_has_names_numbers_and_white_at_0():
    ax = axes_of(learned(RelationBias(2), [[1, -3], [0.5, 2]]), names=["parent", "friend"])
    assert ax.images[0].get_array().tolist() == [[1, -3], [0.5, 2]]
    assert ax.images[0].get_clim() == (-3, 3)
    assert ticks(ax.yaxis) == ["parent", "friend"]
    assert {text.get_position(): text.get_text() for text in ax.texts}[1, 0] == "-3.00"


def test_long_table_keeps_the_strongest_relations_and_says_so():
    ax = axes_of(learned(RelationBias(100), -torch.arange(100)[:, None], heads=1))
    assert ticks(ax.yaxis) == list(map(str, range(76, 100)))
    assert ax.images[0].get_array()[0, 0] == -76
    assert "24 of 100" in ax.get_ylabel()


def test_key_biases_show_their_vectors():
    relative, relation = bias.RelativeKeyBias(2, 3), bias.RelationKeyBias(4, 3)
    for module in (relative, relation):
        assert np.allclose(axes_of(module).images[0].get_array(), module.weight.detach())
    assert axes_of(relative).get_ylim() == (2.5, -2.5)


def test_every_shipped_bias_is_drawn_or_known_not_to_be():
    from graphattn.viz.biases import _DRAWERS

    left = {name for name in bias.__all__ if getattr(bias, name).forward not in _DRAWERS}
    assert left == {"EdgeBias", "GateBias", "PathBias", "RandomWalkBias"}


def test_model_gets_a_panel_for_each_bias_and_names_those_left_out():
    model = GraphBiasTransformer(4, 32, 2, heads=16, biases=[DistanceBias(2), GateBias(32)])
    figure = viz.plot_bias(model.double())
    assert [ax.get_title() for ax in figure.axes] == [
        f"DistanceBias at blocks.{block}.conv.biases.0" for block in (0, 1)
    ]
    assert "Not drawn: GateBias" in [text.get_text() for text in texts(figure)]


class Doubled(RelationBias):
    def forward(self, edge_type, edge_weight):
        return super().forward(edge_type) * edge_weight


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (GateBias(4), "GateBias has no curve.*plot_breakdown"),
        (Doubled(2), "Doubled has no curve"),
        (GraphBiasAttention(2, 2), "holds none"),
        (torch.ones(3), "is no bias"),
        (DistanceBias(2), "no parameters yet"),
        (learned(RelationBias(1), [[0, torch.nan]]), r"RelationBias.weight\[0, 1\] is nan"),
        (learned(RelationBias(3)), "names has 2 entries"),
        (learned(RelationBias(1)), "names has 2 entries, but the bias has 1 relations"),
        (torch.nn.ModuleList(ElevationBias() for _ in range(13)), "room for 12"),
    ],
)
def test_what_cannot_be_drawn_says_why(module, message):
    with pytest.raises(InputError, match=message):
        viz.plot_bias(module, names=["a", "b"])
