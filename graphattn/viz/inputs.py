"""What the layers return, checked and turned into arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphattn.errors import InputError, check_count
from graphattn.nn.core.adjacency import is_sparse, read_edges

MAX_HEADS = 16
Head = int | str | None


@dataclass(frozen=True)
class Attention:
    """Distinct edges from ``source`` to ``target``, and ``[E, panels]`` weights."""

    source: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    titles: list[str]

    def __len__(self) -> int:
        return len(self.source)

    def where(self, keep: np.ndarray) -> "Attention":
        return replace(
            self, source=self.source[keep], target=self.target[keep], weights=self.weights[keep]
        )

    def heaviest(self, count: int) -> tuple["Attention", str]:
        """At most ``count`` edges, and a headline that says so if others were left out."""
        if len(self) <= count:
            return self, ""
        keep = np.sort(np.argsort(-self.weights.max(1), kind="stable")[:count])
        return self.where(keep), f"The heaviest {count:,} of {len(self):,} edges"


def read_attention(attention: Any, node: Any, head: Head) -> Attention:
    """The edges into ``node``, or all. Parallel edges become one, with the sum of their weights."""
    edge_index, weights = _pair(attention)
    source, target = edge_index
    if node is not None:
        keep = edges_into(node, target)
        source, target, weights = source[keep], target[keep], weights[keep]
    weights, titles = by_head(weights, head)
    (target, source), place = np.unique([target, source], axis=1, return_inverse=True)
    summed = np.zeros((len(source), weights.shape[1]))
    np.add.at(summed, place.ravel(), weights)
    return Attention(source, target, summed, titles)


def _pair(attention: Any) -> tuple[np.ndarray, np.ndarray]:
    is_pair = isinstance(attention, tuple | list) and len(attention) == 2
    if not is_pair or isinstance(attention[1], tuple):
        raise InputError(
            "attention must be (edge_index, weights). Get it with: "
            "out, attention = conv(x, edge_index, return_attention_weights=True)."
        )
    graph, weights = attention
    sizes = (graph.size(1), graph.size(0)) if is_sparse(graph) else (0, 0)
    edge_index = read_edges(graph, "source_to_target", sizes).index.cpu().long().numpy()
    weights = checked_weights(weights)
    if weights.ndim not in (1, 2) or len(weights) != edge_index.shape[1]:
        raise InputError(
            f"weights has shape {list(weights.shape)}, but there are {edge_index.shape[1]:,} "
            "edges. Pass the edge_index that the layer returned with them: it may add self-loops."
        )
    if edge_index.min() < 0:
        raise InputError(f"edge_index holds {edge_index.min()}, but nodes are numbered from 0.")
    return edge_index, weights.reshape(len(weights), -1)


def array(name: str, values: Any) -> np.ndarray:
    """Numbers from a tensor of any type and device, an array or a list."""
    try:
        if isinstance(values, Tensor):
            return values.detach().cpu().to(torch.float64).numpy()
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        kind = type(values).__name__
        raise InputError(f"{name} must be a tensor of numbers, but it is a {kind}.") from error


def finite(name: str, values: Any) -> np.ndarray:
    values = array(name, values)
    if not values.size:
        raise InputError(f"{name} is empty, so there is nothing to draw.")
    if not np.isfinite(values).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0].tolist()
        raise InputError(
            f"{name}{place} is {np.atleast_1d(values)[tuple(place)]}, which cannot be drawn. Look "
            "for NaN in the inputs, or for training that diverged."
        )
    return values


def checked_weights(weights: Any) -> np.ndarray:
    weights = finite("weights", weights)
    if weights.min() < 0:
        raise InputError(
            f"weights holds {weights.min():.3g}, but attention is never negative. Pass the weights "
            "after the softmax, or draw scores with plot_breakdown."
        )
    return weights


def by_head(values: np.ndarray, head: Head) -> tuple[np.ndarray, list[str]]:
    """From heads on the last axis to panels there, and the panels' titles."""
    heads = values.shape[-1]
    if head is None:
        if heads > MAX_HEADS:
            raise InputError(
                f"There are {heads} heads, and a figure has room for {MAX_HEADS}. Pass head=0, "
                "say, or head='mean'."
            )
        return values, [f"head {each}" for each in range(heads)] if heads > 1 else [""]
    if isinstance(head, str):
        if head != "mean":
            raise InputError(f"head is {head!r}, but it must be a head's number, 'mean' or None.")
        return values.mean(-1, keepdims=True), [f"mean of {heads} heads" if heads > 1 else ""]
    if (head := check_count("head", head, least=0)) >= heads:
        raise InputError(f"head is {head}, but the heads are numbered 0 to {heads - 1}.")
    return values[..., head : head + 1], [f"head {head}"]


def edges_into(node: Any, target: np.ndarray) -> np.ndarray:
    """A mask of the edges that enter ``node``, which is one node or several."""
    nodes = np.atleast_1d(node.cpu() if isinstance(node, Tensor) else node)
    if nodes.dtype.kind not in "iu" or nodes.ndim != 1 or not nodes.size:
        raise InputError(
            f"node is {node!r}, but it must be a node's number, or a list of them. "
            "names.index(name) gives a name's number."
        )
    keep = np.isin(target, nodes)
    if not keep.any():
        raise InputError(
            f"No edge enters node {nodes[0]}, so it attends to nothing. Choose another, such as "
            f"{target[0]}."
        )
    return keep
