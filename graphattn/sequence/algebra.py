"""What a mask is, and how masks combine."""

from collections.abc import Hashable

import torch
import xxhash
from torch import Tensor

from graphattn.errors import InputError, check_count
from graphattn.ops.eager import refuse_onnx
from graphattn.sequence.grid import FAR, Grid, Positions, Reach, Search, check_size, runs


class Mask:
    """Which keys ``j`` each query ``i`` attends. Combine masks with ``&``, ``|`` and ``~``.

    Whether a pair is kept never depends on the length, so a longer sequence extends a shorter one.
    """

    _name: str
    _content: Hashable = None  # With the name, it tells a mask from every other.
    _reach = Reach()
    _rows: int | None = None  # The batch size, if the mask differs from sequence to sequence.
    _has_table = False  # Whether it looks tokens up in a tensor, and so does not go by position.

    def dense(
        self, n: int, num_keys: int | None = None, *, device: torch.device | str | None = None
    ) -> Tensor:
        """``[query, key]`` booleans, ``True`` attends. A mask made from a batch adds that axis."""
        matrix = self._matrix(self._grid(n, num_keys, None, device))
        return (matrix if self._rows else matrix[0]).clone(memory_format=torch.contiguous_format)

    def edge_index(
        self,
        n: int,
        num_keys: int | None = None,
        *,
        batch_size: int | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        """``[2, E]`` edges from keys to queries, ordered by query and then by key.

        In a batch, token ``i`` of sequence ``b`` is the node ``b * n + i``.
        """
        grid = self._grid(n, num_keys, batch_size, device)
        if grid.size == 0:
            return grid.keys.new_empty(2, 0)
        return self._search(grid, self._reach).pairs(grid)

    def __and__(self, other: "Mask") -> "Mask":
        return Both(self, _operand(other))

    def __or__(self, other: "Mask") -> "Mask":
        return Either(self, _operand(other))

    def __invert__(self) -> "Mask":
        return Not(self)

    def __bool__(self) -> bool:
        raise InputError("A mask is neither true nor false. Use &, | and ~ for and, or and not.")

    def __repr__(self) -> str:
        return self._name

    def _allows(self, row: Tensor, i: Tensor, j: Tensor) -> Tensor:
        """The definition, on rows and positions that broadcast together."""
        raise NotImplementedError

    def _search(self, grid: Grid, reach: Reach) -> Search:
        """Finds the allowed pairs within ``reach``, each once. By default it tries them all."""
        return self._filter(runs(grid, *grid.span(reach)), grid)

    def _needs(self, j: Tensor, start: Tensor | int) -> Tensor:
        """False for the keys that no query from ``start`` on attends."""
        return j >= start - self._reach.back

    def _hides(self, grid: Grid) -> Tensor | None:
        """``[rows or 1, keys]``: keys that no query ever attends, if it knows of any."""
        return None

    def _at(self, positions: Positions, evenly: bool) -> "Mask":
        """This mask over other positions. ``evenly`` says that a row's tokens all move alike."""
        return self if self._has_table else Moved(self, positions)

    def _check(self, grid: Grid) -> None:
        """Raise if what the mask was made from does not fit the lengths."""

    def _factors(self) -> list["Mask"]:
        """The masks whose ``&`` this one is."""
        return [self]

    def _filter(self, search: Search, grid: Grid) -> Search:
        return search.where(lambda pairs: self._allows(*grid.locate(pairs)))

    def _matrix(self, grid: Grid) -> Tensor:
        check_size(grid.size)
        return self._allows(*grid.axes()).expand(grid.shape)

    def _fit(self, grid: Grid) -> None:
        if self._rows not in (None, grid.rows):
            raise InputError(
                f"The mask {self} was made for {self._rows} sequences, but the batch has "
                f"{grid.rows}. Make it from this batch."
            )
        self._check(grid)

    def _grid(
        self, n: int, keys: int | None, rows: int | None, device: torch.device | str | None
    ) -> Grid:
        n = check_count("n", n, least=0)
        keys = n if keys is None else check_count("num_keys", keys, least=0)
        rows = (self._rows or 1) if rows is None else check_count("batch_size", rows)
        check_size(rows * max(n, keys))
        grid = Grid.whole(rows, n, keys, device)
        self._fit(grid)
        return grid


def _operand(other: object) -> Mask:
    if not isinstance(other, Mask):
        raise InputError(
            f"A mask combines with masks, not with a {type(other).__name__}. Make one from a "
            "tensor with masks.from_dense or masks.flagged."
        )
    return other


class Band(Mask):
    """Every pair within a reach."""

    def __init__(self, name: str, reach: Reach) -> None:
        self._name, self._reach = name, reach.within(Reach())

    def __and__(self, other: Mask) -> Mask:
        if isinstance(other, Band):
            return Band(f"({self} & {other})", self._reach.within(other._reach))
        return super().__and__(other)

    def _allows(self, row: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return (i - self._reach.back <= j) & (j <= i + self._reach.ahead)

    def _search(self, grid: Grid, reach: Reach) -> Search:
        return runs(grid, *grid.span(reach.within(self._reach)))

    def _at(self, positions: Positions, evenly: bool) -> Mask:
        return self if evenly or is_plain_causal(self) else Moved(self, positions)


class Moved(Mask):
    """A pattern over the positions that tokens have once the padding is taken out."""

    def __init__(self, inner: Mask, positions: Positions) -> None:
        self._inner, self._positions = inner, positions
        self._name, self._content = inner._name, (inner._content, digest(positions.of))
        self._rows, slack = positions.of.size(0), int(positions.skipped.max())
        self._reach = Reach(*(min(max(bound, 0) + slack, FAR) for bound in inner._reach))

    def _allows(self, row: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return self._inner._allows(row, self._positions.of[row, i], self._positions.of[row, j])

    def _needs(self, j: Tensor, start: Tensor | int) -> Tensor:
        return self._inner._needs(self._positions.of[:, j], self._positions.next).any(0)


def digest(table: Tensor) -> tuple:
    """The ``_content`` of a mask that is made from this tensor."""
    refuse_table_in_onnx()
    return table.shape, table.dtype, xxhash.xxh3_128_intdigest(table.cpu().numpy().tobytes())


def refuse_table_in_onnx() -> None:
    cure = "Pass its [batch, query, key] booleans as edge_keep=... instead."
    refuse_onnx("a mask that is made from a tensor", cure)


def is_plain_causal(mask: Mask) -> bool:
    return isinstance(mask, Band) and mask._reach == Reach(FAR, 0)


def is_causal(mask: Mask | None) -> bool:
    """Whether the mask is known to hide every later token."""
    return mask is not None and mask._reach.ahead <= 0


class _Pair(Mask):
    def __init__(self, left: Mask, sign: str, right: Mask) -> None:
        if left._rows and right._rows and left._rows != right._rows:
            raise InputError(
                f"{left} was made for {left._rows} sequences and {right} for {right._rows}. Make "
                "both from one batch."
            )
        self._left, self._right = left, right
        self._name, self._content = f"({left} {sign} {right})", (left._content, right._content)
        self._rows = left._rows or right._rows
        self._has_table = left._has_table or right._has_table

    def _check(self, grid: Grid) -> None:
        self._left._check(grid)
        self._right._check(grid)


class Both(_Pair):
    def __init__(self, left: Mask, right: Mask) -> None:
        super().__init__(left, "&", right)
        self._reach = left._reach.within(right._reach)

    def _allows(self, row: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return self._left._allows(row, i, j) & self._right._allows(row, i, j)

    def _search(self, grid: Grid, reach: Reach) -> Search:
        """Lists the sparser side, and asks the other about each pair."""
        reach = reach.within(self._reach)
        left, right = self._left._search(grid, reach), self._right._search(grid, reach)
        if isinstance(self._left, Band) or isinstance(self._right, Band):  # Reach enforces a band.
            return right if isinstance(self._left, Band) else left
        if left.cost <= right.cost:
            return self._right._filter(left, grid)
        return self._left._filter(right, grid)

    def _needs(self, j: Tensor, start: Tensor | int) -> Tensor:
        return self._left._needs(j, start) & self._right._needs(j, start)

    def _hides(self, grid: Grid) -> Tensor | None:
        left, right = self._left._hides(grid), self._right._hides(grid)
        return right if left is None else left if right is None else left | right

    def _at(self, positions: Positions, evenly: bool) -> Mask:
        return self._left._at(positions, evenly) & self._right._at(positions, evenly)

    def _factors(self) -> list[Mask]:
        return self._left._factors() + self._right._factors()


class Either(_Pair):
    def __init__(self, left: Mask, right: Mask) -> None:
        super().__init__(left, "|", right)
        self._reach = Reach(*map(max, left._reach, right._reach))

    def _allows(self, row: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return self._left._allows(row, i, j) | self._right._allows(row, i, j)

    def _search(self, grid: Grid, reach: Reach) -> Search:
        left = self._left._search(grid, reach)
        right = Not(self._left)._filter(self._right._search(grid, reach), grid)
        return Search(
            left.cost + right.cost, lambda: torch.cat([left.run(), right.run()], 1), ordered=False
        )

    def _needs(self, j: Tensor, start: Tensor | int) -> Tensor:
        return self._left._needs(j, start) | self._right._needs(j, start)

    def _hides(self, grid: Grid) -> Tensor | None:
        left, right = self._left._hides(grid), self._right._hides(grid)
        return None if left is None or right is None else left & right

    def _at(self, positions: Positions, evenly: bool) -> Mask:
        return self._left._at(positions, evenly) | self._right._at(positions, evenly)


class Not(Mask):
    def __init__(self, inner: Mask) -> None:
        self._inner = inner
        self._name, self._content, self._rows = f"~{inner}", inner._content, inner._rows
        self._has_table = inner._has_table
        if is_plain_causal(inner):
            self._reach = Reach(-1, FAR)

    def __invert__(self) -> Mask:
        return self._inner

    def _allows(self, row: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return ~self._inner._allows(row, i, j)

    def _at(self, positions: Positions, evenly: bool) -> Mask:
        return ~self._inner._at(positions, evenly)

    def _check(self, grid: Grid) -> None:
        self._inner._check(grid)
