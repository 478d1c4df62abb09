import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from graphattn import DistanceBias, ElevationBias, InputError, RelationBias
from graphattn.bias import GateBias, OffsetBias, RelativeKeyBias
from graphattn.sequence import MultiHeadAttention, layout, masks
from tests.sequence.formulas import (
    assert_same_with_gradients,
    dense_attention,
    heads_of,
    scrambled,
    tokens,
)

both_paths = pytest.mark.parametrize("path", ["dense", "sparse"])
N = 9
OFFSET = torch.arange(N) - torch.arange(N).unsqueeze(1)  # [i, j] is j - i.
SHARED_AND_PADDED = [masks.window(6), masks.causal() & masks.padding([N, 4])]


@both_paths
@pytest.mark.parametrize(("keys", "width"), [(None, 16), (5, 16), (12, 6)])
@pytest.mark.parametrize("mask", [None, masks.causal(), masks.strided(2) & masks.padding([4, 2])])
def test_equals_torch_on_its_weights(path, keys, width, mask):
    theirs = scrambled(torch.nn.MultiheadAttention(16, 4, batch_first=True, kdim=width, vdim=width))
    ours = MultiHeadAttention(16, 4, source_channels=width, path=path).double()
    ours.load_state_dict(theirs.state_dict())
    x = tokens(2, N, 16).requires_grad_()
    key, value = (x, x) if keys is None else tokens(2, 2, keys, width)
    hidden = None
    if mask is not None:
        hidden = ~mask.dense(N, key.size(1)).expand(2, -1, -1).repeat_interleave(4, 0)
    expected, weights = theirs(x, key, value, attn_mask=hidden, average_attn_weights=False)
    assert_same_with_gradients(ours(x, key, value, mask=mask), expected, [x])
    assert_close(ours(x, key, value, mask=mask, return_weights=True), (expected, weights))


@torch.no_grad()
@pytest.mark.parametrize("kv_heads", [4, 2])
@pytest.mark.parametrize("n", [64, 128])
def test_short_unmasked_inference_equals_the_dense_formula(n, kv_heads):
    layer = MultiHeadAttention(16, 4, kv_heads=kv_heads, temperature=0.7)
    x = torch.randn(3, n, 16)
    expected, _ = dense_attention(layer, x)
    assert_close(layer(x), expected)
    layer.dropout = 0.5
    assert not torch.allclose(layer(x), expected, atol=1e-3)


def alibi(layer, x):
    slopes = torch.tensor([1 / 4, 1 / 16, 1 / 64, 1 / 256])
    return -slopes.view(4, 1, 1) * OFFSET.abs()


def t5(layer, x):
    bucket = torch.tensor([3, 3, 3, 3, 3, 2, 2, 1, 0, 5, 6, 6, 7, 7, 7, 7, 7])[OFFSET + 8]
    return layer.biases[0].weight[bucket].permute(2, 0, 1)


def shaw(layer, x):
    vectors = layer.biases[0].weight[OFFSET.clamp(-2, 2) + 2]
    return torch.einsum("bihc,ijc->bhij", heads_of(layer.lin_query, x, 4), vectors) / 2


def gate(layer, x):
    bias = layer.biases[0]
    return (bias.lin_target(x) @ bias.lin_source(x).mT / 8**0.5).sigmoid().log().unsqueeze(1)


@both_paths
@pytest.mark.parametrize("mask", [None, *SHARED_AND_PADDED], ids=repr)
@pytest.mark.parametrize(
    ("make", "formula"),
    [
        (lambda: DistanceBias(None, mode="linear"), alibi),
        (lambda: OffsetBias(7, num_buckets=8), t5),
        (lambda: RelativeKeyBias(2, channels=4), shaw),
        (lambda: GateBias(16), gate),
    ],
    ids=["alibi", "t5", "shaw", "gate"],
)
def test_bias_equals_its_dense_formula(path, mask, make, formula):
    layer = scrambled(MultiHeadAttention(16, 4, biases=[make()], temperature=0.7, path=path))
    x = tokens(2, N, 16).requires_grad_()
    allowed = None if mask is None else mask.dense(N)
    expected, _ = dense_attention(layer, x, allowed, formula(layer, x))
    assert_same_with_gradients(layer(x, mask=mask), expected, [x, *layer.parameters()])


def test_alibi_serves_a_head_count_that_is_no_power_of_two():
    layer = MultiHeadAttention(6, 6, biases=[DistanceBias(None, mode="linear")]).double()
    slopes = 0.5 ** torch.tensor([2, 4, 6, 8, 1, 3])
    x = tokens(1, N, 6)
    assert_close(layer(x), dense_attention(layer, x, bias=-slopes.view(6, 1, 1) * OFFSET.abs())[0])


@both_paths
def test_rope_and_grouped_heads_equal_the_dense_formula(path):
    def turn(heads):
        angle = torch.arange(N).view(N, 1, 1) * torch.tensor([1, 0.1], dtype=torch.float64)
        pairs = torch.view_as_complex(heads.unflatten(-1, (2, 2)))
        return torch.view_as_real(pairs * torch.exp(1j * angle)).flatten(-2)

    layer = scrambled(MultiHeadAttention(16, 4, kv_heads=2, rope=True, rope_base=100, path=path))
    x, mask = tokens(2, N, 16).requires_grad_(), masks.window(3)
    expected, _ = dense_attention(layer, x, mask.dense(N), turn=turn)
    assert_same_with_gradients(layer(x, mask=mask), expected, [x, *layer.parameters()])


@both_paths
@pytest.mark.parametrize("mask", SHARED_AND_PADDED, ids=repr)
def test_graph_biases_read_tokens_and_pairs(path, mask):
    biases = [ElevationBias(scale=2.0), RelationBias(3)]
    layer = scrambled(MultiHeadAttention(16, 4, biases=biases, path=path))
    x, z, kinds, extra = (
        tokens(2, N, 16),
        tokens(2, N),
        torch.randint(3, (N, N)),
        tokens(2, N, N, 4),
    )
    climb = -biases[0].alpha * ((z.unsqueeze(1) - z.unsqueeze(2)) / 2).relu()
    bias = (climb.unsqueeze(3) + biases[1].weight[kinds] + extra).permute(0, 3, 1, 2)
    expected, _ = dense_attention(layer, x, mask.dense(N), bias)
    assert_close(layer(x, mask=mask, elevation=z, edge_type=kinds, edge_bias=extra), expected)
    first = mask.dense(N).expand(2, N, N)[0]
    alone = layer(x[0], mask=first, elevation=z[0], edge_type=kinds, edge_bias=extra[0])
    assert_close(alone, expected[0])


@both_paths
@pytest.mark.parametrize("biases", [list, lambda: [OffsetBias()]])
def test_fully_masked_query_gets_zeros(path, biases):
    layer = scrambled(MultiHeadAttention(16, 4, biases=biases(), path=path))
    x = tokens(2, N, 16).requires_grad_()
    out = layer(x, mask=masks.padding([N, 0]) & ~masks.causal())
    assert (out != 0).all(2).tolist() == [[True] * (N - 1) + [False], [False] * N]
    assert not out[1].any()
    out.sum().backward()
    assert x.grad[0].isfinite().all()
    assert not x.grad[1].any()
    assert not layer(x, mask=masks.padding(0)).any()


@both_paths
@pytest.mark.parametrize("form", ["edge_bias", "edge_keep"])
def test_query_that_a_bias_closes_gets_zeros_as_under_a_mask(path, form):
    layer, x = scrambled(MultiHeadAttention(16, 4, path=path)), tokens(2, N, 16).requires_grad_()
    keep = torch.ones(2, N, N, dtype=torch.bool)
    keep[0, 3] = keep[1, :, 5:] = False
    out = layer(x, mask=~masks.causal(), **{form: keep if form == "edge_keep" else keep.log()})
    assert (out == 0).all(2).nonzero().tolist() == [[0, 3], [0, 8], *([1, i] for i in range(4, N))]
    assert_same_with_gradients(out, layer(x, mask=~masks.causal() & masks.from_dense(keep)), [x])


@both_paths
def test_dropout_acts_in_training_only_and_keeps_the_mean(path):
    layer = scrambled(MultiHeadAttention(16, 4, dropout=0.5, path=path))
    x, mask = tokens(1, 4, 16), masks.window(2)
    expected, _ = dense_attention(layer, x, mask.dense(4))
    draws = layer(x.expand(2000, -1, -1), mask=mask)
    assert ((draws.mean(0) - expected).abs() < 5 * draws.std(0) / 2000**0.5).all()
    assert_close(layer.eval()(x, mask=mask), expected)


@pytest.mark.parametrize(
    ("mask", "dense"),
    [
        (None, True),
        (masks.causal(), True),
        (masks.window(30), True),
        (masks.window(1), False),
        (masks.window(1).dense(64), False),
        (~masks.window(55), False),
    ],
    ids=range(6),
)
def test_density_chooses_the_path(mask, dense, monkeypatch):
    calls, original = [], F.scaled_dot_product_attention
    monkeypatch.setattr(
        F, "scaled_dot_product_attention", lambda *a, **k: calls.append(1) or original(*a, **k)
    )
    MultiHeadAttention(16, 4).double()(tokens(64, 16), mask=mask)
    assert bool(calls) == dense


def test_equal_masks_are_laid_out_once_and_others_anew(monkeypatch):
    builds, original = [], layout._build
    monkeypatch.setattr(layout, "_build", lambda *args: builds.append(1) or original(*args))
    layer, x, lengths = scrambled(MultiHeadAttention(16, 4)), tokens(1, 41, 16), torch.tensor([40])
    with torch.inference_mode():
        layer(x, mask=masks.window(2) & masks.padding(lengths))
    layer(x, mask=masks.window(2) & masks.padding(lengths)).sum().backward()
    assert len(builds) == 1
    mask = masks.window(2) & masks.padding(lengths.sub_(1))
    assert_close(layer(x, mask=mask), dense_attention(layer, x, mask.dense(41))[0])


@both_paths
def test_autocast_stays_near_float32(path):
    layer = MultiHeadAttention(16, 4, biases=[RelativeKeyBias(2, 4)], rope=True, path=path)
    x, mask = torch.randn(2, N, 16), masks.window(2)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        out = layer(x, mask=mask)
    assert_close(out.float(), layer(x, mask=mask), atol=0.06, rtol=0)


def test_compiled_layer_gives_the_same_output():
    layer, x = scrambled(MultiHeadAttention(16, 4)), tokens(1, 30, 16)
    mask = masks.causal()
    whole = torch.compile(layer, backend="eager", fullgraph=True)
    assert_close(whole(x, mask=mask), layer(x, mask=mask))
    mask = masks.window(1)
    assert_close(torch.compile(layer, backend="eager")(x, mask=mask), layer(x, mask=mask))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@torch.no_grad()
def test_vmap_equals_a_batch():
    layer, x = MultiHeadAttention(16, 4), torch.randn(2, 64, 16)
    assert_close(torch.vmap(layer)(x), layer(x))
    gated = MultiHeadAttention(16, 4, biases=[GateBias(16).harden(0.7)], path="sparse")
    assert_close(torch.vmap(gated)(x, mask=masks.window(1)), gated(x, mask=masks.window(1)))


def test_presets_have_their_sizes():
    layers = [MultiHeadAttention.preset(name) for name in ("small", "base", "large")]
    assert [(layer.channels, layer.heads) for layer in layers] == [(128, 4), (512, 8), (1024, 16)]


X = torch.zeros(2, 5, 16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: MultiHeadAttention(10, 4), "heads=4 does not divide channels=10"),
        (lambda _: MultiHeadAttention(16, 4, kv_heads=3), "kv_heads=3 does not divide"),
        (lambda _: MultiHeadAttention(12, 4, rope=True), "a head has 3"),
        (lambda _: MultiHeadAttention.preset("smal"), "Did you mean 'small'"),
        (lambda layer: layer(X[:, :0]), "not empty"),
        (lambda layer: layer(X, X[:, :0]), "not empty"),
        (lambda layer: layer(X[..., :3]), "has 3 channels"),
        (lambda layer: layer(X.double()), "torch.float64"),
        (lambda layer: layer(X, X[:1]), "one batch size"),
        (lambda layer: layer(X, X, X[:, :3]), "each key a value"),
        (lambda layer: layer(X, masks.causal()), "by keyword"),
        (lambda layer: layer(X, mask=masks.causal), "must be a mask"),
        (lambda layer: layer(X, mask=torch.zeros(5, 5)), "edge_bias"),
        (lambda layer: layer(X, mask=masks.padding([5])), "made for 1 sequences"),
        (lambda layer: layer(X, cache=True), "Make a KVCache"),
        (lambda layer: layer(X, is_causal=True), r"masks.causal\(\)"),
        (lambda layer: layer(X, causal=True), r"masks.causal\(\)"),
        (lambda layer: layer(X, src_key_padding_mask=X[..., 0]), "~src_key_padding_mask"),
        (lambda layer: layer(X, edge_index=torch.zeros(2, 1)), "from_edges"),
        (lambda layer: layer(X, mask=X[..., 0] == 0), r"shape \[2, 5\].*masks.flagged"),
        (lambda _: masks.causal() & (X[0] == 0), "masks.from_dense"),
        (lambda layer: layer(X, elevation=X[..., 0]), "No bias uses 'elevation'"),
        (lambda layer: layer(X, elevation=torch.zeros(5)), r"each of the \[2, 5\]"),
        (lambda layer: layer(X, edge_bias=torch.zeros(4, 5)), "each query and key"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(MultiHeadAttention(16, 4))
