"""The layer and the model on what PyG's loaders, samplers and graph types hand them."""

import multiprocessing

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.data import Dataset
from torch_geometric.loader import DataLoader, NeighborLoader, RandomNodeLoader
from torch_geometric.nn import GAT, GATConv, GATv2Conv, TransformerConv
from torch_geometric.typing import WITH_PYG_LIB, WITH_TORCH_SPARSE, SparseTensor
from torch_geometric.utils import to_torch_coo_tensor, trim_to_layer

from graphattn import AddGraphDistance, InputError, accelerate
from tests.pyg.support import (
    CHANNELS,
    HEADS,
    WIDTH,
    assert_same,
    biases,
    both_models,
    dense,
    graph,
    inputs_of,
    layer,
    randn,
    sampled_batch,
    shaken,
    transformer,
)

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def run(model, data, **options):
    return model(data.x, data.edge_index, **inputs_of(data), **options)


def by_formula(model, data):
    return dense(model, data.x, data.edge_index, **inputs_of(data))


@both_models
def test_batch_gives_what_its_graphs_give_apart(make):
    model, graphs = make(), [graph(7, 24), graph(6, 6), graph(4, 9)]
    (batch,) = DataLoader(graphs, batch_size=3)
    assert_same(run(model, batch), torch.cat([by_formula(model, g) for g in graphs]), model)


class Graphs(Dataset):
    def __init__(self, graphs, transform):
        super().__init__(transform=transform)
        self.graphs = graphs

    def len(self):
        return len(self.graphs)

    def get(self, index):
        return self.graphs[index]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@both_models
def test_distances_added_in_forked_workers(make):
    model, graphs = make(), [graph(n, n + 2) for n in (5, 6, 7, 8)]
    for data in graphs:
        del data.edge_distance
    dataset = Graphs(graphs, AddGraphDistance(2))
    expected = torch.cat([by_formula(model, data) for data in dataset])
    run(model, dataset[0])  # The kernels and their threads exist before the fork.
    loader = DataLoader(dataset, batch_size=2, num_workers=2, multiprocessing_context="fork")
    assert_same(torch.cat([run(model, batch) for batch in loader]), expected, model)


@both_models
def test_random_node_loader_part_is_the_graph_without_the_other_nodes(make):
    model, data = make(), graph(20, 150)
    data.n_id = torch.arange(20)
    parts = list(RandomNodeLoader(data, num_parts=2, shuffle=True))
    assert len(parts) == 2
    for part in parts:
        inside = torch.isin(data.edge_index, part.n_id).all(0)
        expected = by_formula(model, data.edge_subgraph(inside))[part.n_id]
        assert_same(run(model, part), expected, model)


@both_models
def test_sampled_bipartite_block(make):
    model, (batch, _) = make(), sampled_batch()
    x, z = batch.x[:5], batch.elevation[:5]
    arguments = dict(x=(x, x[:2]), edge_index=batch.edge_index[:, :5], elevation=(z, z[:2]))
    arguments.update(edge_type=batch.edge_type[:5], edge_distance=batch.edge_distance[:5])
    assert_same(model(**arguments), dense(model, **arguments), model)


def test_transformer_on_sides_of_two_widths():
    data, model = graph(), transformer((3, WIDTH))
    x = randn(7, 3), data.x
    expected = dense(model, x, data.edge_index, **inputs_of(data))
    assert_same(model(x, data.edge_index, **inputs_of(data)), expected, model)
    with pytest.raises(InputError, match="set in_channels to a pair"):
        transformer()(x, data.edge_index, **inputs_of(data))


def test_trim_to_layer_keeps_the_seeds_outputs():
    convs, (batch, hops) = torch.nn.ModuleList([layer(), layer()]), sampled_batch()
    x, edge_index, full = batch.x, batch.edge_index, batch.x
    for depth, conv in enumerate(convs):
        x, edge_index, _ = trim_to_layer(depth, *hops.values(), x, edge_index)
        inputs = {
            name: t[: edge_index.size(1) if name.startswith("edge_") else len(x)]
            for name, t in inputs_of(batch).items()
        }
        x = conv(x, edge_index, **inputs)
        full = dense(conv, full, batch.edge_index, **inputs_of(batch))
    assert len(x) == 5
    assert_same(x[:2], full[:2], convs)


def test_transformer_trims_itself():
    model, (batch, hops) = transformer(), sampled_batch()
    out = run(model, batch, **hops)
    assert len(out) == 5
    assert_same(out[:2], by_formula(model, batch)[:2], model)
    with pytest.raises(InputError, match="Trimming needs both"):
        run(model, batch, num_sampled_nodes_per_hop=[2, 3, 4])


@pytest.mark.skipif(not (WITH_PYG_LIB or WITH_TORCH_SPARSE), reason="needs pyg-lib or torch-sparse")
@pytest.mark.parametrize(
    "make",
    [transformer, lambda: shaken(accelerate(GAT(WIDTH, WIDTH, 2, heads=HEADS), biases=biases()))],
    ids=["transformer", "accelerated"],
)
def test_neighbor_loader_with_all_neighbours_gives_the_full_graphs_outputs(make):
    model, data = make(), graph(60, 130)
    expected = run(model, data)
    batches = list(NeighborLoader(data, [-1, -1], batch_size=16))
    assert all(batch.num_edges < data.num_edges for batch in batches)
    assert_same(torch.cat([run(model, b)[: b.batch_size] for b in batches]), expected, model)


def without_parallel_edges(order):
    """A graph sorted by (target, source), or by (source, target), and its ``adj_t``."""
    data = graph()
    rows = [1, 0] if order == "target" else [0, 1]
    data.edge_index = data.edge_index[rows].unique(dim=1)[rows]
    data.edge_type, data.edge_distance = torch.randint(3, (2, data.edge_index.size(1)))
    return data, to_torch_coo_tensor(data.edge_index.flip(0), size=7)


@both_models
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_sparse_adj_t(make, layout):
    model = make()
    data, adj_t = without_parallel_edges("source" if layout == torch.sparse_csc else "target")
    out = model(data.x, adj_t.to_sparse(layout=layout), **inputs_of(data))
    assert_same(out, by_formula(model, data), model)


@pytest.mark.skipif(not WITH_TORCH_SPARSE, reason="needs torch-sparse")
def test_sparse_tensor_of_torch_sparse():
    data, _ = without_parallel_edges("target")
    adj_t = SparseTensor(row=data.edge_index[1], col=data.edge_index[0], sparse_sizes=(7, 7))
    for model in (layer(), transformer()):
        assert_same(model(data.x, adj_t, **inputs_of(data)), by_formula(model, data), model)
    for cls in (GATConv, GATv2Conv, TransformerConv):
        conv = shaken(cls(WIDTH, CHANNELS, HEADS))
        expected, its_weights = conv(data.x, adj_t, return_attention_weights=True)
        out, weights = accelerate(conv)(data.x, adj_t, return_attention_weights=True)
        assert_same(out, expected, conv)
        assert_close(weights.coo(), its_weights.coo())


@both_models
@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("wrap", [torch.clone, EdgeIndex])
def test_edge_index_type_and_flow(make, flow, wrap):
    model, data = make(flow=flow), graph()
    edge_index = wrap(data.edge_index if flow == "source_to_target" else data.edge_index.flip(0))
    assert_same(model(data.x, edge_index, **inputs_of(data)), by_formula(model, data), model)
