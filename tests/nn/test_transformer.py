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


@pytest.mark.parametrize("dropout", [0.0, 0.2])
def test_fused_blocks_give_the_references_values_and_gradients(dropout):
    x, edge_index, found = torch.randn(300, 5), random_edges(300, 300, 900), []
    options = dict(heads=4, num_relations=3, feed_forward_channels=24, dropout=dropout)
    for backend in ("cpu", "reference"):
        torch.manual_seed(1)
        model = GraphBiasTransformer(5, 16, 3, 2, backend=backend, **options)
        out = model(x, edge_index, edge_type=torch.arange(900) % 3)
        out.square().mean().backward()
        found.append([out, *(p.grad for p in model.parameters() if p.requires_grad)])
    torch.testing.assert_close(*found, rtol=1e-4, atol=2e-5)
    assert model.blocks[0].feed_forward[1].weight.shape == (24, 16)


@pytest.mark.parametrize("form", ["diagonal", "matrix"])
def test_two_relations_start_with_unlike_messages_after_a_reset_too(form):
    model = GraphBiasTransformer(5, 256, 1, heads=2, num_relations=2, relation_form=form)
    for _ in range(2):
        first, second = model.blocks[0].conv.relation_value.detach().flatten(1)
        assert abs(F.cosine_similarity(first, second, 0)) < 0.25
        model.blocks[0].conv.reset_parameters()  # As to_hetero does to each copy.
