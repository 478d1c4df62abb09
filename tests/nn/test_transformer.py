import pytest
import torch
import torch.nn.functional as F

from graphattn import GraphBiasTransformer, InputError, RelationBias
from tests.ops.cases import random_edges


def test_each_block_has_its_own_copy_of_the_biases():
    bias = RelationBias(3)
    model = GraphBiasTransformer(5, 8, 3, heads=2, biases=[bias])
    copies = [m for m in model.modules() if isinstance(m, RelationBias)]
    assert len({copy.weight.data_ptr() for copy in copies}) == 3
    assert bias not in copies


def test_training_run_equals_the_references_and_learns_what_only_the_bias_tells():
    """Each node must copy the neighbour that it has relation 1 with."""
    x, nodes = torch.randn(60, 1).double(), torch.arange(60)
    edge_index = torch.stack([torch.randint(60, (180,)), nodes.repeat(3)])
    edge_type, y = (torch.arange(180) < 60).long(), x[edge_index[0, :60]]
    curves = []
    for backend in ("cpu", "reference"):
        torch.manual_seed(1)
        model = GraphBiasTransformer(1, 8, 1, 1, heads=2, biases=[RelationBias(2)], backend=backend)
        optimizer = torch.optim.Adam(model.double().parameters(), lr=0.05)
        curves.append([])
        for _ in range(80):
            optimizer.zero_grad()
            loss = F.mse_loss(model(x, edge_index, edge_type=edge_type), y)
            loss.backward()
            optimizer.step()
            curves[-1].append(loss.item())
    assert curves[0] == pytest.approx(curves[1], rel=1e-4)
    assert curves[0][-1] < 0.1 * curves[0][0]


def test_renumbering_the_nodes_renumbers_the_output():
    model = GraphBiasTransformer(5, 8, 2, heads=2, edge_dim=3)
    x, edge_index, edge_attr = torch.randn(9, 5), random_edges(9, 9, 30), torch.randn(30, 3)
    order = torch.randperm(9)
    moved = model(x[order], order.argsort()[edge_index], edge_attr)
    torch.testing.assert_close(moved, model(x, edge_index, edge_attr)[order])


def test_width_that_the_heads_do_not_divide_is_an_error():
    with pytest.raises(InputError, match="heads=3 does not divide hidden_channels=8"):
        GraphBiasTransformer(5, 8, 2, heads=3)
