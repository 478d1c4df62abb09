"""Multi-head attention over sequences."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module

from graphattn.bias import EdgeBias
from graphattn.bias.inputs import BiasList
from graphattn.errors import (
    InputError,
    check_choice,
    check_count,
    check_divides,
    check_positive,
    check_share,
)
from graphattn.sequence.algebra import Mask
from graphattn.sequence.attend import Scoring, attend
from graphattn.sequence.cache import KVCache, check_cache
from graphattn.sequence.grid import Grid
from graphattn.sequence.padding import (
    Unpadded,
    hidden_tokens,
    is_tame,
    scrubbed,
    scrubbed_rows,
    unpad,
)
from graphattn.sequence.positions import rope
from graphattn.sequence.tokens import as_mask, check_tokens, token_inputs
from graphattn.sequence.weights import initialize

_PRESETS = {"small": (128, 4), "base": (512, 8), "large": (1024, 16)}


class MultiHeadAttention(Module):
    """Self- or cross-attention between the tokens that a mask pairs::

        score[i,j,h] = (<q[i,h], k[j,h]> / sqrt(C) + sum of biases[i,j,h]) / temperature
        out[i]       = W_out concat over h of (sum over j of softmax(score)[i,j,h] * v[j,h])

    >>> from graphattn import DistanceBias
    >>> from graphattn.sequence import masks
    >>> alibi = MultiHeadAttention(16, 4, biases=[DistanceBias(None, mode="linear")])
    >>> alibi(torch.randn(2, 5, 16), mask=masks.causal()).shape
    torch.Size([2, 5, 16])

    It loads the ``state_dict`` of a ``torch.nn.MultiheadAttention`` and gives its output, except
    that a query whose keys are all masked gets zeros.

    Args:
        channels: The width of the queries and of the result.
        heads: The number of heads.
        kv_heads: Fewer key and value heads, each shared by a run of query heads.
        head_channels: The width ``C`` of each head. By default, ``channels / heads``.
        source_channels: The width of the keys and values, if it is not ``channels``.
        biases: ``graphattn.EdgeBias`` modules. Besides the keyword inputs, they can read
            ``edge_offset`` (``j - i``), ``edge_distance`` (its size), ``x``, ``query`` and ``key``.
        rope: Rotate queries and keys by their positions.
        rope_base: The base of those angles.
        temperature: Divides the whole score, biases included.
        dropout: The probability that an attention weight is dropped in training.
        bias: Whether the linear maps have an additive term.
        path: ``"dense"`` for ``scaled_dot_product_attention``, ``"sparse"`` for the fused
            operation, or ``"auto"`` to choose by the share of pairs that the mask keeps.
    """

    def __init__(
        self,
        channels: int,
        heads: int,
        *,
        kv_heads: int | None = None,
        head_channels: int | None = None,
        source_channels: int | None = None,
        biases: Iterable[EdgeBias] = (),
        rope: bool = False,
        rope_base: float = 10000.0,
        temperature: float = 1.0,
        dropout: float = 0.0,
        bias: bool = True,
        path: str = "auto",
    ) -> None:
        super().__init__()
        self.channels, self.heads = check_count("channels", channels), check_count("heads", heads)
        self.kv_heads = self.heads if kv_heads is None else check_count("kv_heads", kv_heads)
        check_divides("kv_heads", self.kv_heads, "heads", self.heads)
        if head_channels is None:
            head_channels = check_divides("heads", heads, "channels", channels)
        self.head_channels = width = check_count("head_channels", head_channels)
        source = channels if source_channels is None else source_channels
        self.source_channels = check_count("source_channels", source)
        if rope and width % 2:
            raise InputError(f"RoPE turns pairs of channels, but a head has {width}. Make it even.")
        check_positive("rope_base", rope_base)
        check_positive("temperature", temperature)
        check_share("dropout", dropout)
        check_choice("path", path, ("auto", "dense", "sparse"))
        self.rope, self.rope_base, self.temperature = rope, rope_base, temperature
        self.dropout, self.path = dropout, path

        self.lin_query = Linear(channels, heads * width, bias)
        self.lin_key = Linear(source, self.kv_heads * width, bias)
        self.lin_value = Linear(source, self.kv_heads * width, bias)
        self.lin_out: Module = Linear(heads * width, channels, bias)
        initialize(self)  # Before the biases join: they may be trained, and shared.
        self.biases = BiasList(biases, self.heads)
        self.register_load_state_dict_pre_hook(_accept_torch_keys)

    @classmethod
    def preset(cls, name: str, **options: Any) -> "MultiHeadAttention":
        """``"small"`` is 128 channels in 4 heads, ``"base"`` 512 in 8, ``"large"`` 1024 in 16."""
        check_choice("preset", name, tuple(_PRESETS))
        return cls(*_PRESETS[name], **options)

    def reset_parameters(self) -> None:
        """Start all parameters afresh, those of the biases too."""
        initialize(self)
        self.biases.reset_parameters()

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        *,
        mask: Mask | Tensor | None = None,
        cache: KVCache | None = None,
        return_weights: bool = False,
        **inputs: Any,
    ) -> Any:
        """Returns ``out``, or ``(out, weights)``.

        Args:
            query: ``[batch, n, channels]``, or ``[n, channels]`` with no batch axis anywhere.
            key: ``[batch, m, source_channels]``, for cross-attention. Defaults to ``query``.
            value: Shaped like ``key``, which is its default.
            mask: From ``graphattn.sequence.masks``, or booleans for ``masks.from_dense``.
            cache: The earlier tokens. Self-attention then needs a causal mask.
            return_weights: Also return the ``[batch, H, n, m]`` weights, before dropout.
            **inputs: What the biases name, and ``edge_bias`` to add as it is. An ``edge_*`` input
                is ``[n, m]`` or ``[batch, n, m, ...]``. Any other is ``[batch, n, ...]``, or a
                (keys', queries') pair.
        """
        key = query if key is None else key
        value = key if value is None else value
        check_tokens(self.lin_query, self.lin_key, query, key, value)
        check_cache(cache)
        mask = as_mask(mask)
        of_keys, of_queries, of_pairs = token_inputs(inputs, key, query)
        past = None if cache is None else cache._recall(self, query, key, value, mask)
        is_cross, unbatched, memory = key is not query, query.dim() == 2, (key, value)
        if unbatched:
            query, key, value = query.unsqueeze(0), key.unsqueeze(0), value.unsqueeze(0)

        grid, unpadded = self._lay_over(query, key, is_cross, mask, cache)
        if (hidden := self._hidden(key, grid, unpadded.mask, of_pairs)) is not None:
            same, key = value is key, scrubbed(key, hidden)
            value = key if same else scrubbed(value, hidden)
            of_keys = {name: scrubbed(t, hidden) for name, t in of_keys.items()}
            if not is_cross:
                query = key
                of_queries = {name: scrubbed(t, hidden) for name, t in of_queries.items()}
                of_pairs = {name: scrubbed_rows(t, hidden) for name, t in of_pairs.items()}

        if past is not None and is_cross:
            sources = {**past.tensors, **of_keys}
        else:
            positions = grid.keys if is_cross else grid.positions_of(grid.queries)
            sources = self._sources(key, value, positions) | of_keys
            sources = sources if past is None else past.joined(sources)

        q = self._split(self.lin_query(query), grid.positions_of(grid.queries))
        names = of_keys.keys() | of_queries.keys()
        given = {name: (sources.get(name), of_queries.get(name)) for name in names} | of_pairs
        offered = {"x": (sources["x"], query)} if "x" in sources else {}
        dropout = self.dropout if self.training else 0.0
        scoring = Scoring(self.biases, given, offered, self.temperature, dropout)
        k, v = sources["key"], sources["value"]
        out, fully_masked, weights = attend(
            q, k, v, unpadded.mask, grid, scoring, self.path, return_weights
        )
        out = self.lin_out(out.flatten(2))
        if fully_masked is not None:
            out = out.masked_fill(fully_masked, 0)
        if cache is not None:  # Last, so that a refused call leaves the cache as it was.
            cache._store(self, grid, sources, mask, unpadded, memory if is_cross else None)

        out = out.squeeze(0) if unbatched else out
        if cache is not None and not is_cross:
            cache._note_output(self, out)
        if weights is None:
            return out
        weights = grid.at_positions(weights)
        return out, weights.squeeze(0) if unbatched else weights

    def _lay_over(
        self, query: Tensor, key: Tensor, is_cross: bool, mask: Mask | None, cache: KVCache | None
    ) -> tuple[Grid, Unpadded]:
        """The grid of a call, and its mask with the padding accounted for."""
        grid = Grid.whole(query.size(0), query.size(1), key.size(1), query.device)
        past = None if cache is None else cache._past(self)
        grid = (grid if past is None else past.continued(grid))._replace(growing=cache is not None)
        if is_cross:
            return grid, Unpadded(mask, mask)
        unpadded = unpad(mask, grid, None if past is None else past.real)
        return grid._replace(counted=unpadded.positions), unpadded

    def _hidden(
        self, key: Tensor, grid: Grid, mask: Mask | None, of_pairs: dict[str, Any]
    ) -> Tensor | None:
        """Those of this call's keys that nothing attends. They come last among the grid's."""
        hidden = hidden_tokens(mask, grid, of_pairs)
        return None if hidden is None else hidden[:, -key.size(1) :]

    def _without_junk(
        self, x: Tensor, mask: Any, cache: KVCache | None, inputs: dict[str, Any]
    ) -> Tensor:
        """``x`` as self-attention would scrub it, for a block to give to its other layers too."""
        mask = as_mask(mask)
        if not (inputs or (mask is not None and mask._has_table)) or is_tame(x):
            return x
        tokens, of_pairs = x.view(-1, *x.shape[-2:]), token_inputs(inputs, x, x)[2]
        if cache is not None:
            cache._recall(self, x, x, x, mask)
        grid, unpadded = self._lay_over(tokens, tokens, False, mask, cache)
        return scrubbed(tokens, self._hidden(tokens, grid, unpadded.mask, of_pairs)).view_as(x)

    def _sources(self, key: Tensor, value: Tensor, positions: Tensor) -> dict[str, Tensor]:
        """All that a query needs of the tokens it attends."""
        sources = {
            "key": self._split(self.lin_key(key), positions),
            "value": self.lin_value(value).unflatten(2, (-1, self.head_channels)),
        }
        if "x" in self.biases.input_names():
            sources["x"] = key
        return sources

    def _split(self, projected: Tensor, positions: Tensor) -> Tensor:
        heads = projected.unflatten(2, (-1, self.head_channels))
        return rope(heads, positions, base=self.rope_base) if self.rope else heads

    def extra_repr(self) -> str:
        return f"{self.channels}, heads={self.heads}, kv_heads={self.kv_heads}, rope={self.rope}"


def _accept_torch_keys(_: Module, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
    """Rename the entries of a ``torch.nn.MultiheadAttention``, which packs three maps in one."""
    names = ("query", "key", "value")
    for kind in ("weight", "bias"):
        if (packed := state.pop(f"{prefix}in_proj_{kind}", None)) is not None:
            for name, part in zip(names, torch.chunk(packed, 3), strict=True):
                state[f"{prefix}lin_{name}.{kind}"] = part
    renamed = {f"{name[0]}_proj_weight": f"lin_{name}.weight" for name in names}
    renamed |= {"out_proj.weight": "lin_out.weight", "out_proj.bias": "lin_out.bias"}
    for theirs, ours in renamed.items():
        if prefix + theirs in state:
            state[prefix + ours] = state.pop(prefix + theirs)
