"""``trim_to_layer`` for the biases' inputs. A sampler puts the outermost hop last."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from graphattn.bias.inputs import is_edge_input


class Counts(NamedTuple):
    nodes: int
    edges: int


def trimmed(inputs: Mapping[str, Any], sampled: Counts, left: Counts) -> dict[str, Any]:
    """The inputs of a sampled batch, cut to the nodes and edges that are left.

    An input of any other length stays whole, so that the layer reports it.
    """
    cut = dict(inputs)
    for name, value in inputs.items():
        if isinstance(value, Tensor) and value.dim() > 0:
            kind = int(is_edge_input(name, value))
            if value.size(0) == sampled[kind]:
                cut[name] = value[: left[kind]]
    return cut
