"""State survives the meta device, copies and lazy widths. A cache is right, or refuses."""

from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from graphattn import (
    DistanceBias,
    GraphBiasAttention,
    GraphBiasTransformer,
    InputError,
    KnowledgeGraph,
)
from graphattn.sequence import DecoderBlock, KVCache, masks
from graphattn.symbolic import ConceptAttention, ConceptHead
from tests.laws.layers import (
    DECODERS,
    GRAPH_LAYERS,
    SEQUENCE_LAYERS,
    WIDTH,
    Layer,
    over,
    random_graph,
    seeded,
)
from tests.pyg.support import randn, shaken

ANIMALS = KnowledgeGraph.from_triples([("Cat", "subClassOf", "Animal"), ("tom", "a", "Cat")])
PETS = KnowledgeGraph.from_triples(
    [("Cat", "subClassOf", "Pet"), ("Cat", "subClassOf", "Hunter"), ("Cat", "disjointWith", "Dog")]
)
ON_ROWS = [
    *SEQUENCE_LAYERS,
    Layer("concepts", lambda: ConceptAttention(WIDTH, ANIMALS)),
    Layer("concept head", lambda: ConceptHead(WIDTH, PETS)),
]


def result(layer, model):
    data = random_graph(0)
    return model(data.x) if layer in ON_ROWS else layer.run(model, data)


@over(GRAPH_LAYERS + ON_ROWS)
@pytest.mark.parametrize("way", ["to_empty", "assign", "deepcopy"])
def test_model_comes_through_whole(layer, way):
    model = layer.built()
    with torch.device("meta"):
        other = layer.make().double()
    if way == "deepcopy":
        other = deepcopy(model)
    else:
        other = other.to_empty(device="cpu") if way == "to_empty" else other
        other.load_state_dict(model.state_dict(), assign=way == "assign")
    assert torch.equal(result(layer, other), result(layer, model))


@over(GRAPH_LAYERS + ON_ROWS)
def test_default_device_changes_no_result(layer):
    data, model = random_graph(0), layer.built()
    keep, mask = torch.rand(data.num_edges) < 0.6, masks.causal() & masks.padding(5)

    def run():
        if layer in GRAPH_LAYERS:
            return layer.run(model, data, edge_keep=keep)
        return model(data.x, mask=mask) if layer in SEQUENCE_LAYERS else model(data.x)

    with torch.device("meta"):
        out = run()
    assert torch.equal(out, run())


@over(GRAPH_LAYERS + ON_ROWS)
def test_reset_reaches_every_parameter(layer):
    model = layer.make()
    for parameter in model.parameters():
        torch.nn.init.constant_(parameter, 7.0)
    model.reset_parameters()
    assert [name for name, value in model.named_parameters() if (value == 7).any()] == []


def test_reset_says_so_when_a_first_value_was_never_made():
    with torch.device("meta"):
        model = GRAPH_LAYERS[0].make()
    with pytest.warns(UserWarning, match="LogWeight.power was not reset"):
        model.to_empty(device="cpu").reset_parameters()


def test_half_precision_leaves_the_slopes_as_they_are():
    bias = DistanceBias(None, mode="linear")
    bias.setup(12)
    assert torch.equal(deepcopy(bias).bfloat16().slopes, bias.slopes)


@pytest.mark.parametrize("cls", [GraphBiasAttention, GraphBiasTransformer])
@pytest.mark.parametrize("widths", [-1, (-1, -1), (-1, WIDTH)])
@pytest.mark.parametrize("pair", [False, True])
def test_one_call_sizes_every_lazy_map(cls, widths, pair):
    data, model = random_graph(0), deepcopy(cls(widths, 4, 2, edge_dim=-1)).double()
    arguments = (data.x, data.x) if pair else data.x, data.edge_index, data.edge_attr
    out, sized = model(*arguments), cls(widths, 4, 2, edge_dim=-1).double()
    assert not any(map(torch.nn.parameter.is_lazy, model.parameters()))
    sized.load_state_dict(model.state_dict())
    assert torch.equal(sized(*arguments), out)


PATTERNS = [
    masks.causal(),
    masks.causal() & masks.window(2),
    masks.causal() & (masks.window(1) | masks.global_tokens(2)),
    masks.causal() & masks.block(3),
    masks.causal() & (masks.strided(3) | masks.random(2)),
]


@over(DECODERS)
@pytest.mark.parametrize("way", ["lengths", "remembered", "flags"])
@seeded(3)
@torch.no_grad()
def test_padded_batch_decodes_as_each_prompt_alone(layer, way, seed):
    torch.manual_seed(seed)
    model, x, real = layer.built(), randn(3, 11, WIDTH), torch.ones(3, 11, dtype=torch.bool)
    real[:, :7] = torch.arange(7) < torch.randint(1, 8, (3, 1))
    if way == "flags":  # On the left, on the right and in between.
        real = (torch.rand(3, 11) < 0.6) | (torch.arange(11) == 10)
    x[~real] = torch.nan

    def padded(mask, end):
        if way == "flags":
            return mask & masks.flagged(real[:, :end])
        return mask & masks.padding(real[:, :end].sum(1)) if way == "lengths" or end == 7 else mask

    for mask in PATTERNS:
        cache, spans = KVCache(), [(0, 7), (7, 8), (8, 10), (10, 11)]
        steps = [model(x[:, a:b], mask=padded(mask, b), cache=cache) for a, b in spans]
        alone = torch.cat([model(x[b, real[b]], mask=mask) for b in range(3)])
        assert_close(torch.cat(steps, 1)[real], alone, msg=repr(mask))
        assert_close(model(x, mask=mask & masks.flagged(real))[real], alone, msg=repr(mask))


@over(DECODERS)
@pytest.mark.parametrize("order", [1, -1])
@torch.no_grad()
def test_copy_of_a_model_with_its_cache_goes_on(layer, order):
    model, cache, x = layer.built(), KVCache(), randn(6, WIDTH)
    model(x[:5], mask=masks.causal(), cache=cache)
    copied, its_cache = deepcopy(deepcopy((model, cache)[::order]))[::order]
    out = copied(x[5:], mask=masks.causal(), cache=its_cache)
    assert_close(out, model(x, mask=masks.causal())[5:])
    assert (cache.length, its_cache.length) == (5, 6)


def after_an_update(step, model, x):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.mul_(2)
    step(x)


@over(DECODERS)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_cache_notices_weights_that_were_replaced(layer, mode):
    with mode():
        model, other, cache, x = layer.built(), layer.built(), KVCache(), randn(6, WIDTH)
        model(x[:5], mask=masks.causal(), cache=cache)
        model.load_state_dict(other.state_dict(), assign=True)
        with pytest.raises(InputError, match="weights changed"):
            model(x[5:], mask=masks.causal(), cache=cache)


@over(DECODERS)
@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda step, model, x: step(step(x)), "needs a KVCache for each run"),
        (lambda step, model, x: step(x, model=deepcopy(model)), "a KVCache of its own"),
        (lambda step, model, x: step(x, masks.padding(3)), "no real token"),
        (lambda step, model, x: step(x, masks.flagged(torch.ones(6) > 0)), "marks other tokens"),
        (lambda step, model, x: checkpoint(step, x, use_reentrant=True).sum().backward(), "again"),
        (lambda step, model, x: checkpoint(step, x, use_reentrant=False).sum().backward(), "again"),
        (after_an_update, "weights changed"),
    ],
)
def test_cache_refuses_what_it_cannot_get_right(layer, misuse, message):
    model, cache, x = layer.built(), KVCache(), randn(6, WIDTH).requires_grad_()

    def step(x, padding=None, model=model):
        mask = masks.causal() if padding is None else masks.causal() & padding
        return model(x, mask=mask, cache=cache)

    step(x[:5], masks.padding(3))
    with pytest.raises(InputError, match=message):
        misuse(step, model, x[5:])


def test_cache_notices_a_memory_that_was_refilled():
    block, cache = shaken(DecoderBlock(WIDTH, 2, cross_attention=True)), KVCache()
    x, memory = randn(3, WIDTH), randn(4, WIDTH)
    memory[3] = torch.nan
    for token in x[:2].split(1):
        block(token, memory, memory_mask=masks.padding(3), cache=cache)
    memory.numpy()[0] = 1
    with pytest.raises(InputError, match="must stay the same"):
        block(x[2:], memory, memory_mask=masks.padding(3), cache=cache)
