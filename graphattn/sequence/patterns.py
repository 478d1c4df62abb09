"""The sparse patterns. Each can list its pairs without trying the others."""

import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops.eager import exports_to_onnx
from graphattn.sequence.algebra import Mask, Moved, digest
from graphattn.sequence.grid import Grid, Positions, Reach, Search, listed, runs

_PRIME = 2**31 - 1


class _Match(Mask):
    """A query attends the keys that carry its label: a whole number from 0, below 2**31."""

    def _query_label(self, row: Tensor, i: Tensor) -> Tensor:
        return self._key_label(row, i)

    def _key_label(self, row: Tensor, j: Tensor) -> Tensor:
        raise NotImplementedError

    def _allows(self, row: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return self._query_label(row, i) == self._key_label(row, j)

    def _search(self, grid: Grid, reach: Reach) -> Search:
        """With the keys sorted by label and then by place, those of each query are one run."""
        (rows, queries, keys), row = grid.shape, grid.axes()[0].squeeze(2)
        places = torch.arange(keys, device=row.device)
        code = self._key_label(row, grid.keys).long().expand(rows, keys) * keys + places
        code, order = code.sort(dim=1)
        wanted = self._query_label(row, grid.queries).long().expand(rows, queries) * keys
        low, high = (torch.searchsorted(code, wanted + place) for place in grid.span(reach))
        return runs(grid, low, high, order)

    def _at(self, positions: Positions, evenly: bool) -> Mask:
        return self if self._has_table else _MovedMatch(self, positions)


class _MovedMatch(Moved, _Match):
    """Labels move with their tokens, so the search stays a sort."""

    _inner: _Match

    def _query_label(self, row: Tensor, i: Tensor) -> Tensor:
        return self._inner._query_label(row, self._positions.of[row, i])

    def _key_label(self, row: Tensor, j: Tensor) -> Tensor:
        return self._inner._key_label(row, self._positions.of[row, j])


class Strided(_Match):
    def __init__(self, stride: int) -> None:
        self._name, self._stride = f"strided({stride})", stride

    def _key_label(self, row: Tensor, j: Tensor) -> Tensor:
        return j % self._stride


class Block(_Match):
    def __init__(self, size: int) -> None:
        self._name, self._size, self._reach = f"block({size})", size, Reach(size - 1, size - 1)

    def _key_label(self, row: Tensor, j: Tensor) -> Tensor:
        return j // self._size


class Groups(_Match):
    _has_table = True

    def __init__(self, ids: Tensor) -> None:
        self._name, self._content, self._rows = "groups(...)", digest(ids), _rows(ids, 1)
        self._labels = ids.unique(return_inverse=True)[1]

    def _key_label(self, row: Tensor, j: Tensor) -> Tensor:
        return _look_up(self._labels, row, j)

    def _check(self, grid: Grid) -> None:
        _check_length(self, self._labels.size(-1), grid.num_queries, grid)
        _check_length(self, self._labels.size(-1), grid.num_keys, grid)


class Keys(_Match):
    """Every query attends the same keys: those whose label is ``True``."""

    _has_table = True

    def _query_label(self, row: Tensor, i: Tensor) -> Tensor:
        return i.new_ones((), dtype=torch.bool)

    def _hides(self, grid: Grid) -> Tensor:
        return ~self._key_label(grid.axes()[0].squeeze(2), grid.keys).view(-1, grid.keys.size(0))


class Padding(Keys):
    def __init__(self, lengths: Tensor) -> None:
        self._name, self._content, self._rows = "padding(...)", digest(lengths), _rows(lengths, 0)
        self._lengths = lengths.clone()

    def _key_label(self, row: Tensor, j: Tensor) -> Tensor:
        return j < self.lengths(row)

    def lengths(self, row: Tensor) -> Tensor:
        return _look_up(self._lengths, row)

    def _check(self, grid: Grid) -> None:
        if (longest := int(self._lengths.max())) > grid.num_keys:
            _check_length(self, longest, grid.num_keys, grid)


class Flagged(Keys):
    def __init__(self, flags: Tensor) -> None:
        self._name, self._content, self._rows = "flagged(...)", digest(flags), _rows(flags, 1)
        self._flags = flags.clone()

    def __invert__(self) -> Mask:
        return Flagged(~self._flags)

    def _key_label(self, row: Tensor, j: Tensor) -> Tensor:
        return _look_up(self._flags, row, j)

    def _check(self, grid: Grid) -> None:
        _check_length(self, self._flags.size(-1), grid.num_keys, grid)


class Chosen(_Match):
    """The pairs whose query, or else whose key, is at one of these positions."""

    def __init__(self, positions: Tensor, queries: bool) -> None:
        self._name = f"{'queries' if queries else 'keys'}({positions.tolist()})"
        self._positions, self._queries = positions.clone(), queries

    def _query_label(self, row: Tensor, i: Tensor) -> Tensor:
        return self._has(i) | (not self._queries)

    def _key_label(self, row: Tensor, j: Tensor) -> Tensor:
        return self._has(j) | self._queries

    def _needs(self, j: Tensor, start: Tensor | int) -> Tensor:
        if self._queries:
            return torch.full_like(j, int(self._positions.max())) >= start
        return self._has(j)

    def _has(self, positions: Tensor) -> Tensor:
        chosen = self._positions.to(positions)
        if exports_to_onnx():  # It has no isin.
            return (positions.unsqueeze(-1) == chosen).any(-1)
        return torch.isin(positions, chosen)


class Random(Mask):
    """Token ``t`` cuts ``0 .. t`` into ``count`` even parts, and draws a partner from each."""

    def __init__(self, count: int, seed: int) -> None:
        self._name, self._count, self._seed = f"random({count}, {seed=})", count, seed % _PRIME

    def _allows(self, row: Tensor, i: Tensor, j: Tensor) -> Tensor:
        early, late = i.minimum(j), i.maximum(j)
        part = ((early + 1) * self._count - 1) // (late + 1)
        return self._draw(late, part) == early

    def _search(self, grid: Grid, reach: Reach) -> Search:
        def draws(tokens: Tensor) -> tuple[Tensor, Tensor]:
            late = tokens.unsqueeze(1).expand(-1, self._count)
            early = self._draw(late, torch.arange(self._count, device=late.device))
            return late[early >= 0], early[early >= 0]

        def run() -> Tensor:
            behind = listed(grid, reach, *draws(grid.queries))
            ahead = listed(grid, reach.within(Reach(back=-1)), *draws(grid.keys)[::-1])
            return torch.cat([behind, ahead], dim=1)

        rows, queries, keys = grid.shape
        drawn = Search(rows * self._count * (queries + keys), run, ordered=False)
        return min(drawn, super()._search(grid, reach), key=lambda search: search.cost)

    def _draw(self, token: Tensor, part: Tensor) -> Tensor:
        """The partner, or -1 where the part is empty."""
        low, high = (p * (token + 1) // self._count for p in (part, part + 1))
        hashed = torch.full_like(low, self._seed)
        for word in (1, token, part, 2):  # Cubing modulo a prime scatters neighbouring numbers.
            hashed = (hashed * 48271 + word + 69621) % _PRIME
            hashed = hashed * hashed % _PRIME * hashed % _PRIME
        return torch.where(high > low, low + hashed % (high - low).clamp(min=1), -1)


class EdgeList(Mask):
    _has_table = True

    def __init__(self, edge_index: Tensor) -> None:
        self._name, self._content = "from_edges(...)", digest(edge_index)
        self._codes = (edge_index[1].long() << 32 | edge_index[0]).unique()
        if (edge_index[0] <= edge_index[1]).all():
            self._reach = Reach(ahead=0)

    def _allows(self, row: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return torch.isin(i << 32 | j, self._codes.to(i))

    def _search(self, grid: Grid, reach: Reach) -> Search:
        i, j = self._ends(grid)
        return Search(grid.rows * i.size(0), lambda: listed(grid, reach, i, j))

    def _check(self, grid: Grid) -> None:
        for ends, size in zip(self._ends(grid), (grid.num_queries, grid.num_keys), strict=True):
            if ends.numel() and (last := int(ends.max())) >= size:
                _check_length(self, last + 1, size, grid)

    def _ends(self, grid: Grid) -> tuple[Tensor, Tensor]:
        codes = self._codes.to(grid.keys)
        return codes >> 32, codes & 0xFFFFFFFF


class Matrix(Mask):
    _has_table = True

    def __init__(self, matrix: Tensor) -> None:
        self._name, self._content, self._rows = "from_dense(...)", digest(matrix), _rows(matrix, 2)
        self._values = matrix.clone()
        if not matrix.triu(1).any():
            self._reach = Reach(ahead=0)

    def _allows(self, row: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return _look_up(self._values, row, i, j)

    def _hides(self, grid: Grid) -> Tensor | None:
        if grid.growing:  # A later step may bring another matrix.
            return None
        return ~self._values.any(-2).view(-1, grid.num_keys).to(grid.keys.device)

    def _check(self, grid: Grid) -> None:
        queries, keys = self._values.shape[-2:]
        if not (_covers(queries, grid.num_queries, grid) and _covers(keys, grid.num_keys, grid)):
            raise InputError(
                f"The mask has shape {list(self._values.shape)}, but [query, key] is "
                f"{[grid.num_queries, grid.num_keys]}, with cached tokens if there are any. For "
                "[batch, n] booleans that mark the real tokens, pass masks.flagged(...)."
            )


def _look_up(table: Tensor, row: Tensor, *positions: Tensor) -> Tensor:
    """From a table that has a batch axis, or that serves every row."""
    return table.to(row.device)[(row, *positions) if table.dim() > len(positions) else positions]


def _rows(table: Tensor, dims: int) -> int | None:
    return table.size(0) if table.dim() > dims else None


def _covers(covered: int, length: int, grid: Grid) -> bool:
    return covered >= length if grid.growing else covered == length


def _check_length(mask: Mask, covered: int, length: int, grid: Grid) -> None:
    if not _covers(covered, length, grid):
        raise InputError(
            f"The mask {mask} was made for {covered} tokens, but the sequence has {length}. Make "
            "it from this batch. With a cache, it must cover every token so far."
        )
