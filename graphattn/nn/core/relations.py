"""Relations in the message: a vector or a matrix for each, applied to an edge's source.

The kernels multiply by a vector as they go. A matrix is applied beforehand, once for each
(node, relation) pair, and each edge then takes its pair for its source.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.nn.core.projection import batched_product
from graphattn.ops.cache import PlanCache, digest
from graphattn.ops.eager import is_eager
from graphattn.ops.gather import gather
from graphattn.ops.sync import may_read

_BLOCKS_PER_RELATION = 4  # So padding adds at most a quarter.
_NARROW = 128  # Channels up to which multiplying by zeros costs less than rearranging the heads.


class Relations(NamedTuple):
    """``key`` and ``value`` are ``[R, H, C]`` vectors or ``[R, H, C, C]`` matrices."""

    edge_type: Tensor  # [E], checked. -1 transforms nothing.
    key: Tensor
    value: Tensor

    def applied(self, source: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each edge's row in a table of transformed keys and in one of values, and the tables."""
        row = self.edge_type + 1
        if self.key.dim() == 3:
            key, value = (
                gather(x, source) * gather(F.pad(table, (0, 0, 0, 0, 1, 0), value=1), row).to(x)
                for x, table in ((key, self.key), (value, self.value))
            )
            return torch.arange(source.size(0), device=source.device), key, value
        identity = torch.eye(key.size(2), dtype=self.key.dtype, device=key.device)
        identity = identity.expand(1, *self.key.shape[1:])
        pairs = find_pairs(source, row, key.size(0), self.key.size(0) + 1)
        key = pairs.transform(key, torch.cat([identity, self.key]))
        return pairs.row, key, pairs.transform(value, torch.cat([identity, self.value]))


class Pairs(NamedTuple):
    """A table with a row for each (node, relation) pair.

    It is made of equal blocks, each of one relation, so that one batched product fills it. Without
    ``nodes``, it holds every pair, by node.
    """

    row: Tensor  # [E]: each edge's row
    nodes: Tensor | None = None  # [blocks, rows of a block]
    relations: Tensor | None = None  # [blocks]

    @property
    def nbytes(self) -> int:
        return sum(t.nbytes for t in self if t is not None)

    def transform(self, x: Tensor, matrices: Tensor) -> Tensor:
        """``x[node, h] @ matrices[relation, h]``: ``[N, H, C]`` and ``[R, H, C, D]`` give
        ``[rows, H, D]``."""
        _, heads, channels, width = matrices.shape
        if heads > 1 and heads * channels <= _NARROW:
            own = torch.arange(heads, device=x.device)
            diagonal = torch.where(
                own.view(-1, 1, 1, 1) == own.view(-1, 1), matrices.unsqueeze(3), 0
            )
            joined = diagonal.reshape(-1, 1, heads * channels, heads * width)
            return self.transform(x.flatten(1).unsqueeze(1), joined).view(-1, heads, width)
        if self.nodes is None or self.relations is None:
            return torch.einsum("nhc,rhcd->nrhd", x, matrices).flatten(0, 1)
        blocks = gather(x, self.nodes.flatten()).unflatten(0, self.nodes.shape)
        matrices = matrices.index_select(0, self.relations)
        if heads > 1:
            return torch.einsum("bnhc,bhcd->bnhd", blocks, matrices).flatten(0, 1)
        return batched_product(blocks.squeeze(2), matrices.squeeze(1)).view(-1, 1, width)


_pairs: PlanCache[Pairs] = PlanCache()


def find_pairs(node: Tensor, relation: Tensor, num_nodes: int, num_relations: int) -> Pairs:
    """The pairs of edges with these checked, int64 ends and relations.

    Only the pairs that occur get a row, unless the edges outnumber all pairs, or no shape may
    depend on the data (compiled code, ``vmap``, a CUDA graph).
    """
    readable = is_eager(node, relation) and may_read(node)
    if not readable or not 0 < node.size(0) < num_nodes * num_relations:
        return Pairs(node * num_relations + relation)
    codes = torch.add(node, relation, alpha=num_nodes)
    if not codes.is_cpu:
        return _occurring(codes, num_nodes)
    key = digest(codes), num_nodes
    pairs = _pairs.get(key)
    if pairs is None:
        with torch.inference_mode(False):  # A later call may save them for its backward pass.
            _pairs.put(key, pairs := _occurring(codes, num_nodes))
    return pairs


def _occurring(codes: Tensor, num_nodes: int) -> Pairs:
    codes, pair = codes.unique(return_inverse=True)
    relations, counts = (codes // num_nodes).unique_consecutive(return_counts=True)
    size = len(codes) // (_BLOCKS_PER_RELATION * len(relations)) + 1
    blocks = (counts + size - 1) // size
    padding = blocks * size - counts
    shift = (padding.cumsum(0) - padding).repeat_interleave(counts)
    row = torch.arange(len(codes), device=codes.device) + shift
    relations = relations.repeat_interleave(blocks)
    nodes = codes.new_zeros(len(relations) * size).index_copy_(0, row, codes % num_nodes)
    return Pairs(row[pair], nodes.view(-1, size), relations)
