"""A score for how random walks join two nodes: GRIT's relative encoding (Ma et al. 2023)."""

from torch import Tensor
from torch.nn import Linear, ReLU, Sequential

from graphattn.bias.base import EdgeBias
from graphattn.errors import InputError, check_count
from graphattn.ops.values import checked_range

_HIDDEN = 16
_GAIN = 4.0  # A score must move by whole units, at a learning rate that suits the linear maps.


class RandomWalkBias(EdgeBias):
    """``bias[e] = mlp(sqrt(edge_walks[e]))``: a learned function per head, with one hidden layer.

    ``edge_walks[e, k]`` is the probability that a walk of ``k`` steps joins the pair. It tells a
    ring from a chain, which distance cannot. The root spreads out the small probabilities of long
    walks. Only the first ``num_steps`` columns count.

    >>> import torch
    >>> from torch_geometric.data import Data
    >>> from graphattn import AddGraphDistance, GraphBiasAttention
    >>> data = Data(torch.randn(3, 8), torch.tensor([[0, 1, 2], [1, 2, 0]]))
    >>> data = AddGraphDistance(2, random_walks=4)(data)
    >>> conv = GraphBiasAttention(8, 4, heads=2, biases=[RandomWalkBias(4)])
    >>> conv(data.x, data.edge_index, edge_walks=data.edge_walks).shape
    torch.Size([3, 8])
    """

    def __init__(self, num_steps: int) -> None:
        super().__init__()
        self.num_steps = check_count("num_steps", num_steps)

    def setup(self, heads: int) -> None:
        # The softmax ignores a constant, so the last map has none.
        last = Linear(_HIDDEN, heads, bias=False)
        self.mlp = Sequential(Linear(self.num_steps, _HIDDEN), ReLU(), last)

    def forward(self, edge_walks: Tensor) -> Tensor:
        self._require_setup()
        if edge_walks.dim() != 2 or edge_walks.size(1) < self.num_steps:
            raise InputError(
                f"edge_walks has shape {list(edge_walks.shape)}, but it must be "
                f"[E, {self.num_steps}]. AddGraphDistance(..., random_walks={self.num_steps}) "
                "makes it."
            )
        walks = edge_walks[:, : self.num_steps].to(next(self.parameters(), edge_walks).dtype)
        walks = checked_range(walks, 0, 1, "edge_walks", "but a probability lies from 0 to 1.")
        return _GAIN * self.mlp(walks.clamp(min=1e-7).sqrt())  # At 0 the root has no slope.

    def extra_repr(self) -> str:
        return f"num_steps={self.num_steps}"
