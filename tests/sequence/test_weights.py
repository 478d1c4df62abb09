import io
import sys
from copy import deepcopy

import pytest
import torch

from graphattn import GraphBiasAttention, InputError
from graphattn.sequence import DecoderBlock, KVCache, initialize, masks, quantize_int8


@pytest.mark.parametrize(("scheme", "variance"), [("xavier", 2 / (64 + 256)), ("he", 2 / 64)])
def test_initialisation_has_its_variance(scheme, variance):
    block = DecoderBlock(64, 4)
    torch.nn.init.ones_(block.linear1.weight)
    torch.nn.init.ones_(block.linear1.bias)
    linear = initialize(block, scheme).linear1
    assert linear.weight.var().item() == pytest.approx(variance, rel=0.05)
    assert not linear.bias.any()


def saved_bytes(model):
    torch.save(model.state_dict(), file := io.BytesIO())
    return file.tell()


@pytest.mark.parametrize("activations", [False, True])
@torch.no_grad()
def test_int8_is_small_and_close_and_decodes(activations):
    pytest.importorskip("torchao")
    block, x, mask = DecoderBlock(128, 4, rope=True), torch.randn(2, 8, 128), masks.window(4)
    small = quantize_int8(deepcopy(block), activations=activations)
    assert saved_bytes(small) < 0.3 * saved_bytes(block)
    out, expected = small(x, mask=mask), block(x, mask=mask)
    assert 0 < (out - expected).norm() / expected.norm() < 0.02
    cache = KVCache()
    steps = torch.cat([small(token, mask=mask, cache=cache) for token in x.split(1, 1)], 1)
    assert (steps - out).norm() / out.norm() < 0.002


def test_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchao.quantization", None)
    with pytest.raises(ImportError, match=r"pip install 'graphattn\[int8\]'"):
        quantize_int8(DecoderBlock(8, 2))


@pytest.mark.parametrize("change", [initialize, quantize_int8])
def test_model_that_would_not_change_is_refused(change):
    with pytest.raises(InputError, match=r"no torch\.nn\.Linear"):
        change(GraphBiasAttention(4, 4))


@pytest.mark.parametrize("change", [initialize, quantize_int8])
def test_skipped_maps_of_a_graph_layer_are_pointed_out(change):
    pytest.importorskip("torchao")
    with pytest.warns(UserWarning, match="Only 1 of the 5 linear maps"):
        change(torch.nn.ModuleList([GraphBiasAttention(4, 4), torch.nn.Linear(4, 2)]))


@pytest.mark.parametrize("activations", [False, True])
def test_int8_keeps_the_gradient_of_the_input(activations):
    pytest.importorskip("torchao")
    block, x = DecoderBlock(32, 4), torch.randn(2, 9, 32, requires_grad=True)
    small = quantize_int8(deepcopy(block), activations=activations)
    found, expected = (torch.autograd.grad(m(x).square().sum(), x)[0] for m in (small, block))
    assert (found - expected).norm() < 0.03 * expected.norm()
