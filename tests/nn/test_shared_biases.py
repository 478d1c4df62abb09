import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import to_hetero

from graphattn import ElevationBias, GraphBiasTransformer, InputError, RelationBias
from graphattn.bias import GateBias
from tests.pyg.support import HEADS, WIDTH, graph, hetero_graph, shaken


def model(share_biases):
    biases = [RelationBias(3), ElevationBias(), GateBias(WIDTH)]
    options = dict(heads=HEADS, biases=biases, share_biases=share_biases)
    return shaken(GraphBiasTransformer(WIDTH, WIDTH, 3, **options))


@pytest.mark.parametrize("trimmed", [False, True])
def test_shared_biases_equal_copies_with_summed_gradients(trimmed):
    shared, apart, data = model(True), model(False), graph()
    apart.load_state_dict(shared.state_dict())
    inputs = dict(
        edge_type=data.edge_type, elevation=data.elevation, edge_keep=torch.rand(24) < 0.8
    )
    if trimmed:
        inputs |= dict(num_sampled_nodes_per_hop=[6, 0, 0, 1], num_sampled_edges_per_hop=[9, 8, 7])
    outs = [each(data.x, data.edge_index, **inputs) for each in (shared, apart)]
    assert_close(*outs)
    torch.stack(outs).pow(3).sum().backward()
    for name, parameter in shared.blocks[0].conv.biases.named_parameters():
        copies = [block.conv.biases.get_parameter(name).grad for block in apart.blocks]
        assert_close(parameter.grad, sum(copies))


def test_each_sample_keeps_its_own_inputs():
    shared, data = model(True), graph()
    x, z = torch.stack([data.x, -data.x]), torch.stack([data.elevation, -data.elevation])
    out = shared(x, data.edge_index, edge_type=data.edge_type, per_sample={"elevation": z})
    for b in range(2):
        assert_close(
            out[b], shared(x[b], data.edge_index, edge_type=data.edge_type, elevation=z[b])
        )


def test_only_a_bias_that_reads_features_runs_again():
    shared, data, calls = model(True), graph(), []
    for place, bias in enumerate(shared.blocks[0].conv.biases):
        bias.register_forward_hook(lambda *_, place=place: calls.append(place))
    for _ in range(2):
        shared(data.x, data.edge_index, edge_type=data.edge_type, elevation=data.elevation)
    assert calls == [0, 1, 2, 2, 2] * 2


def test_compiled_model_shares_them_too():
    shared, data = model(True), graph()
    inputs = dict(edge_type=data.edge_type, elevation=data.elevation)
    torch.compiler.reset()
    fast = torch.compile(shared, fullgraph=True, backend="eager")
    assert_close(fast(data.x, data.edge_index, **inputs), shared(data.x, data.edge_index, **inputs))


def test_to_hetero_is_refused():
    with pytest.raises(InputError, match="share_biases=False"):
        to_hetero(model(True), hetero_graph().metadata())
