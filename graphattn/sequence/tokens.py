"""Checks on what the sequence layers are given."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch.nn import Linear

from graphattn.errors import InputError
from graphattn.nn.core.features import check_features
from graphattn.ops.eager import refuse_onnx_tracer
from graphattn.sequence.algebra import Mask, refuse_table_in_onnx
from graphattn.sequence.masks import from_dense

# The keywords of other layers, and what to pass here.
_FOREIGN = {
    "attn_mask src_mask tgt_mask": "mask=~{0} if it is boolean, or else edge_bias={0}",
    "key_padding_mask src_key_padding_mask tgt_key_padding_mask": "mask=masks.flagged(~{0})",
    "memory_key_padding_mask": "memory_mask=masks.flagged(~{0})",
    "attention_mask": "mask=masks.flagged({0}.bool())",
    "causal is_causal tgt_is_causal": "mask=masks.causal()",
    "edge_index": "mask=masks.from_edges({0})",
    "need_weights": "return_weights=True",
}
_CURES = {name: cure.format(name) for names, cure in _FOREIGN.items() for name in names.split()}


def as_mask(mask: Any) -> Mask | None:
    if isinstance(mask, Mask) and mask._has_table:
        refuse_table_in_onnx()
    if mask is None or isinstance(mask, Mask):
        return mask
    if isinstance(mask, Tensor):
        return from_dense(mask)
    raise InputError(
        f"mask is {mask!r}, but it must be a mask, such as masks.causal(), or a boolean tensor."
    )


def check_sequence(name: str, x: Any, linear: Linear, option: str = "channels") -> None:
    """Raise unless ``x`` holds tokens that ``linear``, sized by the argument ``option``, takes."""
    refuse_onnx_tracer("a sequence layer")
    if not isinstance(x, Tensor):
        cure = " Pass a mask by keyword: mask=..." if isinstance(x, Mask) else ""
        raise InputError(f"{name} must be a tensor, not {type(x).__name__}.{cure}")
    if x.dim() not in (2, 3) or x.numel() == 0:
        raise InputError(
            f"{name} has shape {list(x.shape)}, but it must be [batch, tokens, channels] or "
            "[tokens, channels], and not empty."
        )
    check_features(name, x if x.dim() == 2 else x[0], linear, option)


def check_tokens(lin_query: Linear, lin_key: Linear, query: Any, key: Any, value: Any) -> None:
    check_sequence("query", query, lin_query)
    if key is value is query and lin_key.in_features == lin_query.in_features:
        return
    check_sequence("key", key, lin_key, "source_channels")
    check_sequence("value", value, lin_key, "source_channels")
    if key.shape != value.shape or key.shape[:-2] != query.shape[:-2]:
        raise InputError(
            f"query, key and value have the shapes {[list(t.shape) for t in (query, key, value)]}. "
            "Give all three one batch size, as the first axis, and each key a value."
        )


def token_inputs(
    inputs: Mapping[str, Any], key: Tensor, query: Tensor
) -> tuple[dict[str, Tensor], dict[str, Tensor], dict[str, Any]]:
    """The inputs of the keys and of the queries, as ``[batch, n, ...]``, and those of pairs."""
    of_keys: dict[str, Tensor] = {}
    of_queries: dict[str, Tensor] = {}
    of_pairs = {}
    for name, value in inputs.items():
        if value is None:
            continue
        if name in _CURES:
            raise InputError(f"This layer takes no {name}. Pass {_CURES[name]}.")
        if name.startswith("edge_"):
            has_axes = isinstance(value, Tensor) and value.dim() > 2
            of_pairs[name] = value.unsqueeze(0) if query.dim() == 2 and has_axes else value
            continue
        is_pair = isinstance(value, (tuple, list)) and len(value) == 2
        sides = value if is_pair else (value, value)
        for found, side, tokens in zip((of_keys, of_queries), sides, (key, query), strict=True):
            if side is not None:
                found[name] = _per_token(name, side, tokens)
    return of_keys, of_queries, of_pairs


def _per_token(name: str, value: Any, tokens: Tensor) -> Tensor:
    lead = tokens.shape[:-1]
    if not isinstance(value, Tensor) or value.shape[: len(lead)] != lead:
        found = f"has shape {list(value.shape)}" if isinstance(value, Tensor) else "is no tensor"
        raise InputError(
            f"The input {name!r} {found}, but it needs an entry for each of the {list(lead)} "
            "tokens. Where keys and queries differ, pass a (keys', queries') pair."
        )
    return value.unsqueeze(0) if len(lead) == 1 else value
