"""RGATConv, HGTConv, HANConv and users' subclasses, against the same layers before."""

import pickle
from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GATv2Conv, HANConv, HGTConv, RGATConv, TransformerConv
from torch_geometric.utils import to_torch_csr_tensor

from graphattn import InputError, RelationBias, accelerate
from graphattn.nn import fusion_report, score_breakdown
from graphattn.ops import last_path
from tests.laws.layers import seeded
from tests.pyg.support import WIDTH, graph, hetero_graph, joined, randn, shaken

MULTIPLY = dict(attention_mode="multiplicative-self-attention")
WITHIN = dict(attention_mechanism="within-relation")
hetero = pytest.mark.parametrize("cls", [HGTConv, HANConv])


def assert_like_pyg(eager, run, backend="cpu", tensors=()):
    """The same result and keys, and a gradient for the same parameters."""
    fast, found = accelerate(deepcopy(eager)), []
    assert set(fusion_report(fast).values()) == {"fused"}
    for conv in (eager, fast):
        out = run(conv)
        leaves = [*conv.parameters(), *tensors]
        grads = torch.autograd.grad(out.sin().sum(), leaves, allow_unused=True)
        found.append((out, grads, list(conv.state_dict())))
    assert last_path().backend == backend
    assert found[1][2] == found[0][2]
    assert_close(found[1][:2], found[0][:2])


def rgat(**options):
    conv = RGATConv(WIDTH, 4, 5, **dict(heads=2) | options)
    torch.nn.init.normal_(conv.l2)  # PyG leaves it unwritten.
    return shaken(conv)


@pytest.mark.parametrize(
    "options",
    [
        {},
        dict(heads=1, bias=False),
        dict(concat=False, edge_dim=3),
        dict(num_bases=2),
        dict(num_blocks=4),
        dict(flow="target_to_source"),
        WITHIN,
        MULTIPLY | dict(edge_dim=3),
        MULTIPLY | WITHIN | dict(dim=3, concat=False),
        MULTIPLY | dict(dim=2, mod="additive"),
        MULTIPLY | dict(dim=2, mod="scaled"),
        *(dict(mod=mod) for mod in ("additive", "scaled", "f-additive", "f-scaled")),
    ],
    ids=str,
)
@pytest.mark.parametrize("edges", [24, 60])  # Fewer and more than the (node, relation) pairs.
def test_rgat_is_pygs(options, edges):
    data = graph(7, edges)
    x, edge_attr = data.x.requires_grad_(), randn(edges, 3) if "edge_dim" in options else None
    given = x, data.edge_index, data.edge_type, edge_attr

    def with_weights(conv):
        out, (_, weights) = conv(*given, return_attention_weights=True)
        (at_weights,) = torch.autograd.grad(out.sum(), weights, retain_graph=True)
        return torch.cat([out.flatten(), weights.flatten(), at_weights.flatten()])

    assert_like_pyg(rgat(**options), lambda conv: conv(*given), tensors=[x])
    assert_like_pyg(rgat(**options), with_weights)


def test_rgat_breakdown_gives_its_weights():
    data, conv = graph(), accelerate(rgat(**WITHIN), biases=[RelationBias(5)])
    given = data.x, data.edge_index, data.edge_type
    parts = score_breakdown(conv, *given)
    assert_close(parts.weights, conv(*given, return_attention_weights=True)[1][1])
    assert torch.equal(parts.edge_index, data.edge_index)


def test_rgat_under_a_hook_runs_pygs_code_or_says_why_not():
    data, conv = graph(), rgat()
    given = data.x, data.edge_index, data.edge_type
    expected = conv(*given)
    accelerate(conv).register_message_forward_hook(lambda *_: None)
    assert torch.equal(conv(*given), expected)
    with pytest.raises(InputError, match="a hook watches"):
        conv(*given, edge_keep=data.edge_type > 0)


@pytest.mark.parametrize(("relation", "message"), [(5, "num_relations=6"), (-1, "every edge")])
def test_rgat_names_a_bad_relation(relation, message):
    data = graph()
    with pytest.raises(InputError, match=message):
        accelerate(rgat())(data.x, data.edge_index, torch.full_like(data.edge_type, relation))


def typed(cls, data, width=WIDTH, **options):
    return shaken(cls(WIDTH, width, data.metadata(), heads=2, **options))


def as_adj_t(edges, data):
    sizes = {name: len(x) for name, x in data.x_dict.items()}
    return {
        k: to_torch_csr_tensor(e.flip(0), size=(sizes[k[2]], sizes[k[0]])) for k, e in edges.items()
    }


EDGES = {
    "all": lambda edges, _: edges,
    "one type absent": lambda edges, _: dict(list(edges.items())[1:]),
    "one type empty": lambda edges, _: {
        k: e[:, : 12 * ("sees" not in k)] for k, e in edges.items()
    },
    "sparse": as_adj_t,
}


@hetero
@pytest.mark.parametrize("change", EDGES)
@pytest.mark.parametrize("width", [WIDTH, 6])
@seeded(2)
def test_hetero_layer_is_pygs(cls, change, width, seed):
    torch.manual_seed(seed)
    data = hetero_graph()
    edges, x = EDGES[change](data.edge_index_dict, data), data["peak"].x.requires_grad_()
    conv = typed(cls, data, width)
    assert_like_pyg(conv, lambda conv: joined(conv(data.x_dict, edges)), tensors=[x])
    assert_like_pyg(conv, lambda conv: conv(data.x_dict, edges)["peak"])


@hetero
def test_edge_types_in_another_order_mean_what_they_do_in_pyg(cls):
    data = hetero_graph()
    edges = dict(reversed(data.edge_index_dict.items()))
    assert_like_pyg(typed(cls, data), lambda conv: joined(conv(data.x_dict, edges)))


@hetero
def test_lazy_layer_gets_pygs_weights_and_types(cls):
    data, found = hetero_graph(), []
    x_dict = {name: x.float() for name, x in data.x_dict.items()}
    edges = dict(list(data.edge_index_dict.items())[:2])  # Nothing enters a peak.
    for change in (lambda conv: conv, accelerate):
        torch.manual_seed(0)
        found.append(change(cls(-1, 6, data.metadata(), heads=2))(x_dict, edges))
    assert_close(*found)
    assert list(found[0]) == list(found[1])


def test_han_returns_pygs_semantic_weights():
    data = hetero_graph()
    conv, given = typed(HANConv, data), (data.x_dict, data.edge_index_dict, True)
    assert_close(accelerate(deepcopy(conv))(*given), conv(*given))


@hetero
def test_hetero_layer_compiles_and_follows_autocast(cls):
    data = hetero_graph()
    eager = typed(cls, data).float()
    given = {name: x.float() for name, x in data.x_dict.items()}, data.edge_index_dict
    conv = accelerate(deepcopy(eager))
    assert_close(torch.compile(conv, backend="eager", fullgraph=True)(*given), eager(*given))
    with torch.autocast("cpu"):
        assert_close(conv(*given), eager(*given), atol=0.3, rtol=0.1)


@hetero
def test_hetero_layer_says_what_it_cannot_do(cls):
    data = hetero_graph()
    conv = typed(cls, data)
    with pytest.raises(InputError, match="a list of edges for each type"):
        accelerate(conv, biases=[RelationBias(3)])
    assert "reversed" in fusion_report(typed(cls, data, flow="target_to_source"))[""]
    expected = conv(data.x_dict, data.edge_index_dict)
    with accelerate(conv).register_message_forward_hook(lambda *_: None):
        assert_close(conv(data.x_dict, data.edge_index_dict), expected)
        assert last_path().backend == "message"
    data["drains"].edge_index[0, 3] = 4
    with pytest.raises(InputError, match=r"'drains'.*Edge 3 .* source 4"):
        conv(data.x_dict, data.edge_index_dict)


class Normed:
    """A mixin with a parameter and a forward of its own."""

    def __init__(self):
        super().__init__(WIDTH, 4, heads=2)
        self.norm = torch.nn.LayerNorm(WIDTH)

    def forward(self, x, edge_index):
        return x + super().forward(self.norm(x), edge_index)


class NormedGAT(Normed, GATConv):
    pass


class NormedGATv2(Normed, GATv2Conv):
    pass


class NormedTransformer(Normed, TransformerConv):
    pass


@pytest.mark.parametrize("cls", [NormedGAT, NormedGATv2, NormedTransformer])
def test_subclass_keeps_its_own_code(cls):
    data, conv = graph(), shaken(cls())
    assert_like_pyg(conv, lambda conv: conv(data.x, data.edge_index))
    expected = conv(data.x, data.edge_index)
    accelerate(conv)
    for copied in (deepcopy(conv), pickle.loads(pickle.dumps(conv))):
        assert isinstance(copied, cls)
        assert fusion_report(copied) == {"": "fused"}
        assert_close(copied(data.x, data.edge_index), expected)
        with copied.register_message_forward_hook(lambda *_: None):
            assert_close(copied(data.x, data.edge_index), expected)
    assert fusion_report(cls()) != {"": "fused"}
    with pytest.raises(InputError, match="may change its arguments"):
        score_breakdown(conv, data.x, data.edge_index)


class Bypassing(GATConv):
    def forward(self, x, edge_index):
        return GATConv.forward(self, x, edge_index)


class Tempered(TransformerConv):
    temperature = 2.0


@pytest.mark.parametrize(
    ("cls", "reason"), [(Bypassing, "does not call super"), (Tempered, "called temperature")]
)
def test_subclass_that_would_not_run_as_it_did_is_left(cls, reason):
    with pytest.warns(UserWarning, match=reason):
        assert type(accelerate(cls(WIDTH, 4))) is cls
