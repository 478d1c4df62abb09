import pytest
import torch
from torch_geometric.nn import TransformerConv

from graphattn import GraphBiasAttention, InputError
from graphattn.bias import RelationKeyBias, RelativeKeyBias
from tests.sequence.formulas import assert_same_with_gradients, scrambled, tokens


@pytest.mark.parametrize("num_edges", [3, 40], ids=["by edge", "by table"])
@pytest.mark.parametrize("name", ["edge_type", "edge_offset"])
def test_vector_acts_as_if_added_to_the_key(name, num_edges):
    x, edge_index = tokens(6, 5).requires_grad_(), torch.randint(2, 6, (2, num_edges))
    edge_index[1, :3] = 0
    ids = torch.arange(num_edges) % 5 - 1
    bias = RelationKeyBias(4, 4) if name == "edge_type" else RelativeKeyBias(2, 4)
    conv = scrambled(GraphBiasAttention(5, 4, heads=4, biases=[bias]))
    if name == "edge_type":
        vectors = bias.weight[ids] * (ids >= 0).unsqueeze(1)
    else:
        vectors = bias.weight[ids.clamp(-2, 2) + 2]

    class Shaw(TransformerConv):
        def message(self, query_i, key_j, value_j, edge_attr, index, ptr, size_i):
            key_j = key_j + vectors.unsqueeze(1)
            return super().message(query_i, key_j, value_j, edge_attr, index, ptr, size_i)

    plain = Shaw(5, 4, heads=4).double()
    plain.load_state_dict(conv.state_dict(), strict=False)
    out = conv(x, edge_index, **{name: ids})
    assert_same_with_gradients(out, plain(x, edge_index), [x, bias.weight])


@pytest.mark.parametrize(
    ("bias", "message"),
    [(RelationKeyBias(2, 4), "num_relations=3"), (RelationKeyBias(3, 8), "channels=4")],
)
def test_wrong_size_names_the_right_one(bias, message):
    conv = GraphBiasAttention(5, 4, biases=[bias])
    with pytest.raises(InputError, match=message):
        conv(torch.zeros(2, 5), torch.tensor([[0], [1]]), edge_type=torch.tensor([2]))
