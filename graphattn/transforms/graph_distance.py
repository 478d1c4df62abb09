"""Widen a graph to the pairs within a few hops, and note how far apart each is."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from graphattn.errors import InputError, check_count
from graphattn.ops import memory
from graphattn.ops.arguments import plain_edge_index
from graphattn.ops.values import check_edges
from graphattn.transforms.edge_inputs import kept_edges, neutral_value, with_neutral_rows
from graphattn.transforms.virtual_node import VIRTUAL, add_virtual_nodes

_ALWAYS_PER_EDGE = ("edge_type", "edge_attr", "edge_weight", "edge_keep", "edge_bias")
_ALWAYS_PER_NODE = ("x", "pos", "z", "elevation", "n_id")
_LONGEST_PATH = 20  # Without max_distance. It is fixed, so that any graphs can be batched.
_LONGEST_WALK = 1000


class AddGraphDistance(BaseTransform):
    """Joins all pairs within ``max_distance`` hops, self pairs too, and sets ``edge_distance``.

    The distance of the pair ``j -> i`` is the shortest directed path from ``j`` to ``i``. The
    original edges stay first, parallel ones included. No path runs over an edge that ``edge_keep``
    removes. New pairs get ``edge_type = -1``, a weight of 1, an id of -1, and zeros in the other
    edge attributes. Put it last in a ``Compose``: a later transform that merges or mirrors edges
    would spoil the distances.

    >>> data = AddGraphDistance(2)(Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3))
    >>> data.edge_index.tolist(), data.edge_distance.tolist()
    ([[0, 1, 0, 0, 1, 2], [1, 2, 0, 2, 1, 2]], [1, 1, 0, 2, 0, 0])

    Args:
        max_distance: ``None`` joins all pairs of each graph, with -1 for the unreachable ones.
        max_pairs: A result with more pairs is refused. Each takes 24 bytes, plus its attributes.
            It cannot be raised past 2**31 - 1.
        edge_attrs: Further attributes with a row per edge. Those with the word ``edge`` in their
            name, and ``e_id``, need no mention.
        paths: Also set ``edge_path``, for ``PathBias``: ``[pairs, max_distance]`` edge types along
            a shortest path, padded with -1. With no ``max_distance``, its first 20 steps.
        random_walks: Also set ``edge_walks``, for ``RandomWalkBias``: ``[pairs, random_walks]``,
            the probability that a walk from the source is at the target after 0, 1, ... steps.
            ``node_walks`` has that of being back, for each node. A step takes any edge that leaves
            a node, all equally likely. ``max_pairs`` also bounds the walks' reach and memory.
        virtual_node: Give each graph a last node, which ``virtual_node_mask`` marks. It is joined
            to all in both directions at ``edge_distance = -2``, and lies on no path.
        node_attrs: Further attributes in which the virtual node needs a row. ``x``, ``pos``,
            ``z``, ``elevation``, ``n_id``, ``y`` and those with the word ``node`` or ``mask`` in
            their name need no mention.
    """

    def __init__(
        self,
        max_distance: int | None,
        *,
        max_pairs: int = 50_000_000,
        edge_attrs: Sequence[str] | None = None,
        paths: bool = False,
        random_walks: int | None = None,
        virtual_node: bool = False,
        node_attrs: Sequence[str] | None = None,
    ) -> None:
        self.paths, self.virtual_node = paths, virtual_node
        self.node_attrs = [node_attrs] if isinstance(node_attrs, str) else node_attrs
        self.edge_attrs = [edge_attrs] if isinstance(edge_attrs, str) else edge_attrs
        if max_distance is not None:
            max_distance = check_count("max_distance", max_distance)
        if random_walks is not None and check_count("random_walks", random_walks) > _LONGEST_WALK:
            raise InputError(f"random_walks is {random_walks}. Pass at most {_LONGEST_WALK}.")
        self.max_distance, self.random_walks = max_distance, random_walks
        self.max_pairs = min(check_count("max_pairs", max_pairs), 2**31 - 1)

    def forward(self, data: Data) -> Data:
        _check_data(data)
        edge_index, num_nodes = plain_edge_index(data.edge_index), data.num_nodes
        check_edges(edge_index, num_nodes, num_nodes)
        attributes = _edge_attributes(data, self.edge_attrs)
        edges = edge_index.cpu().long().contiguous()
        keep = kept_edges(data.get("edge_keep"), data.get("edge_bias"))
        walked = edges if keep is None else edges[:, keep.cpu()].contiguous()
        graph_start = _graph_starts(data, edges)
        pairs, distance = self._widen(edges, walked, graph_start)
        of_pairs = {"edge_path": self._paths(data, pairs, keep)} if self.paths else {}
        if self.random_walks:
            of_pairs["edge_walks"], returns = self._walks(pairs, walked, graph_start)
            data.node_walks = returns.to(edge_index.device)
        attributes = [key for key in attributes if key not in of_pairs]
        if self.virtual_node:
            node_attrs = _node_attributes(data, self.node_attrs, attributes, len(graph_start) - 1)
            joining = add_virtual_nodes(data, graph_start, node_attrs)
            renumbered = (~data.virtual_node_mask.cpu()).nonzero().squeeze(1)
            pairs = torch.cat([renumbered[pairs], joining], dim=1)
            distance = F.pad(distance, (0, joining.size(1)), value=VIRTUAL)
            self._check_size(pairs.size(1))

        for key, rows in of_pairs.items():
            rows = with_neutral_rows(key, rows, pairs.size(1) - len(rows))
            data[key] = rows.to(edge_index.device)
        for key in attributes:
            data[key] = _padded(data, key, pairs.size(1) - edges.size(1))
        data.edge_index = pairs.to(edge_index)
        data.edge_distance = distance.to(edge_index.device)
        if hasattr(data, "_slice_dict"):  # Splitting this batch would silently drop the new pairs.
            del data._slice_dict
        return data

    def _widen(
        self, edges: Tensor, walked: Tensor, graph_start: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        from graphattn.transforms import search  # Numba loads with it.

        num_edges, num_nodes = edges.size(1), int(graph_start[-1])
        all_pairs = self.max_distance is None
        self._check_size(
            int((np.diff(graph_start) ** 2).sum()) if all_pairs else max(num_nodes, num_edges)
        )
        query = (
            *search.group_by_source(walked[0].numpy(), walked[1].numpy(), num_nodes),
            graph_start,
            min(self.max_distance or num_nodes, num_nodes),
            all_pairs,
            self.max_pairs - num_edges,
        )
        found = np.empty((3, 8 * (num_edges + num_nodes)), np.int32)  # Usually room enough.
        count = search.find_new_pairs(*query, *found)
        self._check_size(num_edges + count)
        if count > found.shape[1]:
            found = np.empty((3, count), np.int32)
            search.find_new_pairs(*query, *found)

        pairs = memory.empty(2, num_edges + count, dtype=torch.long)
        distance = memory.empty(num_edges + count, dtype=torch.long)
        pairs[:, :num_edges], distance[:num_edges] = edges, edges[0] != edges[1]
        new = torch.from_numpy(found[:, :count])
        pairs[:, num_edges:], distance[num_edges:] = new[:2], new[2]
        return pairs, distance

    def _paths(self, data: Data, pairs: Tensor, keep: Tensor | None) -> Tensor:
        """An original edge is its own path, even beside a parallel one of another type."""
        from graphattn.transforms import search

        types = data.get("edge_type")
        if (
            not isinstance(types, Tensor)
            or types.is_floating_point()
            or types.shape[1:] not in ((), (1,))
        ):
            raise InputError("paths=True needs data.edge_type: a tensor with an integer per edge.")
        types, count = types.cpu().flatten().long().numpy(), data.num_edges
        source, target = pairs.numpy()
        walked = np.arange(count) if keep is None else np.flatnonzero(keep.cpu().numpy())
        paths = np.full((len(source), self.max_distance or _LONGEST_PATH), -1, np.int32)
        paths[:count, 0] = np.where(source[:count] != target[:count], types, -1)
        start, edge_ids = search.group_by_source(source[walked], walked, data.num_nodes)
        longest, new = self.max_distance or data.num_nodes, slice(count, None)
        search.find_paths(
            start, edge_ids, target, types, longest, source[new], target[new], paths[new]
        )
        return torch.from_numpy(paths)

    def _walks(self, pairs: Tensor, walked: Tensor, graph_start: np.ndarray) -> tuple[Tensor, ...]:
        """``edge_walks`` and ``node_walks``."""
        from graphattn.transforms import search

        num_nodes, length = int(graph_start[-1]), self.random_walks or 1
        graph = search.group_by_source(walked[0].numpy(), walked[1].numpy(), num_nodes)
        nowhere = np.empty((3, 0), np.int32)
        query = *graph, graph_start, length - 1, False, self.max_pairs
        room = (pairs.size(1) + num_nodes) * length // 6  # Six numbers take the bytes of a pair.
        if room > self.max_pairs or search.find_new_pairs(*query, *nowhere) > self.max_pairs:
            raise InputError(
                f"The walks of {self!r} would reach more than max_pairs={self.max_pairs:,} pairs, "
                "or take more memory than those. Use a smaller random_walks, apply it to sampled "
                "subgraphs, or raise max_pairs."
            )
        source, target = pairs.numpy()
        by_source = search.group_by_source(source, np.arange(len(source)), num_nodes)
        walks, returns = (np.zeros((n, length), np.float32) for n in (len(source), num_nodes))
        search.walk_at_random(*graph, *by_source, target, walks, returns)
        return torch.from_numpy(walks), torch.from_numpy(returns)

    def _check_size(self, pairs: int) -> None:
        if pairs > self.max_pairs:
            raise InputError(
                f"{self!r} would make more than max_pairs={self.max_pairs:,} pairs. Use a smaller "
                "max_distance, apply it to sampled subgraphs, or raise max_pairs (24 bytes a pair)."
            )

    def __repr__(self) -> str:
        chosen = {name: getattr(self, name) for name in ("paths", "random_walks", "virtual_node")}
        options = "".join(f", {name}={value}" for name, value in chosen.items() if value)
        return f"{type(self).__name__}(max_distance={self.max_distance}{options})"


def _check_data(data: Any) -> None:
    if not isinstance(data, Data):
        raise InputError(
            f"AddGraphDistance takes a Data object, not {type(data).__name__}. For a HeteroData, "
            "call to_homogeneous() first, and fill in the NaN that it writes for missing features."
        )
    if data.edge_index is None:
        raise InputError(
            "The data has no edge_index. Apply AddGraphDistance before ToSparseTensor."
        )
    if "edge_distance" in data:
        raise InputError(
            "The data already has an edge_distance. Apply AddGraphDistance once, to the original "
            "edges, or rename that attribute."
        )


def _graph_starts(data: Data, edges: Tensor) -> np.ndarray:
    """The first node of each graph of a batch, and the end of the last."""
    if data.batch is None:
        return np.array([0, data.num_nodes], np.int64)
    batch = data.batch.cpu().numpy()
    source, target = edges.numpy()
    fits = batch.shape == (data.num_nodes,) and (np.diff(batch) >= 0).all()
    if not fits or (batch[source] != batch[target]).any():
        raise InputError(
            "data.batch must give each node's graph, in ascending order, and no edge may join two "
            "graphs. If it means something else, rename it."
        )
    return np.array([0, *np.flatnonzero(np.diff(batch)) + 1, data.num_nodes], np.int64)


def _edge_attributes(data: Data, listed: Sequence[str] | None) -> list[str]:
    """By name. PyG goes by length, which a graph-level attribute matches in some graphs."""
    keys = []
    for key, value in data.items():
        if key in ("y", "ptr") or "edge_label" in key or key.endswith("edge_index"):
            continue
        rows = _num_rows(data, key, value)
        if key in (*_ALWAYS_PER_EDGE, *(listed or ())) and rows != data.num_edges:
            raise InputError(
                f"{key} has {rows} rows, but there are {data.num_edges} edges. Give it one row per "
                "edge."
            )
        if rows != data.num_edges:
            continue
        if key == "e_id" or key in (listed or ()) or "edge" in key.split("_"):
            keys.append(key)
        elif listed is None and rows not in (0, 1, data.num_nodes, getattr(data, "num_graphs", 1)):
            warnings.warn(
                f"AddGraphDistance leaves {key!r} as it is, although it has as many rows as there "
                f"are edges. Pass edge_attrs=[{key!r}] if it has one per edge, or else [].",
                stacklevel=4,
            )
    return keys


def _node_attributes(
    data: Data, listed: Sequence[str] | None, per_edge: list[str], num_graphs: int
) -> list[str]:
    """By name, as for the edges. ``y`` counts unless it has as many rows as there are graphs."""
    keys = []
    for key, value in data.items():
        is_other = key in ("batch", "ptr", *per_edge) or "index" in key or "edge_label" in key
        if is_other or _num_rows(data, key, value) != data.num_nodes:
            continue
        is_named = key in (*_ALWAYS_PER_NODE, *(listed or ())) or {"node", "mask"} & {
            *key.split("_")
        }
        if is_named or (key == "y" and data.num_nodes != num_graphs):
            keys.append(key)
        elif data.num_nodes != num_graphs and listed is None:
            warnings.warn(
                f"AddGraphDistance gives the virtual node no row in {key!r}, although it has as "
                f"many rows as there are nodes. Pass node_attrs=[{key!r}] if it has one per node, "
                "or else [].",
                stacklevel=4,
            )
    return keys


def _num_rows(data: Data, key: str, value: Any) -> int | None:
    if isinstance(value, (list, tuple)):
        return len(value)
    if isinstance(value, (Tensor, np.ndarray)) and value.ndim:
        dim = data.__cat_dim__(key, value)
        return value.shape[dim] if isinstance(dim, int) else None
    return None


def _padded(data: Data, key: str, count: int) -> Any:
    value, fill = data[key], neutral_value(key)
    if isinstance(value, (list, tuple)):
        return [*value, *[fill] * count]
    dim = data.__cat_dim__(key, value)
    if isinstance(value, Tensor):
        return with_neutral_rows(key, value, count, dim)
    shape = list(value.shape)
    shape[dim] = count
    return np.concatenate([value, np.full(shape, fill, np.int8 if fill < 0 else value.dtype)], dim)
