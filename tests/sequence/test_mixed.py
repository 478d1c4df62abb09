import pytest
import torch
from torch.testing import assert_close

from graphattn import InputError
from graphattn.sequence import MixedHeadAttention, masks
from tests.nn.routing.formula import dense_routing
from tests.sequence.formulas import dense_attention, scrambled, tokens


@pytest.mark.parametrize("concat", [True, False])
@pytest.mark.parametrize("causal", [True, False])
def test_mixed_heads_equal_their_dense_formulas(concat, causal):
    layer, x = scrambled(MixedHeadAttention(20, 5, share=0.4, concat=concat)), tokens(2, 7, 20)
    mask = masks.padding([7, 4]) & masks.causal() if causal else masks.padding([7, 4])
    out = layer(x, mask=mask, local=masks.window(3))
    for row, length in enumerate([7, 4]):
        real = x[row, :length]
        allowed = (mask & masks.window(3)).dense(7)[row, :length, :length]
        full = dense_attention(layer.full, real.unsqueeze(0), allowed)[0][0]
        heads = torch.cat([full, dense_routing(layer.routing, real, causal)], 1)
        expected = layer.lin_out(heads if concat else heads.view(length, 5, 4).mean(1))
        assert_close(out[row, :length], expected)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_causal_mix_never_sees_a_later_token(share):
    layer, x = scrambled(MixedHeadAttention(16, 4, share=share)), tokens(9, 16)
    changed = torch.cat([x[:5], 100 * tokens(4, 16)])
    assert torch.equal(layer(x, mask=masks.causal())[:5], layer(changed, mask=masks.causal())[:5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(local=masks.causal() & masks.window(2)), "would still see later tokens"),
        (dict(local=masks.causal().dense(5)), "would still see later tokens"),
        (dict(mask=masks.causal() & masks.block(2)), "cannot follow block"),
        (dict(mask=masks.causal().dense(5)), "cannot follow from_dense"),
        (dict(mask=masks.causal(), cache=None), "takes no cache"),
        (dict(edge_bias=masks.causal().dense(5).log()), "would still see the tokens"),
        (dict(edge_bias=torch.full((5, 5), -1e9).triu(1)), "would still see the tokens"),
        (dict(edge_keep=masks.causal().dense(5)), "would still see the tokens"),
        (dict(is_causal=True), "takes no is_causal"),
        (dict(causal=True), "takes no causal"),
    ],
)
@pytest.mark.parametrize("share", [0.3, 1])
def test_what_rank_one_heads_cannot_obey_is_refused(options, message, share):
    with pytest.raises(InputError, match=message):
        MixedHeadAttention(16, 4, share=share)(torch.zeros(5, 16), **options)
