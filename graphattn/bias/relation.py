"""A score for each kind of edge."""

from torch import Tensor

from graphattn.bias.table import TableBias
from graphattn.errors import check_count
from graphattn.ops.arguments import as_ids
from graphattn.ops.gather import look_up


class RelationBias(TableBias):
    """``bias[e, h] = weight[edge_type[e], h]``, learned.

    ``-1`` marks a pair with no direct edge, as ``AddGraphDistance`` makes them, and adds 0.

    >>> from graphattn import GraphBiasAttention
    >>> conv = GraphBiasAttention(8, 4, heads=2, biases=[RelationBias(3)])
    >>> conv.biases[0].weight.shape
    torch.Size([3, 2])
    """

    def __init__(self, num_relations: int) -> None:
        super().__init__(rows=check_count("num_relations", num_relations))
        self.num_relations = self._rows

    def forward(self, edge_type: Tensor) -> Tensor:
        self._require_setup()
        last = self.num_relations - 1
        return look_up(
            self.weight,
            as_ids("edge_type", edge_type),
            "edge_type",
            f"but RelationBias has {self.num_relations} relations (0 to {last}, and -1 for none). "
            "Number them from 0, and pass num_relations={next}.",
        )

    def extra_repr(self) -> str:
        return f"num_relations={self.num_relations}"
