"""What an accelerated model is given per edge reaches the right edges, or is refused."""

import gc
import weakref
from copy import deepcopy
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GATConv, GCNConv
from torch_geometric.utils import add_remaining_self_loops, sort_edge_index, to_torch_csr_tensor

from graphattn import AddGraphDistance, EdgeBias, InputError, RelationBias, accelerate
from tests.laws.layers import PYG_LAYERS, SIZES, WIDTH, only, over, random_graph, seeded
from tests.pyg.support import assert_same, randn, shaken

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


class Net(torch.nn.Module):
    """Runs its layer twice, each time by way of ``how(step, x, edge_index)``."""

    def __init__(self, conv):
        super().__init__()
        self.conv, self.linear = conv, torch.nn.Linear(WIDTH, WIDTH)

    def step(self, x, edge_index):
        return self.conv(self.linear(x), edge_index).tanh()

    def forward(self, x, edge_index, how=lambda step, *args: step(*args)):
        return how(self.step, how(self.step, x, edge_index), edge_index)


def net(layer, biased=True):
    return shaken(accelerate(Net(layer.make()), biases=[RelationBias(3)] if biased else ()))


def on(change):
    return lambda step, x, edge_index: step(x, change(edge_index))


def simple(data):
    """Without parallel edges."""
    codes = (data.edge_index[0] * 7 + data.edge_index[1]).tolist()
    return only(data, [codes.index(code) for code in dict.fromkeys(codes)])


@over(PYG_LAYERS)
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("biased", [False, True])
@seeded(2)
def test_each_checkpointed_call_gets_its_own_inputs_again(layer, reentrant, biased, seed):
    data, model = random_graph(seed), net(layer, biased)
    x, extra, results = data.x.requires_grad_(), randn(24).requires_grad_(), []
    views = [{}, dict(edge_keep=torch.rand(24) < 0.5), dict(edge_bias=extra)]
    if biased:
        views = [view | dict(edge_type=torch.randint(3, (24,))) for view in views]

    def again(step, x, edge_index):
        return checkpoint(on(sort_edge_index), step, x, edge_index, use_reentrant=reentrant)

    data.edge_index = torch.cartesian_prod(*[torch.arange(7)] * 2)[torch.randperm(49)[:24]].t()
    leaves = [x, extra, *model.parameters()]
    for how in ((), (again,)):
        outs = [model(x, data.edge_index, *how, **view) for view in views]
        torch.stack(outs).square().sum().backward()
        results.append((outs, [leaf.grad for leaf in leaves]))
        for leaf in leaves:
            leaf.grad = None
    assert_close(*results)


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
@pytest.mark.parametrize("whole_model", [False, True])
@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_checkpoints_may_nest(outer, inner, whole_model):
    data, model = random_graph(0), net(PYG_LAYERS[0], biased=False)
    x, keep = data.x.requires_grad_(), torch.rand(24) < 0.5

    def once(step, x, edge_index):
        return checkpoint(step, x, edge_index, use_reentrant=inner)

    def twice(step, x, edge_index):
        return checkpoint(once, step, x, edge_index, use_reentrant=outer)

    def run(x, *how):
        return model(x, data.edge_index, *how, edge_keep=keep)

    out = checkpoint(run, x, once, use_reentrant=outer) if whole_model else run(x, twice)
    if outer and not whole_model:  # The inner checkpoint is made only in the backward pass.
        with pytest.raises(InputError, match="Pass use_reentrant=False"):
            out.sum().backward()
        return
    out.square().sum().backward()
    assert_close(x.grad, torch.autograd.grad(run(x).square().sum(), x)[0])


def test_checkpoint_whose_call_is_lost_is_refused():
    data, model, hidden = random_graph(0), net(PYG_LAYERS[0]), []

    def aside(step, x, edge_index):
        hidden.append(checkpoint(step, x, edge_index, use_reentrant=False))
        return x

    model(data.x, data.edge_index, aside, edge_type=data.edge_type)
    with pytest.raises(InputError, match="the call of its model cannot be found"):
        hidden[0].sum().backward()


@pytest.mark.parametrize("reentrant", [False, True])
def test_input_that_is_refilled_before_a_checkpoint_runs_again_is_refused(reentrant):
    data, model, keep = random_graph(0), net(PYG_LAYERS[0], biased=False), torch.rand(24) < 0.5
    how = partial(checkpoint, use_reentrant=reentrant)
    out = model(data.x.requires_grad_(), data.edge_index, how, edge_keep=keep)
    keep.logical_not_()
    with pytest.raises(InputError, match="edge_keep was changed in place"):
        out.sum().backward()


def test_inputs_of_a_checkpointed_call_go_with_its_result():
    data, model = random_graph(0), net(PYG_LAYERS[0], biased=False)
    extra = randn(24).requires_grad_().sin()
    held = weakref.ref(extra)
    out = model(
        data.x, data.edge_index, lambda *a: checkpoint(*a, use_reentrant=False), edge_bias=extra
    )
    del extra, out
    gc.collect()
    assert held() is None


@over(PYG_LAYERS)
@seeded(4)
def test_inputs_follow_their_edges(layer, seed):
    data, model = random_graph(seed), net(layer)

    def check(data, change, expected):
        out = model(data.x, data.edge_index, on(change), edge_type=data.edge_type)
        assert_same(out, model(data.x, expected.edge_index, edge_type=expected.edge_type), model)

    order, far = torch.randperm(24), data.edge_index[0] > 1
    check(data, lambda edges: edges[:, order], data)
    check(data, lambda edges: edges[:, far], only(data, far))
    data = simple(data)
    some = torch.randperm(data.num_edges)[:9]
    check(data, lambda edges: edges[:, some], only(data, some))
    check(data, lambda edges: to_torch_csr_tensor(edges.flip(0), size=7), data)
    looped = Data(x=data.x)
    looped.edge_index, looped.edge_type = add_remaining_self_loops(
        data.edge_index, data.edge_type, -1, 7
    )
    check(data, lambda edges: add_remaining_self_loops(edges, num_nodes=7)[0], looped)
    backward = data.clone()
    backward.edge_index = data.edge_index.flip(0)
    check(data, lambda edges: edges.flip(0), backward)


def test_compiled_model_follows_its_edges():
    data, model = random_graph(0), net(PYG_LAYERS[0])
    torch.compiler.reset()
    fast = torch.compile(model, fullgraph=True, backend="aot_eager")
    out = fast(data.x, data.edge_index, on(lambda e: e.flip(1)), edge_type=data.edge_type)
    assert_same(out, model(data.x, data.edge_index, edge_type=data.edge_type), model)


@over(PYG_LAYERS)
@pytest.mark.parametrize(
    ("edges", "how", "message"),
    [
        ([[0, 0, 1], [2, 2, 2]], on(lambda e: e[:, 1:]), "parallel edges"),
        ([[0, 1, 2], [1, 2, 3]], on(lambda e: e + 2), "has other edges"),
        ([[0, 1, 2], [1, 0, 2]], on(lambda e: e.flip(0)), "either their reversal"),
        ([[0, 1, 2], [1, 2, 3]], on(lambda e: e.copy_(e.flip(1))), "in place"),
        ([[0, 1, 2], [1, 2, 3]], lambda f, x, e: f(x[1:], e[:, 1:] - 1), "number of nodes"),
    ],
)
def test_edges_that_cannot_be_followed_are_refused(layer, edges, how, message):
    with pytest.raises(InputError, match=message):
        net(layer)(randn(7, WIDTH), torch.tensor(edges), how, edge_type=torch.arange(3))


class Pooling(Net):
    def forward(self, features, edge_index):
        return self.conv(features[3:], edge_index[:, (edge_index >= 3).all(0)] - 3)


@over(PYG_LAYERS)
def test_pooling_is_refused_where_the_renumbered_edges_exist_too(layer):
    model, complete = shaken(accelerate(Pooling(layer.make()))), torch.ones(7, 7).nonzero().t()
    with pytest.raises(InputError, match="number of nodes"):
        model(randn(7, WIDTH), complete, edge_bias=randn(49))


class Bond(EdgeBias):
    def forward(self, bond, charge_j):
        return bond * charge_j


def test_input_without_the_edge_prefix_is_refused_once_its_edges_move():
    data = random_graph(0, num_edges=7)  # As many as nodes, so that charge has a row per edge too.
    model = shaken(accelerate(Net(PYG_LAYERS[2].make()), biases=[Bond()]))
    run = partial(model, data.x, data.edge_index, bond=randn(7), charge=randn(7))
    assert_close(run(on(torch.clone)), run())
    assert_close(run(on(sort_edge_index), bond=randn(1)[0] * 0), run(bond=randn(7) * 0))
    with pytest.raises(InputError, match="Call it edge_bond"):
        run(on(lambda edges: edges.flip(1)))


class Loose(torch.nn.Module):
    def __init__(self, conv):
        super().__init__()
        self.conv = conv

    def forward(self, data, **kwargs):
        return self.conv(data.x, sort_edge_index(data.edge_index))


@over(PYG_LAYERS)
def test_model_that_takes_any_keyword_obeys_edge_keep_and_notices_a_misspelling(layer):
    data, eager = simple(random_graph(0)), shaken(Loose(layer.make()))
    model, keep = accelerate(deepcopy(eager)), data.edge_index[1] != 2
    keep |= data.edge_index[0] == 2
    assert_same(model(data, edge_keep=keep, edge_time=keep), eager(only(data, keep)), model, eager)
    with pytest.raises(InputError, match="Did you mean 'edge_keep'"):
        model(data, edge_kep=keep)


@pytest.mark.parametrize("cls", [Net, Loose])
def test_edge_keep_that_would_miss_a_layer_is_refused(cls):
    data, model = random_graph(0), cls(GATConv(*SIZES))
    args = (data,) if cls is Loose else (data.x, data.edge_index)
    model.other = GCNConv(WIDTH, WIDTH)
    with pytest.raises(InputError, match="cannot reach other, a GCNConv"):
        accelerate(model.double())(*args, edge_keep=data.edge_type > 0)


class Weighted(EdgeBias):
    def forward(self, edge_weight):
        return edge_weight.log()


@over(PYG_LAYERS)
@seeded(2)
def test_weights_of_one_change_nothing_on_loops_and_new_pairs(layer, seed):
    data, eager = random_graph(seed), shaken(layer.make())
    wide = AddGraphDistance(2)(Data(data.x, data.edge_index, edge_weight=torch.ones(24).double()))
    conv = accelerate(deepcopy(eager), biases=[Weighted()])
    out = conv(data.x, wide.edge_index, edge_weight=wide.edge_weight)
    assert_same(out, eager(data.x, wide.edge_index), conv, eager)


@pytest.mark.parametrize("num_edges", range(5))
def test_only_edge_attributes_are_widened_whatever_the_counts(num_edges):
    own = dict(
        energy=torch.ones(1), dipole=torch.ones(3), charge=torch.ones(4), hedge=torch.ones(2)
    )
    edges = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])[:, :num_edges]
    data = Data(edge_index=edges, num_nodes=4, e_id=edges[0] + 5, order=edges[0] + 1, **own)
    for graph in (data, Batch.from_data_list([data, data])):
        wide = AddGraphDistance(2, edge_attrs=["order"])(graph)
        assert all(wide[name] is graph[name] for name in own)
        new = slice(graph.num_edges, None)
        assert (wide.e_id[new].unique().tolist(), wide.order[new].unique().tolist()) == ([-1], [0])


def test_attribute_that_may_belong_to_the_edges_is_pointed_out():
    data = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3, order=torch.ones(2))
    with pytest.warns(UserWarning, match=r"Pass edge_attrs=\['order'\]"):
        assert AddGraphDistance(2)(data).order is data.order
