"""An adapter for callers that need positional arguments: PyG's ``Sequential``, ``torch.export``."""

from typing import Any

from torch.nn import Module

from graphattn.bias.base import reset_children
from graphattn.errors import InputError


class ByName(Module):
    """Calls ``module(x, edge_index, name=value, ...)``, with a name for each further argument.

    >>> from torch_geometric.nn import Sequential
    >>> from graphattn import GraphBiasAttention, RelationBias
    >>> conv = ByName(GraphBiasAttention(8, 4, biases=[RelationBias(3)]), "edge_type")
    >>> model = Sequential("x, edge_index, kind", [(conv, "x, edge_index, kind -> x")])
    """

    def __init__(self, module: Module, *names: str) -> None:
        super().__init__()
        if not all(isinstance(name, str) and name.isidentifier() for name in names):
            raise InputError(f"Pass each name apart, as in ByName(conv, 'a', 'b'), not {names}.")
        self.module, self.names = module, names

    def reset_parameters(self) -> None:
        """Start the module's parameters afresh."""
        reset_children(self)

    def forward(self, x: Any, edge_index: Any, *values: Any) -> Any:
        if len(values) != len(self.names):
            raise InputError(
                f"ByName has the names {list(self.names)}, but got {len(values)} arguments after "
                "x and edge_index. Give one name for each."
            )
        return self.module(x, edge_index, **dict(zip(self.names, values, strict=True)))

    def extra_repr(self) -> str:
        return ", ".join(self.names)
