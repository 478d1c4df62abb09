"""Awkward graphs and every form of the operation, shared by the tests of all backends."""

import torch

from graphattn.ops import graph_attention


def random_edges(num_sources, num_targets, num_edges):
    sources = torch.randint(max(num_sources, 1), (num_edges,))
    return torch.stack([sources, torch.randint(max(num_targets, 1), (num_edges,))])


def hub(num_edges):
    """Node 1 receives ``num_edges`` edges, and node 2 sends half of them."""
    edges = random_edges(9, 9, num_edges + 20)
    edges[1, :num_edges] = 1
    edges[0, : num_edges // 2] = 2
    return edges[:, torch.randperm(edges.size(1))], 9, 9


# Each gives (edge_index, number of sources, number of targets).
GRAPHS = {
    "random": lambda: (random_edges(12, 12, 70), 12, 12),
    "no edges": lambda: (random_edges(4, 4, 0), 4, 4),
    "no nodes": lambda: (random_edges(0, 0, 0), 0, 0),
    "one edge": lambda: (torch.tensor([[1], [0]]), 2, 2),
    "first and last isolated": lambda: (random_edges(5, 5, 20) + 1, 7, 7),
    "self loops": lambda: (torch.arange(5).repeat(2, 1), 5, 5),
    "parallel edges": lambda: (random_edges(4, 4, 6).repeat(1, 3), 4, 4),
    "more sources": lambda: (random_edges(11, 3, 30), 11, 3),
    "more targets": lambda: (random_edges(3, 11, 30), 3, 11),
    "int32": lambda: (random_edges(6, 6, 25).int(), 6, 6),
    "transposed storage": lambda: (random_edges(6, 6, 25).t().contiguous().t(), 6, 6),
}

FORMS = {
    "plain": dict(bias=None),
    "bias per head": dict(),
    "bias column": dict(bias="column"),
    "bias vector": dict(bias="vector"),
    "bias alone": dict(score=None),
    "mean": dict(score=None, bias=None),
    "odd channels": dict(heads=3, kv_heads=3, channels=5, value_channels=7),
    "one channel": dict(heads=1, kv_heads=1, channels=1, value_channels=1),
    "grouped heads": dict(heads=6, kv_heads=2),
    "one key head": dict(heads=4, kv_heads=1),
    "dropout": dict(dropout=0.4),
    "edge features": dict(features=3),
    "edge keys": dict(features=3, edge_value=False),
    "edge values": dict(features=3, score=None),
    "everything": dict(heads=4, kv_heads=2, value_channels=3, features=5, dropout=0.3),
    "relations": dict(relations=3),
    "relation values": dict(relations=40, score=None),
    "relations and everything": dict(
        heads=4, kv_heads=2, value_channels=3, features=5, dropout=0.3, relations=3
    ),
    "additive": dict(score="additive"),
    "additive edge keys": dict(score="additive", features=3, edge_value=False),
    "additive, all sizes equal": dict(score="additive", heads=4, kv_heads=4, features=4),
    "relations, all sizes equal": dict(heads=4, kv_heads=4, features=4, relations=3),
    "additive everything": dict(score="additive", heads=4, kv_heads=2, features=2, dropout=0.3),
    "own keys": dict(edge_k=2),
    "own values": dict(edge_v=2, score=None),
    "own everything": dict(
        heads=6, value_channels=3, features=5, dropout=0.3, relations=3, edge_k=3, edge_v=1
    ),
    "additive, own everything": dict(
        score="additive", heads=6, features=2, dropout=0.3, edge_k=3, edge_v=6
    ),
}


def arguments(
    graph,
    *,
    heads=2,
    kv_heads=2,
    channels=4,
    value_channels=4,
    score="dot",
    bias="heads",
    features=0,
    edge_value=True,
    relations=0,
    edge_k=0,
    edge_v=0,
    dropout=0.0,
    dtype=torch.float32,
    device="cpu",
):
    """Random keyword arguments for ``graph_attention``. ``edge_k`` and ``edge_v`` count heads."""
    edge_index, num_sources, num_targets = graph
    num_edges = edge_index.size(1)
    shapes = {"v": (num_sources, kv_heads, value_channels)}
    if score:
        shapes |= {"q": (num_targets, heads, channels), "k": (num_sources, kv_heads, channels)}
    if score == "additive":
        shapes["att"] = (heads, channels)
    if bias:
        shapes["bias"] = (num_edges, *{"heads": (heads,), "column": (1,), "vector": ()}[bias])
    if features:
        shapes["edge_attr"] = (num_edges, features)
        if score:
            shapes["edge_key"] = (kv_heads, channels, features)
        if edge_value:
            shapes["edge_value"] = (kv_heads, value_channels, features)
    if relations:
        shapes["relation_value"] = (relations, kv_heads, value_channels)
        if score == "dot":
            shapes["relation_key"] = (relations, kv_heads, channels)
    if edge_k and score:
        shapes["edge_k"] = (num_edges, edge_k, channels)
    if edge_v:
        shapes["edge_v"] = (num_edges, edge_v, value_channels)
    given = {name: torch.randn(shape).to(device, dtype) for name, shape in shapes.items()}
    if relations:
        given["edge_type"] = torch.randint(-1, relations, (num_edges,)).to(device)
    given |= {"edge_index": edge_index.to(device), "num_targets": num_targets}
    if dropout:
        given |= {"dropout": dropout, "seed": torch.randint(2**31, (2,)).to(device)}
    return {"q": None, "k": None} | given


def is_float(value):
    return torch.is_tensor(value) and value.is_floating_point()


def results(given, function=graph_attention, **options):
    """The output, the weights, and every gradient of a fixed random loss on both."""
    leaves = {name: t.detach().requires_grad_() for name, t in given.items() if is_float(t)}
    out, weights = function(**given | leaves, return_weights=True, **options)
    generator = torch.Generator().manual_seed(1)
    loss = sum(
        (t * torch.randn(t.shape, generator=generator).bfloat16().to(t)).sum()
        for t in (out, weights)
    )
    grads = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
    return {"out": out, "weights": weights} | dict(zip(leaves, grads, strict=True))


# The largest error allowed, as a share of the largest value of each tensor.
TOLERANCE = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def assert_same(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        size = max(wanted.abs().max().item(), 1.0) if wanted.numel() else 1.0
        torch.testing.assert_close(
            actual[name].to(wanted),
            wanted,
            rtol=0,
            atol=tolerance * size,
            msg=lambda message, name=name: f"{name}: {message}",
        )


def assert_masked_edges_are_absent(form, backend, device="cpu"):
    """Source 0, target 0 and the features of their edges hold NaN, and those edges are masked."""
    given = arguments(hub(200), **form | dict(dropout=0.0), device=device)
    masked = (given["edge_index"] == 0).any(0)
    per_edge = {"bias", "edge_attr", "edge_type", "edge_k", "edge_v"} & given.keys()
    absent = given | {name: given[name][~masked] for name in per_edge}
    absent["edge_index"] = given["edge_index"][:, ~masked]
    for name, rows in (
        dict.fromkeys(per_edge - {"edge_type"}, masked) | dict(q=0, k=0, v=0)
    ).items():
        if given.get(name) is not None:
            given[name] = given[name].clone()
            given[name][rows] = -torch.inf if name == "bias" else torch.nan

    def without_masked(**given):
        out, weights = graph_attention(**given)
        assert not weights[masked].any()
        return out, weights[~masked]

    actual, expected = results(given, without_masked, backend=backend), results(absent)
    for name in per_edge & actual.keys():
        assert not actual[name][masked].any()
        actual[name] = actual[name][~masked]
    if "att" not in given:  # It is multiplied by every query, even by one without edges.
        actual.pop("edge_key", None), expected.pop("edge_key", None)
    assert_same(actual, expected, TOLERANCE[torch.float32])


MASKED_FORMS = ["bias column", "bias alone", "everything", "additive everything", "relations"]
MASKED_FORMS += ["own everything", "additive, own everything"]


def assert_equals_reference(given, backend, tolerance=None):
    """Values and all gradients against the reference, which runs in float64."""
    dtype = given["v"].dtype
    actual = results(given, backend=backend)
    assert actual["out"].dtype == actual["weights"].dtype == dtype
    exact = {name: t.double() if is_float(t) else t for name, t in given.items()}
    assert_same(actual, results(exact, backend="reference"), tolerance or TOLERANCE[dtype])
