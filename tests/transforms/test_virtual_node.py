import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from graphattn import AddGraphDistance, DistanceBias


def chain(size, **attributes):
    edge_index = torch.stack([torch.arange(size - 1), torch.arange(1, size)])
    return Data(torch.rand(size, 2), edge_index, edge_type=edge_index[0], **attributes)


def pairs(data):
    ends = map(tuple, data.edge_index.t().tolist())
    return dict(
        zip(
            ends,
            zip(data.edge_distance.tolist(), data.edge_path.tolist(), strict=True),
            strict=True,
        )
    )


@pytest.mark.parametrize("hops", [2, None])
def test_it_joins_all_and_shortens_no_distance(hops):
    data = chain(5)
    plain = pairs(AddGraphDistance(hops, paths=True)(data))
    wide = AddGraphDistance(hops, paths=True, virtual_node=True)(data)
    joined = {pair: (-2, [-1] * (hops or 20)) for n in range(6) for pair in [(n, 5), (5, n)]}
    assert pairs(wide) == plain | joined
    assert wide.num_edges == len(wide.edge_type) == len(plain) + 11
    assert wide.virtual_node_mask.tolist() == [False] * 5 + [True]
    assert data.num_nodes == 5


def test_it_has_no_place_and_no_label():
    own = dict(pos=torch.ones(3, 2), elevation=torch.arange(3), y=torch.arange(3))
    own |= dict(train_mask=torch.ones(3).bool(), node_name=list("abc"), charge=torch.ones(3))
    wide = AddGraphDistance(1, virtual_node=True, node_attrs=["charge"])(chain(3, **own))
    assert wide.pos[3].isnan().all()
    assert wide.elevation[3].isnan()
    assert wide.x[3].tolist() == [0, 0]
    assert (wide.y[3], wide.train_mask[3], wide.node_name[3], wide.charge[3]) == (-100, 0, None, 0)


def test_value_of_a_whole_graph_gets_no_row():
    assert AddGraphDistance(1, virtual_node=True)(chain(1, y=torch.ones(1))).y.tolist() == [1]
    with pytest.warns(UserWarning, match=r"node_attrs=\['dipole'\]"):
        wide = AddGraphDistance(1, virtual_node=True)(chain(3, dipole=torch.ones(3)))
    assert len(wide.dipole) == 3


def test_batch_gets_one_for_each_graph():
    transform = AddGraphDistance(None, paths=True, virtual_node=True)
    graphs = [
        chain(n, y=torch.ones(1), edge_label_index=torch.tensor([[0], [n - 1]])) for n in (3, 1, 2)
    ]
    together, apart = (
        transform(Batch.from_data_list(graphs)),
        Batch.from_data_list(list(map(transform, graphs))),
    )
    assert pairs(together) == pairs(apart)
    for key in ("x", "y", "batch", "ptr", "virtual_node_mask", "edge_label_index"):
        assert_close(together[key], apart[key])


@pytest.mark.parametrize("mode", ["learned", "bucket"])
def test_no_other_pair_shares_its_score(mode):
    bias = DistanceBias(2, mode=mode)
    bias.setup(1)
    assert (bias(torch.arange(-2, 9)) == 0).flatten().tolist() == [True] + [False] * 10
