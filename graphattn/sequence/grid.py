"""The queries and keys that a mask is laid over, and searches for pairs among them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from graphattn.errors import InputError

MAX_PAIRS = 2**31 - 1
FAR = 2**60  # Farther than any position, and still safe to add to one in int64.


class Reach(NamedTuple):
    """Bounds on where a query ``i`` finds its keys: ``i - back <= j <= i + ahead``."""

    back: int = FAR
    ahead: int = FAR

    def within(self, other: "Reach") -> "Reach":
        return Reach(min(self.back, other.back), min(self.ahead, other.ahead))


class Positions(NamedTuple):
    """Where the tokens of padded sequences would stand without the padding."""

    of: Tensor  # [rows, tokens]
    next: Tensor  # [rows, 1]: that of a real token still to come
    skipped: Tensor  # How far each token moves up.


class Grid(NamedTuple):
    """``rows`` sequences, each with queries and keys at the same ascending positions.

    Positions differ from places under a KV cache: its queries start late, and its keys have gaps.
    """

    rows: int
    queries: Tensor
    keys: Tensor
    num_queries: int  # Positions run up to these two, dropped and earlier ones included.
    num_keys: int
    growing: bool = False  # Whether later calls continue the sequences.
    counted: Tensor | None = None  # [rows, num_keys]: the positions without the padding.

    @classmethod
    def whole(cls, rows: int, queries: int, keys: int, device: torch.device | str | None) -> "Grid":
        own = torch.arange(queries, device=device)
        other = own if keys == queries else torch.arange(keys, device=device)
        return cls(rows, own, other, queries, keys)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows, self.queries.size(0), self.keys.size(0)

    @property
    def size(self) -> int:
        return self.rows * self.queries.size(0) * self.keys.size(0)

    def axes(self) -> tuple[Tensor, Tensor, Tensor]:
        """The rows and both positions, shaped to broadcast to ``[rows, queries, keys]``."""
        rows = torch.arange(self.rows, device=self.keys.device)
        return rows.view(-1, 1, 1), self.queries.view(1, -1, 1), self.keys.view(1, 1, -1)

    def positions_of(self, positions: Tensor) -> Tensor:
        """``queries`` or ``keys`` as RoPE and the biases count them: ``[n]``, or ``[rows, n]``."""
        return positions if self.counted is None else self.counted[:, positions]

    def span(self, reach: Reach) -> tuple[Tensor, Tensor]:
        """The places of each query's keys within ``reach``: from the first, up to the second."""
        low = torch.searchsorted(self.keys, self.queries - reach.back)
        high = torch.searchsorted(self.keys, self.queries + reach.ahead, right=True)
        return low, high.maximum(low)

    def locate(self, pairs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The row, the query's position and the key's position of each pair."""
        source, target = pairs
        rows, queries, _ = self.shape
        return target // queries, self.queries.repeat(rows)[target], self.keys.repeat(rows)[source]

    def at_positions(self, by_place: Tensor) -> Tensor:
        """A last axis of keys, with zeros for those that a cache has dropped."""
        if self.keys.size(0) == self.num_keys:
            return by_place
        spread = by_place.new_zeros(*by_place.shape[:-1], self.num_keys)
        return spread.index_copy(-1, self.keys, by_place)


class Search(NamedTuple):
    """A way to list pairs, whose cost is known before it is run.

    Pairs are ``[2, E]`` keys and queries, numbered by place through all rows as in a PyG batch.
    """

    cost: int  # How many pairs it tries.
    run: Callable[[], Tensor]
    ordered: bool = True  # Whether they come out by query, then by key.

    def where(self, keep: Callable[[Tensor], Tensor]) -> "Search":
        def run() -> Tensor:
            pairs = self.run()
            return pairs.index_select(1, keep(pairs).nonzero().squeeze(1))

        return self._replace(run=run)

    def pairs(self, grid: Grid) -> Tensor:
        """Run the search, and order what it finds."""
        check_size(self.cost)
        pairs = self.run()
        if self.ordered:
            return pairs
        return pairs[:, (pairs[1] * grid.keys.size(0) + pairs[0]).argsort()]


def runs(grid: Grid, low: Tensor, high: Tensor, order: Tensor | None = None) -> Search:
    """Give each query the keys from place ``low`` up to ``high``, of its row's ``order`` if any."""
    rows, queries, keys = grid.shape
    row_start = torch.arange(rows, device=low.device).unsqueeze(1) * keys
    count = (high - low).expand(rows, queries).flatten()
    total = int(count.sum())

    def run() -> Tensor:
        pairs = count.new_empty(2, total)
        pairs[1] = torch.repeat_interleave(count, output_size=total)
        shift = (low + row_start).flatten() - (count.cumsum(0) - count)
        torch.arange(total, out=pairs[0], device=pairs.device)
        pairs[0] += shift[pairs[1]]
        if order is not None:
            pairs[0] = (order + row_start).flatten()[pairs[0]]
        return pairs

    return Search(total, run)


def listed(grid: Grid, reach: Reach, i: Tensor, j: Tensor) -> Tensor:
    """Those of the positions ``(i, j)`` that lie on the grid and within reach, in every row."""
    _, queries, keys = grid.shape
    target = torch.searchsorted(grid.queries, i).clamp(max=queries - 1)
    source = torch.searchsorted(grid.keys, j).clamp(max=keys - 1)
    found = (grid.queries[target] == i) & (grid.keys[source] == j)
    found &= (i - reach.back <= j) & (j <= i + reach.ahead)
    return in_every_row(torch.stack([source[found], target[found]]), grid)


def in_every_row(pairs: Tensor, grid: Grid) -> Tensor:
    """The pairs of one row, repeated for each."""
    rows, queries, keys = grid.shape
    if rows == 1:
        return pairs
    check_size(rows * pairs.size(1))
    starts = pairs.new_tensor([[keys], [queries]]) * torch.arange(rows, device=pairs.device)
    return (pairs.unsqueeze(1) + starts.unsqueeze(2)).flatten(1)


def check_size(pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise InputError(
            f"That takes {pairs:,} pairs of tokens, and the limit is {MAX_PAIRS:,}. Use a sparse "
            "mask such as masks.window(w), as edges, or fewer tokens."
        )
