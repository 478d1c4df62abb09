from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close

from graphattn import ConceptAttention, ConceptHead
from tests.symbolic.test_concept_attention import hierarchy

pytestmark = pytest.mark.parametrize("cls", [ConceptAttention, ConceptHead])
X = torch.arange(12.0).sin().view(3, 4)


def used_once(cls):
    layer = cls(4, hierarchy()).eval()
    with torch.no_grad():
        layer(X)
    return layer


def test_eval_mode_encodes_once(cls):
    layer, calls = cls(4, hierarchy()).eval(), []
    layer.hierarchy.register_forward_hook(lambda *_: calls.append(1))
    with torch.no_grad():
        assert torch.equal(layer(X), layer(X))
    assert len(calls) == 1


def fused_step(layer):
    for parameter in layer.parameters():
        parameter.grad = torch.randn_like(parameter)
    torch.optim.Adam(layer.parameters(), 0.5, fused=True).step()


@pytest.mark.parametrize(
    "change",
    [
        fused_step,
        lambda layer: layer.load_state_dict(type(layer)(4, hierarchy()).state_dict()),
        lambda layer: layer.load_state_dict(type(layer)(4, hierarchy()).state_dict(), assign=True),
        lambda layer: layer.embedding.weight.data.mul_(9),
        lambda layer: layer.reset_parameters(),
        lambda layer: layer.double(),
        lambda layer: layer.bfloat16(),
    ],
)
@torch.no_grad()
def test_encoding_follows_the_weights(cls, change):
    layer = used_once(cls)
    change(layer)
    x = X.to(layer.embedding.weight.dtype)
    assert torch.equal(layer(x), deepcopy(layer).train()(x))


def test_gradients_reach_the_concepts_in_eval_mode(cls):
    layer = used_once(cls)
    found = [torch.autograd.grad(layer(X).sum(), layer.embedding.weight) for _ in range(2)]
    assert_close(found, [torch.autograd.grad(layer.train()(X).sum(), layer.embedding.weight)] * 2)


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_encoding_of_one_mode_is_not_used_in_another(cls, mode):
    layer, x = cls(4, hierarchy()).eval().requires_grad_(False), X.clone().requires_grad_()
    with mode():
        layer(X)
    assert_close(*(torch.autograd.grad(layer.train(on)(x).sum(), x) for on in (False, True)))
