"""Shows the biases only the edges that are kept, so that what a removed one holds cannot count."""

from collections.abc import Iterable

import torch
from torch import Tensor

from graphattn.ops.eager import is_eager
from graphattn.ops.sync import may_read


class Kept:
    """The edges where ``keep`` is true.

    With ``in_place``, and where no shape may depend on the data (compiled code, ``vmap``, a CUDA
    graph), each removed edge stays in its place as a copy of the first kept one.
    """

    def __init__(self, keep: Tensor, in_place: bool = False) -> None:
        self._keep, self._is_compact = keep, not in_place and _is_readable(keep)
        if self._is_compact:
            self._rows = keep.nonzero().squeeze(1)
        else:
            first = torch.cat([keep, keep.new_zeros(1)]).int().argmax()
            self._rows = torch.where(keep, torch.arange(keep.size(0), device=keep.device), first)

    @classmethod
    def of(cls, keep: Tensor | None) -> "Kept | None":
        """``None`` if every edge is known to be kept."""
        return None if keep is None or (_is_readable(keep) and keep.all()) else cls(keep)

    def beside(self, uncut: Iterable[object]) -> "Kept":
        """These edges, for a bias that also gets ``uncut``: in place, if any has a row for each."""
        if self._is_compact and any(
            isinstance(value, Tensor) and value.shape[:1] == self._keep.shape for value in uncut
        ):
            return Kept(self._keep, in_place=True)
        return self

    def edges(self, edge_index: Tensor) -> Tensor:
        return torch.stack([nodes.index_select(0, self._rows) for nodes in edge_index])

    def rows(self, value: Tensor) -> Tensor:
        """An input with a row per edge, at these edges."""
        rows = value.index_select(0, self._rows)
        if self._is_compact:
            return rows
        return torch.where(self._keep.any(), rows, rows.new_full((), int(rows.is_floating_point())))

    def spread(self, term: Tensor) -> Tensor:
        """A result for the kept edges or for all, at all edges, with 0 at the removed ones."""
        if self._is_compact and term.size(0) == self._rows.size(0):
            return term.new_zeros(self._keep.size(0), term.size(1)).index_copy_(0, self._rows, term)
        return torch.where(self._keep.unsqueeze(1), term, 0)


def _is_readable(keep: Tensor) -> bool:
    return is_eager(keep) and may_read(keep)
