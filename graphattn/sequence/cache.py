"""What attention remembers between the steps of decoding."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

import torch
from torch import Tensor
from torch.nn import Module

from graphattn.errors import InputError
from graphattn.sequence.algebra import Mask, is_causal
from graphattn.sequence.grid import Grid


class Past(NamedTuple):
    """One layer's share of a cache."""

    length: int  # How many queries it has seen.
    positions: Tensor  # Those of the keys that it holds.
    tensors: Mapping[str, Tensor]  # [batch, keys, ...]: keys, values, and what biases read of them.
    dropped_under: str | None = None  # The mask that let it drop keys.
    memory: tuple[Tensor, Tensor] | None = None  # In cross-attention, what the keys came from.

    def continued(self, new: Grid) -> Grid:
        """The grid of a step, whose own tokens count from 0 in ``new``."""
        queries, length = new.queries + self.length, new.num_queries + self.length
        if self.memory is not None:
            return new._replace(queries=queries, num_queries=length)
        return Grid(new.rows, queries, torch.cat([self.positions, queries]), length, length)

    def joined(self, new: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The tensors held, followed by those of the new tokens."""
        if changed := sorted(new.keys() ^ self.tensors.keys()):
            raise InputError(f"With a cache, pass {changed} at every step or at none.")
        return {name: torch.cat([self.tensors[name], new[name]], dim=1) for name in new}


class KVCache:
    """The keys and values of earlier tokens, for one batch of sequences.

    Pass one cache to every layer of a model, with only the new tokens: the outputs are those of
    the full pass. Keys that the mask will never attend again are dropped, so under a window the
    cache stays bounded. A layer that runs twice per step needs a cache for each run.

    >>> from graphattn.sequence import MultiHeadAttention, masks
    >>> attention, cache = MultiHeadAttention(8, 2), KVCache()
    >>> for token in torch.randn(10, 1, 1, 8):
    ...     out = attention(token, mask=masks.causal() & masks.window(3), cache=cache)
    >>> cache.length, cache.held
    (10, 3)
    """

    def __init__(self) -> None:
        self._layers: dict[Module, Past] = {}

    @property
    def length(self) -> int:
        """How many tokens have gone by: the position of the next one."""
        return min((past.length for past in self._layers.values()), default=0)

    @property
    def held(self) -> int:
        """The most keys that any layer holds."""
        return max((past.positions.size(0) for past in self._layers.values()), default=0)

    def _recall(
        self, layer: Module, query: Tensor, key: Tensor, value: Tensor, mask: Mask | None
    ) -> Past | None:
        """What the layer has stored, once it is known that this call can continue it."""
        if key is query and not is_causal(mask):
            raise InputError(
                f"A cache needs a causal mask, but {mask} may attend later tokens. Pass "
                "masks.causal(), or combine the mask with it by &."
            )
        past = self._layers.get(layer)
        if past is None:
            return None
        rows, held = query.size(0) if query.dim() == 3 else 1, past.tensors["key"].size(0)
        if rows != held:
            raise InputError(f"The cache holds {held} sequences, not {rows}. Start a new KVCache.")
        if past.dropped_under not in (None, repr(mask)):
            raise InputError(
                f"The cache has dropped keys under the mask {past.dropped_under}, which {mask} may "
                "need. Keep one mask, or start a new KVCache."
            )
        if not (key is query if past.memory is None else _same(past.memory, (key, value))):
            raise InputError(
                "The keys of cross-attention must stay the same from step to step. For other keys, "
                "start a new KVCache. For self-attention, leave key out."
            )
        return past

    def _store(
        self,
        layer: Module,
        grid: Grid,
        tensors: Mapping[str, Tensor],
        mask: Mask | None,
        memory: tuple[Tensor, Tensor] | None,
    ) -> None:
        """Keep the keys that a later query may attend."""
        positions, dropped_under = grid.keys, None
        if layer not in self._layers:  # Some are the caller's, who may refill them for each step.
            tensors = {name: held.clone() for name, held in tensors.items()}
        if memory is None and mask is not None:
            needed = mask._needs(positions, grid.num_queries).nonzero().squeeze(1)
            if needed.size(0) < positions.size(0):
                positions = positions[needed]
                tensors = {name: held.index_select(1, needed) for name, held in tensors.items()}
            if positions.size(0) < grid.num_keys:
                dropped_under = repr(mask)
        self._layers[layer] = Past(grid.num_queries, positions, tensors, dropped_under, memory)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """If one of several layers refuses a step, none of them has taken it."""
        before = dict(self._layers)
        try:
            yield
        except BaseException:
            self._layers = before
            raise

    def __copy__(self) -> "KVCache":
        """A branch for the same layers. Nothing held is ever edited, so both can share it."""
        branch = KVCache()
        branch._layers = dict(self._layers)
        return branch

    def __deepcopy__(self, memo: dict) -> "KVCache":
        return self.__copy__()

    def __getstate__(self) -> NoReturn:
        raise InputError("A KVCache belongs to the layers in memory. Save the tokens instead.")

    def __repr__(self) -> str:
        return f"KVCache(length={self.length}, held={self.held})"


def check_cache(cache: object) -> None:
    if cache is not None and not isinstance(cache, KVCache):
        raise InputError(f"cache is {cache!r}. Make a KVCache(), and pass it at every step.")


def _same(these: tuple[Tensor, ...], those: tuple[Tensor, ...]) -> bool:
    return all(a is b or torch.equal(a, b) for a, b in zip(these, those, strict=True))
