"""What attention remembers between the steps of decoding."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor
from torch.nn import Module

from graphattn.errors import InputError
from graphattn.ops.eager import refuse_onnx
from graphattn.sequence.algebra import Band, Mask, is_causal
from graphattn.sequence.grid import FAR, Grid, Reach
from graphattn.sequence.padding import Unpadded
from graphattn.sequence.patterns import Keys


class Past(NamedTuple):
    """One layer's share of a cache."""

    length: int  # How many queries it has seen.
    positions: Tensor  # Those of the keys that it holds.
    tensors: Mapping[str, Tensor]  # [batch, keys, ...]: keys, values, and what biases read of them.
    dropped_under: list[str] | None  # The pattern that let it drop keys.
    memory: tuple[Tensor, Tensor] | None  # In cross-attention, a copy of what the keys came from.
    real: Tensor | None  # [batch, length], if there was any padding.
    weights: tuple[tuple[int, int], ...]  # The ids and versions of the key and value parameters.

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
    cache stays bounded. It remembers which tokens were padding. A layer that runs twice per step
    needs a cache for each run.

    >>> from graphattn.sequence import MultiHeadAttention, masks
    >>> attention, cache = MultiHeadAttention(8, 2), KVCache()
    >>> for token in torch.randn(10, 1, 1, 8):
    ...     out = attention(token, mask=masks.causal() & masks.window(3), cache=cache)
    >>> cache.length, cache.held
    (10, 3)
    """

    def __init__(self) -> None:
        self._layers: dict[Module, Past] = {}
        self._copies: dict[int, Any] = {}  # The memo of the deepcopy that made this cache.
        self._output: tuple[weakref.ref, Module] | None = None  # The latest, and its layer.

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
        if not torch.compiler.is_compiling() and torch._C._current_autograd_node() is not None:
            raise InputError(
                "A checkpoint runs this step again, but the cache has moved on. Leave the cache "
                "out, or the checkpoint."
            )
        past = self._past(layer)
        if key is query:
            self._check_in_step(past, query.size(-2))
            self._check_not_run_twice(layer, query)
        if past is None:
            return None
        rows, held = query.size(0) if query.dim() == 3 else 1, past.tensors["key"].size(0)
        if rows != held:
            raise InputError(f"The cache holds {held} sequences, not {rows}. Start a new KVCache.")
        if past.dropped_under not in (None, _pattern(mask)):
            raise InputError(
                f"The cache has dropped keys under {' & '.join(past.dropped_under or ())}, "
                f"which {mask} may need. Keep one mask, or start a new KVCache."
            )
        if not (key is query if past.memory is None else _same(past.memory, (key, value))):
            raise InputError(
                "The keys of cross-attention must stay the same from step to step. For other keys, "
                "start a new KVCache. For self-attention, leave key out."
            )
        if past.weights and _versions(layer) not in ((), past.weights):
            raise InputError(
                "The layer's weights changed after the last step. Start a new KVCache."
            )
        return past

    def _past(self, layer: Module) -> Past | None:
        self._adopt_copies()
        return self._layers.get(layer)

    def _adopt_copies(self) -> None:
        """Only after a ``deepcopy`` is it known which layers it copied together with the cache."""
        if self._copies:
            copies, self._copies = self._copies, {}
            self._layers = {
                copies.get(id(old), old): past._replace(weights=()) if id(old) in copies else past
                for old, past in self._layers.items()
            }

    def _check_in_step(self, past: Past | None, count: int) -> None:
        """Raise unless this step leaves the layer level with the others, or begins a new one."""
        length = 0 if past is None else past.length
        others = {other.length for other in self._layers.values() if other.memory is None}
        if others - {length, length + count}:
            raise InputError(
                f"This layer has seen {length} tokens and gets {count}, but other layers of the "
                f"cache have seen {sorted(others - {length})}. Give each model, and each run of a "
                "shared layer, a KVCache of its own, and start a new one after a step that failed."
            )

    def _check_not_run_twice(self, layer: Module, x: Tensor) -> None:
        """Raise if ``x`` is the result of the step that this layer has just taken."""
        if self._output is None or self._output[0]() is not x:
            return
        past, producer = self._past(layer), self._past(self._output[1])
        if past is not None and producer is not None and past.length == producer.length:
            raise InputError(
                "This layer is given the result of a step that it has already taken. A layer that "
                "runs twice per step needs a KVCache for each run. If that result is the next "
                "token, pass a clone() of it."
            )

    def _note_output(self, layer: Module, out: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            self._output = weakref.ref(out), layer
        return out

    def _store(
        self,
        layer: Module,
        grid: Grid,
        tensors: Mapping[str, Tensor],
        mask: Mask | None,
        unpadded: Unpadded,
        memory: tuple[Tensor, Tensor] | None,
    ) -> None:
        """Keep the keys that a later query may attend."""
        positions, dropped_under, past = grid.keys, None, self._past(layer)
        if past is not None:
            memory = past.memory
        else:  # Copied, as the caller may refill its own tensors for the next step.
            tensors = {name: held.clone() for name, held in tensors.items()}
            if memory is not None:
                key = memory[0].detach().clone()
                memory = key, key if memory[1] is memory[0] else memory[1].detach().clone()
        if memory is None and unpadded.pattern is not None:
            needed = unpadded.pattern._needs(positions, grid.num_queries).nonzero().squeeze(1)
            if needed.size(0) < positions.size(0):
                positions = positions[needed]
                tensors = {name: held.index_select(1, needed) for name, held in tensors.items()}
            if positions.size(0) < grid.num_keys:
                dropped_under = _pattern(mask)
        self._layers[layer] = Past(
            grid.num_queries,
            positions,
            tensors,
            dropped_under,
            memory,
            unpadded.real,
            _versions(layer),
        )

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """If one of several layers refuses a step, none of them has taken it."""
        self._adopt_copies()
        before = dict(self._layers)
        try:
            yield
        except BaseException:
            self._layers = before
            raise

    def __copy__(self) -> "KVCache":
        """A branch for the same layers. Nothing held is ever edited, so both can share it."""
        branch = KVCache()
        branch._layers, branch._copies = dict(self._layers), self._copies
        return branch

    def __deepcopy__(self, memo: dict) -> "KVCache":
        """A branch, for the copies of those layers that the same ``deepcopy`` makes."""
        self._adopt_copies()
        branch = self.__copy__()
        branch._copies = memo
        return branch

    def __getstate__(self) -> NoReturn:
        raise InputError("A KVCache belongs to the layers in memory. Save the tokens instead.")

    def __repr__(self) -> str:
        return f"KVCache(length={self.length}, held={self.held})"


def check_cache(cache: object) -> None:
    if cache is not None:
        refuse_onnx("a KVCache", "Export the call without one.")
    if cache is not None and not isinstance(cache, KVCache):
        raise InputError(f"cache is {cache!r}. Make a KVCache(), and pass it at every step.")


def _same(these: tuple[Tensor, ...], those: tuple[Tensor, ...]) -> bool:
    pairs = {(id(a), id(b)): (a, b) for a, b in zip(these, those, strict=True)}.values()
    return all(
        torch.equal(a, b) or (a.shape == b.shape and torch.allclose(a, b, 0, 0, equal_nan=True))
        for a, b in pairs
    )


def _pattern(mask: Mask | None) -> list[str]:
    """What decides which keys a cache may drop: all of a mask but its padding."""
    factors = [] if mask is None else mask._factors()
    rest = [factor for factor in factors if not isinstance(factor, Keys)]
    bands = [factor for factor in rest if isinstance(factor, Band)]
    reach = reduce(Reach.within, (band._reach for band in bands), Reach())
    return [f"window({reach.back})"] * (reach.back < FAR) + [
        repr(f) for f in rest if f not in bands
    ]


def _versions(layer: Any) -> tuple[tuple[int, int], ...]:
    if torch.compiler.is_compiling():
        return ()
    weights = (p for lin in (layer.lin_key, layer.lin_value) for p in lin._parameters.values())
    return tuple((id(p), 0 if p.is_inference() else p._version) for p in weights if p is not None)
