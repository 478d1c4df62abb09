import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

from graphattn import InputError
from graphattn.sequence import DecoderBlock, KVCache, MultiHeadAttention, masks, sinusoidal
from tests.sequence.formulas import POSITION_SCHEMES, scrambled, tokens

N = 20
STEPS = [6, 1, 1, 7, 1, 1, 3]  # A prompt, then single tokens and chunks.
CAUSAL = [
    masks.causal(),
    *(
        masks.causal() & mask
        for mask in (
            masks.window(2),
            masks.strided(3),
            masks.hierarchical(1, (1, 4)),
            masks.block(4),
            masks.random(2),
            masks.random(3) & masks.window(5),
            masks.window(1) | masks.global_tokens([0, 14]),
            masks.padding([N, 9]),
            masks.flagged(torch.arange(N) >= torch.tensor([[0], [7]])),
            masks.groups(torch.arange(N) // 3 % 2),
            ~masks.window(1),
        )
    ),
    masks.from_dense(torch.ones(N, N, dtype=torch.bool).tril(-1)),
    masks.from_edges(torch.tensor([[0, 2, 7, 19], [7, 9, 16, 19]])),
]


@pytest.mark.parametrize("path", ["auto", "sparse"])
@pytest.mark.parametrize("scheme", POSITION_SCHEMES)
@torch.no_grad()
def test_cached_steps_equal_the_full_pass(scheme, path):
    layer = scrambled(MultiHeadAttention(16, 4, path=path, **POSITION_SCHEMES[scheme]()))
    x = tokens(2, N, 16)

    def run(x, **options):
        return layer(x, elevation=x[..., 0] if scheme == "elevation" else None, **options)

    for mask in CAUSAL:
        cache = KVCache()
        steps = [run(part, mask=mask, cache=cache) for part in x.split(STEPS, 1)]
        assert_close(torch.cat(steps, 1), run(x, mask=mask), msg=repr(mask))


@pytest.mark.parametrize(
    ("mask", "bound"),
    [(masks.window(3), 3), (masks.block(4), 3), (masks.window(3) | masks.global_tokens(2), 5)],
    ids=repr,
)
def test_cache_stays_bounded(mask, bound):
    layer, cache, held = MultiHeadAttention(16, 4), KVCache(), []
    for token in torch.randn(N, 1, 16):
        layer(token, mask=mask & masks.causal(), cache=cache)
        held.append(cache.held)
    assert (cache.length, max(held)) == (N, bound)


def test_weights_and_pair_inputs_count_keys_by_position():
    layer, cache = scrambled(MultiHeadAttention(16, 4)), KVCache()
    x, extra, mask = tokens(N, 16), tokens(N, N), masks.causal() & masks.window(2)
    layer(x[:15], mask=mask, cache=cache, edge_bias=extra[:15, :15])
    _, step = layer(x[15:], mask=mask, cache=cache, edge_bias=extra[15:], return_weights=True)
    _, full = layer(x, mask=mask, edge_bias=extra, return_weights=True)
    assert_close(step, full[:, 15:])


def test_one_cache_serves_a_stack_with_cross_attention():
    blocks = [scrambled(DecoderBlock(16, 4, cross_attention=True)) for _ in range(2)]
    memory, memory_mask = tokens(2, 8, 16), masks.padding([8, 5]) & masks.window(9)

    def model(x, cache=None):
        x = x + sinusoidal(torch.arange(x.size(1)) + (cache.length if cache else 0), 16)
        for block in blocks:
            x = block(x, memory, mask=masks.window(4), memory_mask=memory_mask, cache=cache)
        return x

    x, cache = tokens(2, N, 16), KVCache()
    assert_close(torch.cat([model(part, cache) for part in x.split(STEPS, 1)], 1), model(x))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copy_of_a_cache_continues_by_itself(duplicate):
    block, cache, x = scrambled(DecoderBlock(16, 4)), KVCache(), tokens(6, 16)
    block(x[:4], cache=cache)
    for branch in (duplicate(cache), cache):
        assert_close(block(x[4:], cache=branch), block(x)[4:])


def test_cache_refuses_to_be_saved():
    with pytest.raises(InputError, match="Save the tokens"):
        pickle.dumps(KVCache())


def test_refilling_the_input_does_not_change_the_cache():
    layer, cache = scrambled(MultiHeadAttention(16, 4, **POSITION_SCHEMES["gate"]())), KVCache()
    x, buffer = tokens(6, 16), tokens(3, 16)
    steps = [layer(buffer.copy_(part), mask=masks.causal(), cache=cache) for part in x.split(3)]
    assert_close(torch.cat(steps), layer(x, mask=masks.causal()))


@pytest.mark.parametrize("mask", [None, masks.window(2), masks.causal() | masks.global_tokens(2)])
def test_mask_that_looks_ahead_is_refused(mask):
    with pytest.raises(InputError, match="needs a causal mask"):
        MultiHeadAttention(16, 4)(torch.randn(1, 16), mask=mask, cache=KVCache())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(mask=masks.window(5)), "has dropped keys"),
        (dict(x=torch.zeros(3, 1, 16)), "holds 2 sequences"),
        (dict(memory=torch.zeros(2, 3, 16)), "must stay the same"),
        (dict(elevation=torch.zeros(2, 1)), "at every step or at none"),
    ],
)
def test_step_that_cannot_continue_is_refused_and_changes_nothing(change, message):
    block, cache = DecoderBlock(16, 4, cross_attention=True), KVCache()
    x, fixed = torch.randn(2, 5, 16), dict(memory=torch.randn(2, 3, 16), mask=masks.window(2))
    block(x[:, :4], cache=cache, **fixed)
    with pytest.raises(InputError, match=message):
        block(**{"x": x[:, 4:], **fixed, **change}, cache=cache)
    assert_close(block(x[:, 4:], cache=cache, **fixed), block(x, **fixed)[:, 4:])
