"""A knowledge graph as PyG's ``Data`` or ``HeteroData``.

``relation_names`` and ``property_names`` lead back to the graph's names. They are dictionaries
because PyG would slice a list that happens to be as long as the nodes or the edges.

``likely`` is ``kg.likely()``, from which come the numbers and the node types. It is ``kg`` itself
if no statement is weak.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, count
from keyword import iskeyword

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import NodeStorage

from graphattn.kg.convert.node_values import as_tensors, checked_dtype, chosen_numbers
from graphattn.kg.iris import is_blank
from graphattn.kg.names import local_name
from graphattn.kg.view import GraphView

MASK_SUFFIX = "_mask"
_UNTYPED = "entity"
_OWN_KEYS = ("node_name", "entity_id", "relation_names", "property_names", "ptr", "n_id")
_SPLITS = ("train", "val", "test")  # Their masks mean something else.


def to_data(
    kg: GraphView,
    likely: GraphView,
    numbers: Iterable[str] | None,
    fill: float,
    dtype: torch.dtype | None,
) -> Data:
    head, relation, tail = torch.from_numpy(kg.triple_array).T
    data = Data(
        edge_index=torch.stack([head, tail]),
        edge_type=relation.clone(memory_format=torch.contiguous_format),
        num_nodes=len(kg.entities),
        node_name=list(kg.entities),
        relation_names=dict(enumerate(kg.relations)),
    )
    if likely is not kg:
        data.edge_truth = _edge_truth(kg, dtype)
    for key, values, mask in _node_tensors(data, likely, numbers, fill, dtype):
        data[key], data[key + MASK_SUFFIX] = values, mask
    return data


def to_hetero_data(
    kg: GraphView,
    likely: GraphView,
    numbers: Iterable[str] | None,
    fill: float,
    dtype: torch.dtype | None,
) -> HeteroData:
    data = HeteroData()
    type_ids, type_keys = _node_types(likely)
    local_ids = torch.empty(len(kg.entities), dtype=torch.int64)
    for (i,), members in _groups(type_ids[:, None]):
        store = data[type_keys[i]]
        store.num_nodes, store.entity_id = len(members), members
        store.node_name = [kg.entities[member] for member in members.tolist()]
        local_ids[members] = torch.arange(len(members))

    for key, values, mask in _node_tensors(data, likely, numbers, fill, dtype):
        for store in data.node_stores:
            if mask[store.entity_id].any():
                store[key] = values[store.entity_id]
                store[key + MASK_SUFFIX] = mask[store.entity_id]

    taken: set[str] = set()
    relation_keys = [_unique(_identifier(name), taken) for name in kg.relations]
    data.relation_names = dict(zip(relation_keys, kg.relations, strict=True))
    head, relation, tail = torch.from_numpy(kg.triple_array).T
    truth = None if likely is kg else _edge_truth(kg, dtype)
    for (s, r, t), edges in _groups(torch.stack([type_ids[head], relation, type_ids[tail]], 1)):
        store = data[type_keys[s], relation_keys[r], type_keys[t]]
        store.edge_index = torch.stack([local_ids[head[edges]], local_ids[tail[edges]]])
        if truth is not None:
            store.edge_truth = truth[edges]
    return data


def _edge_truth(kg: GraphView, dtype: torch.dtype | None) -> Tensor:
    """No probability is rounded down to 0, which would call its triple false."""
    dtype = checked_dtype(dtype or torch.get_default_dtype())
    return torch.from_numpy(kg.triple_truth_array).clamp(min=torch.finfo(dtype).tiny).to(dtype)


def _node_tensors(
    data: Data, kg: GraphView, numbers: Iterable[str] | None, fill: float, dtype: torch.dtype | None
) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Each attribute's key, values and mask. The keys also go into ``data.property_names``."""
    taken: set[str] = set()
    for name, values in chosen_numbers(kg, numbers):
        # PyG shifts what has "index" or "batch" in its key, and takes "edge" for an edge's.
        key = re.sub("index|batch|edge", lambda word: word[0].title(), _identifier(name))
        is_reserved = hasattr(Data, key) or hasattr(NodeStorage, key) or key in _OWN_KEYS + _SPLITS
        if is_reserved or key.endswith(MASK_SUFFIX):
            key += "_value"
        key = _unique(key, taken)
        data.property_names = getattr(data, "property_names", {}) | {key: name}
        yield key, *as_tensors(values, fill, dtype)


def _node_types(kg: GraphView) -> tuple[Tensor, list[str]]:
    """Each entity's type, as an index into the keys. The rarest class is the most telling."""
    rows = kg.triple_array
    members, _, classes = rows[rows[:, 1] == kg.type_relation].T
    named = np.array([not is_blank(kg.entities[each]) for each in classes.tolist()], bool)
    members, classes = members[named], classes[named]
    order = np.lexsort((classes, np.bincount(classes)[classes]))
    typed, first = np.unique(members[order], return_index=True)
    used, type_of_typed = np.unique(classes[order][first], return_inverse=True)

    type_ids = np.zeros(len(kg.entities), np.int64)
    type_ids[typed] = type_of_typed + 1
    taken = {_UNTYPED, *_OWN_KEYS}
    keys = [_unique(_identifier(kg.entities[each]), taken) for each in used.tolist()]
    return torch.from_numpy(type_ids), [_UNTYPED, *keys]


def _groups(keys: Tensor) -> Iterator[tuple[list[int], Tensor]]:
    """Each distinct row of ``keys``, with the positions at which it stands."""
    order = torch.from_numpy(np.lexsort(keys.numpy().T[::-1]))
    if len(order):
        ordered = keys[order]
        starts = (ordered[1:] != ordered[:-1]).any(dim=1).nonzero().flatten() + 1
        for positions in order.tensor_split(starts):
            yield keys[positions[0]].tolist(), positions.clone()


def _identifier(name: str) -> str:
    """What ``to_hetero`` needs of a type: a Python name, and no double underscore."""
    key = re.sub(r"[\W_]+", "_", local_name(name)).strip("_")
    return key if key.isidentifier() and not iskeyword(key) else f"n_{key}".rstrip("_")


def _unique(key: str, taken: set[str]) -> str:
    candidates = chain([key], (f"{key}_{number}" for number in count(2)))
    free = next(candidate for candidate in candidates if candidate not in taken)
    taken.add(free)
    return free
