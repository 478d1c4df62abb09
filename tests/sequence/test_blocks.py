import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from graphattn import InputError
from graphattn.sequence import DecoderBlock, EncoderBlock, masks
from tests.sequence.formulas import POSITION_SCHEMES, assert_same_with_gradients, scrambled, tokens


@pytest.mark.parametrize("norm", ["pre", "post"])
@pytest.mark.parametrize("activation", ["relu", "gelu"])
@pytest.mark.parametrize("bias", [True, False])
def test_blocks_equal_torchs_on_their_weights(norm, activation, bias):
    def layer_pair(theirs, ours, **options):
        theirs = scrambled(theirs(16, 4, 64, 0.0, activation, 1e-5, True, norm == "pre", bias))
        ours = ours(16, 4, norm=norm, activation=activation, bias=bias, **options).double()
        ours.load_state_dict(theirs.state_dict())
        return theirs, ours

    x, memory = tokens(2, 7, 16).requires_grad_(), tokens(2, 5, 16)
    later = torch.ones(7, 7, dtype=torch.bool).triu(1)
    padded = torch.arange(5) >= torch.tensor([[5], [2]])

    theirs, ours = layer_pair(torch.nn.TransformerEncoderLayer, EncoderBlock)
    assert_same_with_gradients(ours(x), theirs(x), [x])
    assert_close(_as_decoder(ours, bias)(x), theirs(x, later))

    theirs, ours = layer_pair(torch.nn.TransformerDecoderLayer, DecoderBlock, cross_attention=True)
    expected = theirs(x, memory, later, memory_key_padding_mask=padded)
    assert_same_with_gradients(ours(x, memory, memory_mask=masks.padding([5, 2])), expected, [x])


def test_memory_may_have_a_width_of_its_own():
    narrow = scrambled(DecoderBlock(16, 4, cross_attention=True, source_channels=6))
    wide, state = DecoderBlock(16, 4, cross_attention=True).double(), narrow.state_dict()
    for name in ("multihead_attn.lin_key.weight", "multihead_attn.lin_value.weight"):
        state[name] = F.pad(state[name], (0, 10))
    wide.load_state_dict(state)
    x, memory = tokens(2, 7, 16), tokens(2, 5, 6)
    assert_close(narrow(x, memory), wide(x, F.pad(memory, (0, 10))))


def _as_decoder(encoder, bias):
    decoder = DecoderBlock(16, 4, norm=encoder.norm, activation=encoder.activation, bias=bias)
    decoder.double().load_state_dict(encoder.state_dict())
    return decoder


@pytest.mark.parametrize("scheme", POSITION_SCHEMES)
@pytest.mark.parametrize("mask", [None, masks.random(2) | masks.global_tokens([9])], ids=repr)
@pytest.mark.parametrize("path", ["dense", "sparse"])
def test_no_output_depends_on_a_later_token(scheme, mask, path):
    block = scrambled(DecoderBlock(16, 4, path=path, **POSITION_SCHEMES[scheme]()))

    def run(x):
        return block(x, mask=mask, elevation=x[..., 0] if scheme == "elevation" else None)

    x = tokens(2, 12, 16)
    out = run(x)
    for t in range(1, 12):
        changed = run(torch.cat([x[:, :t], tokens(2, 12 - t, 16)], 1))
        assert torch.equal(changed[:, :t], out[:, :t])
        assert not torch.equal(changed[:, t], out[:, t])


@pytest.mark.parametrize("path", ["dense", "sparse"])
def test_checkpointing_saves_less_and_changes_no_gradient(path):
    block = scrambled(EncoderBlock(16, 4, dropout=0.2, attention_dropout=0.2, path=path))
    x = tokens(2, 12, 16).requires_grad_()

    def run(checkpoint):
        block.checkpoint, saved = checkpoint, []
        torch.manual_seed(1)
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            out = block(x, mask=masks.window(2))
        return out, sum(t.numel() for t in saved)

    (plain, many), (checkpointed, few) = run(False), run(True)
    assert few == x.numel() < many / 10
    assert_same_with_gradients(checkpointed, plain, [x, *block.parameters()])


def test_reset_reaches_every_parameter():
    block = DecoderBlock(16, 4, cross_attention=True, **POSITION_SCHEMES["shaw"]())
    for parameter in block.parameters():
        torch.nn.init.constant_(parameter, 7.0)
    block.reset_parameters()
    assert all((parameter != 7).all() for parameter in block.parameters())


X = torch.zeros(2, 5, 16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EncoderBlock(16, 4, norm="after"), "not one of 'pre', 'post'"),
        (lambda: EncoderBlock(16, 4)(X[..., :8]), "has 8 channels"),
        (lambda: EncoderBlock(16, 4)(X, return_weights=True), "takes no return_weights"),
        (lambda: DecoderBlock(16, 4, source_channels=8), "cross_attention=True"),
        (lambda: DecoderBlock(16, 4)(X, X), "cross_attention=True"),
        (lambda: DecoderBlock(16, 4, cross_attention=True)(X), "needs memory"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
