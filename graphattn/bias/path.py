"""A score for the edges along a shortest path: Graphormer's edge encoding (Ying et al. 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.bias.table import TableBias
from graphattn.errors import InputError, check_count
from graphattn.ops.arguments import as_ids
from graphattn.ops.gather import gather
from graphattn.ops.values import checked_range


class PathBias(TableBias):
    """``bias[e, h] = mean over the steps s of weight[s * num_relations + edge_path[e, s], h]``.

    ``edge_path`` holds the edge types from source to target, and ``-1`` after the last. Only the
    first ``max_distance`` steps count, and a pair with no path gets 0. The paper multiplies an edge
    embedding by a matrix per step; this table holds those products.

    >>> from torch_geometric.data import Data
    >>> from graphattn import AddGraphDistance, GraphBiasAttention
    >>> data = Data(torch.randn(3, 8), torch.tensor([[0, 1], [1, 2]]), edge_type=torch.arange(2))
    >>> data = AddGraphDistance(2, paths=True)(data)
    >>> conv = GraphBiasAttention(8, 4, heads=2, biases=[PathBias(2, 2)])
    >>> conv(data.x, data.edge_index, edge_path=data.edge_path).shape
    torch.Size([3, 8])
    """

    def __init__(self, num_relations: int, max_distance: int) -> None:
        relations = check_count("num_relations", num_relations)
        steps = check_count("max_distance", max_distance)
        super().__init__(rows=steps * relations)
        self.num_relations, self.max_distance = relations, steps

    def forward(self, edge_path: Tensor) -> Tensor:
        self._require_setup()
        if edge_path.dim() != 2:
            raise InputError(
                f"edge_path has shape {list(edge_path.shape)}, but it must be [E, steps]. "
                "AddGraphDistance(..., paths=True) makes it."
            )
        path, last = edge_path[:, : self.max_distance], self.num_relations - 1
        path = checked_range(
            as_ids("edge_path", path.flatten()).view(path.shape),
            -1,
            last,
            "edge_path",
            f"but PathBias has {self.num_relations} relations (0 to {last}, and -1 for none). "
            "Number them from 0, and pass num_relations={next}.",
        )
        is_step = path >= 0
        first_rows = 1 + self.num_relations * torch.arange(path.size(1), device=path.device)
        rows = (first_rows + path) * is_step  # Row 0 is the padding.
        scores = gather(F.pad(self.weight, (0, 0, 1, 0)), rows.flatten())
        total = scores.view(*rows.shape, self.heads).sum(dim=1)
        return total / is_step.sum(dim=1, keepdim=True).clamp(min=1)

    def extra_repr(self) -> str:
        return f"num_relations={self.num_relations}, max_distance={self.max_distance}"
