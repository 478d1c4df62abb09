"""Statements from PyG's ``Data`` or ``HeteroData``."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from graphattn.errors import InputError
from graphattn.kg.convert.to_pyg import MASK_SUFFIX
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Collector, Statements, merge
from graphattn.kg.truths import checked, or_certain


def from_data(data: Data | HeteroData) -> Statements:
    if isinstance(data, HeteroData):
        return _from_hetero_data(data)
    if not isinstance(data, Data):
        raise InputError(f"Expected a Data or a HeteroData, but got a {type(data).__name__}.")
    entities = _node_names(data, "")
    heads, tails = _edges(data, len(entities), len(entities))
    types, relations = _edge_types(data, len(heads))
    numbers = _numbers(data, entities, getattr(data, "property_names", {}))
    triples, truths = np.stack([heads, types, tails], axis=1), _truths(data, len(heads))
    if truths is not None:
        truths = np.concatenate([truths, or_certain(None, len(numbers.attributes))])
    return replace(numbers, relations=relations, triples=triples, truths=truths)


def _from_hetero_data(data: HeteroData) -> Statements:
    names = {kind: _node_names(data[kind], f"{kind}/") for kind in data.node_types}
    property_names = getattr(data, "property_names", {})
    parts = [_numbers(data[kind], names[kind], property_names) for kind in names]
    for (source, key, target), store in data.edge_items():
        for kind in {source, target} - names.keys():
            raise InputError(f"The node type {kind!r} has no size. Set data[{kind!r}].num_nodes.")
        heads, tails = _edges(store, len(names[source]), len(names[target]))
        # Only the nodes in use are named: a graph may have thousands of edge types.
        (used_heads, heads), (used_tails, tails) = (
            np.unique(ends, return_inverse=True) for ends in (heads, tails)
        )
        entities = [names[source][i] for i in used_heads] + [names[target][i] for i in used_tails]
        rows = np.stack([heads, np.zeros_like(heads), tails + len(used_heads)], axis=1)
        relation = getattr(data, "relation_names", {}).get(key, key)
        parts.append(Statements(entities, [relation], rows, truths=_truths(store, len(rows))))
    return merge(parts or [Collector().finish()])


def _node_names(store: Any, prefix: str) -> list[str]:
    size = store.num_nodes or 0
    if "node_name" not in store:
        return [f"{prefix}{i}" for i in range(size)]
    names = list(map(str, store["node_name"]))
    if len(names) != size or len(set(names)) != size:
        raise InputError(
            f"node_name has {len(set(names))} distinct names, but there are {size} nodes. "
            "Give each node a name of its own."
        )
    return names


def _edges(store: Any, sources: int, targets: int) -> tuple[np.ndarray, np.ndarray]:
    if "edge_index" not in store:
        if "adj_t" in store:
            raise InputError("The graph has adj_t, but from_data reads edge_index. Set that.")
        return np.empty(0, np.int64), np.empty(0, np.int64)
    edge_index = _integers(store["edge_index"], "edge_index")
    if edge_index.ndim != 2 or len(edge_index) != 2:
        raise InputError(f"edge_index has shape {list(edge_index.shape)}, but must be [2, E].")
    for ends, size in zip(edge_index, (sources, targets), strict=True):
        for bad in ends[(ends < 0) | (ends >= size)][:1]:
            raise InputError(f"edge_index has node {bad}, but there are {size}. Set num_nodes.")
    return edge_index[0], edge_index[1]


def _edge_types(data: Data, edges: int) -> tuple[np.ndarray, list[str]]:
    if "edge_type" not in data:
        return np.zeros(edges, np.int64), ["edge"] if edges else []
    types = _integers(data.edge_type, "edge_type")
    if types.shape != (edges,):
        raise InputError(f"edge_type has shape {list(types.shape)}, but there are {edges} edges.")
    if edges and types.min() < 0:
        raise InputError(f"edge_type has {types.min()}, which is no relation. Drop those edges.")
    names = getattr(data, "relation_names", {})
    names = names if isinstance(names, dict) else dict(enumerate(names))
    size = max(len(names), int(types.max(initial=-1)) + 1)
    return types, [str(names.get(i, i)) for i in range(size)]


def _truths(store: Any, edges: int) -> np.ndarray | None:
    return checked(_as_written(store["edge_truth"]), edges) if "edge_truth" in store else None


def _as_written(values: Tensor) -> np.ndarray:
    """As float64. By way of its text, a float32 0.1 is 0.1, and not 0.10000000149."""
    exact = values if values.dtype == torch.float64 else values.float()
    distinct, places = np.unique(exact.detach().cpu().numpy(), return_inverse=True)
    return distinct.astype(str).astype(float)[places]


def _integers(tensor: Tensor, name: str) -> np.ndarray:
    if tensor.is_floating_point():
        raise InputError(f"{name} is {tensor.dtype}, but must hold integers.")
    plain = tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor  # An EdgeIndex.
    return plain.cpu().to(torch.int64).numpy()


def _numbers(store: Any, entities: list[str], property_names: dict[str, str]) -> Statements:
    """``entities``, in order, with the numbers that ``to_data`` put on them."""
    collector = Collector(entities)
    for key, predicate in property_names.items():
        if key in store and key + MASK_SUFFIX in store:
            nodes = store[key + MASK_SUFFIX].nonzero().flatten()
            for node, value in zip(nodes.tolist(), _as_written(store[key][nodes]), strict=True):
                collector.add(entities[node], predicate, Literal.of(value))
    return collector.finish()
