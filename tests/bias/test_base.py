import pytest
import torch

from graphattn import EdgeBias, GraphBiasAttention, InputError, RelationBias

EDGES = torch.tensor([[0, 1, 2, 3], [1, 2, 0, 0]])


class Spy(EdgeBias):
    def forward(self, pos_i, pos_j, x_i, edge_index_j, edge_attr, wind_i=None):
        self.seen = (pos_i, pos_j, x_i, edge_index_j, edge_attr, wind_i)
        return pos_i - pos_j


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_inputs_are_gathered_as_message_does(flow):
    spy, x, pos, edge_attr = Spy(), torch.randn(4, 3), torch.randn(4), torch.randn(4, 7)
    GraphBiasAttention(3, 2, biases=[spy], flow=flow)(x, EDGES, edge_attr, pos=pos)
    j, i = EDGES if flow == "source_to_target" else EDGES.flip(0)
    torch.testing.assert_close(spy.seen, (pos[i], pos[j], x[i], j, edge_attr, None))


class Scaled(EdgeBias):
    def setup(self, heads):
        self.linear = torch.nn.Linear(1, heads)

    def forward(self, edge_length):
        return self.linear(edge_length)


@pytest.mark.parametrize("make", [Scaled, lambda: RelationBias(3)])
def test_one_instance_in_two_layers_shares_its_parameters(make):
    bias = make()
    GraphBiasAttention(3, 2, heads=2, biases=[bias])
    weight = next(bias.parameters())
    before = weight.clone()
    second = GraphBiasAttention(3, 5, heads=2, biases=[bias])
    assert next(bias.parameters()) is weight
    assert torch.equal(weight, before)
    second.reset_parameters()
    assert not torch.equal(weight, before)
    with pytest.raises(InputError, match="set up for 2 heads, so a layer with 4"):
        GraphBiasAttention(3, 2, heads=4, biases=[bias])


def test_bias_appended_later_is_set_up():
    conv = GraphBiasAttention(3, 2, heads=2)
    conv.biases.append(RelationBias(3))
    assert conv.biases[0].weight.shape == (3, 2)


class Fixed(EdgeBias):
    def __init__(self, value):
        super().__init__()
        self.value = value

    def forward(self):
        return self.value


def test_vector_and_column_add_up_edge_by_edge():
    a, b, x = torch.randn(4), torch.randn(4, 1), torch.randn(4, 3)
    conv, plain = (
        GraphBiasAttention(3, 2, 4, biases=[Fixed(a), Fixed(b)]),
        GraphBiasAttention(3, 2, 4),
    )
    plain.load_state_dict(conv.state_dict())
    torch.testing.assert_close(conv(x, EDGES), plain(x, EDGES, edge_bias=a + b[:, 0]))


@pytest.mark.parametrize(
    "value", [torch.ones(4, 3), torch.ones(3), torch.ones(4).long(), None, torch.ones(4) / 0]
)
def test_wrong_result_names_the_bias(value):
    with pytest.raises(InputError, match="The result of Fixed"):
        GraphBiasAttention(3, 2, 2, biases=[Fixed(value)])(torch.randn(4, 3), EDGES)
