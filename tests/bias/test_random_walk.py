import pytest
import torch
from torch_geometric.data import Data

from graphattn import AddGraphDistance, GraphBiasAttention, InputError, RandomWalkBias
from graphattn.testing import check_bias
from tests.transforms.test_random_walks import ring


def test_it_keeps_the_contract_of_a_bias():
    data = AddGraphDistance(2, random_walks=6)(ring(5))
    check_bias(RandomWalkBias(4), edge_index=data.edge_index, edge_walks=data.edge_walks + 0.0)


def test_at_one_learning_rate_it_learns_to_attend_along_a_ring_and_not_along_a_tail():
    """Node 0 has three neighbours at one distance, and must average the two in its triangle."""
    one_way = torch.tensor([[0, 1, 2, 0, 3], [1, 2, 0, 3, 4]])
    data = Data(edge_index=torch.cat([one_way, one_way.flip(0)], 1), num_nodes=5)
    data = AddGraphDistance(1, random_walks=4)(data)
    conv = GraphBiasAttention(1, 1, biases=[RandomWalkBias(4)])
    optimizer = torch.optim.Adam(conv.parameters(), lr=3e-3)
    wanted = (data.edge_index[1] == 0) & torch.isin(data.edge_index[0], torch.tensor([1, 2]))
    for _ in range(150):
        options = dict(return_attention_weights=True, edge_walks=data.edge_walks)
        share = conv(torch.ones(5, 1), data.edge_index, **options)[1][1][wanted].sum()
        optimizer.zero_grad()
        (-share.log()).backward()
        optimizer.step()
    assert share > 0.95


@pytest.mark.parametrize(
    ("walks", "message"),
    [
        (torch.zeros(2), r"must be \[E, 3\]"),
        (torch.zeros(2, 2), r"random_walks=3"),
        (torch.full((2, 3), torch.nan), "probability"),
        (torch.full((2, 3), -0.5), "probability"),
    ],
)
def test_walks_that_are_no_probabilities_are_an_error(walks, message):
    bias = RandomWalkBias(3)
    bias.setup(2)
    with pytest.raises(InputError, match=message):
        bias(walks)
