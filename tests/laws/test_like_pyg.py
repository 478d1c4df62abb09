"""An accelerated layer is PyG's layer."""

from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close

from graphattn import accelerate
from tests.laws.layers import PYG_LAYERS, over, random_graph, seeded
from tests.pyg.support import assert_same, gradients, shaken


@over(PYG_LAYERS)
@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("edge_dim", [None, 3])
@seeded(2)
def test_returned_weights_carry_the_outputs_gradient(layer, backend, edge_dim, seed):
    data, eager = random_graph(seed), shaken(layer.make(edge_dim=edge_dim))
    inputs = dict(return_attention_weights=True, edge_attr=data.edge_attr if edge_dim else None)
    found = []
    for conv in (eager, accelerate(deepcopy(eager), backend=backend)):
        out, (_, weights) = layer.run(conv, data, **inputs)
        loss = out.square().sum() + weights.square().sum()
        (at_weights,) = torch.autograd.grad(loss, weights, retain_graph=True)
        weights.register_hook(lambda grad: grad.clamp(min=0))  # As in guided backpropagation.
        found.append((out, at_weights, gradients(loss, conv)))
    assert_close(*found)


@over(PYG_LAYERS)
def test_gradient_at_the_weights_has_pygs_own_gradient(layer):
    data, eager = random_graph(0), shaken(layer.make())
    conv = accelerate(deepcopy(eager))

    def saliency(conv):
        out, (_, weights) = layer.run(conv, data, return_attention_weights=True)
        return torch.autograd.grad(out.sin().sum(), weights, create_graph=True)[0]

    assert_same(saliency(conv), saliency(eager), conv, eager)


@over(PYG_LAYERS)
def test_asking_for_weights_drops_the_same_ones(layer):
    data, conv = random_graph(0), accelerate(shaken(layer.make(dropout=0.4, edge_dim=3)))
    outs = []
    for wanted in (None, True):
        torch.manual_seed(1)
        outs.append(
            layer.run(conv, data, edge_attr=data.edge_attr, return_attention_weights=wanted)
        )
    assert_same(outs[1][0], outs[0], conv)


ODD_INPUTS = {
    "long": lambda data: dict(edge_attr=(5 * data.edge_attr).long()),
    "uint8": lambda data: dict(edge_attr=(data.edge_attr > 0).byte()),
    "bool": lambda data: dict(edge_attr=data.edge_attr > 0),
    "strided": lambda data: dict(edge_attr=data.edge_attr.t().contiguous().t()),
    "int32 edges": lambda data: dict(edge_index=data.edge_index.int()),
    "sparse x": lambda data: dict(x=data.x.to_sparse()),
    "pair as a list": lambda data: dict(x=[data.x, data.x]),
    "no edges": lambda data: dict(edge_index=data.edge_index[:, :0], edge_attr=data.edge_attr[:0]),
}


@over(PYG_LAYERS)
@pytest.mark.parametrize("edge_dim", [None, 3])
def test_what_pyg_accepts_is_accepted(layer, edge_dim):
    data, eager = random_graph(0), layer.make(edge_dim=edge_dim)
    data.x, data.edge_attr = data.x.float(), data.edge_attr.float()
    conv, accepted = accelerate(deepcopy(eager)), 0
    usual = dict(
        x=data.x, edge_index=data.edge_index, edge_attr=data.edge_attr if edge_dim else None
    )
    for name, change in ODD_INPUTS.items():
        arguments = usual | change(data)
        try:
            expected = layer.call(eager, **arguments)
        except (RuntimeError, AssertionError):
            continue
        accepted += 1
        assert_close(layer.call(conv, **arguments), expected, msg=name)
    assert accepted >= 2
