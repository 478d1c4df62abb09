"""Finds a layer's edges among those that its model was given, after a sort or a filter."""

from collections.abc import Mapping
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops.eager import exports_to_onnx
from graphattn.transforms.edge_inputs import with_neutral_rows


def follow_edges(
    inputs: Mapping[str, Tensor], given: Tensor, seen: Tensor, num_nodes: int, has_own_inputs: bool
) -> dict[str, Tensor]:
    """``inputs``, which have a row per edge of ``given``, with a row per edge of ``seen``.

    ``num_nodes`` is the layer's. ``has_own_inputs`` says that it gets other inputs per edge, which
    tell parallel edges apart.
    """
    if exports_to_onnx():
        refuse(", ".join(inputs), "a layer gets another graph, and ONNX cannot match their edges")
    match: Any = _match_op if torch.compiler.is_compiling() else _match
    learned = any(t.requires_grad for t in inputs.values())
    values = [t.detach() for t in inputs.values()]
    rows = match(given, seen, num_nodes, values, learned, has_own_inputs, ", ".join(inputs))
    return {name: with_neutral_rows(name, t, 1).index_select(0, rows) for name, t in inputs.items()}


def in_same_order(given: Tensor, seen: Tensor) -> bool:
    """Whether ``seen`` is ``given`` or its reversal. Traced code cannot look, so it says no."""
    if torch.compiler.is_compiling() or exports_to_onnx():
        return False
    given = given.to(seen)
    return torch.equal(given, seen) or torch.equal(given.flip(0), seen)


def refuse(names: str, cause: str) -> NoReturn:
    raise InputError(
        f"The model was given {names} for its edges, but {cause}. Let forward() take {names}, "
        "and pass each layer the rows of its own edges."
    )


def _match(
    given: Tensor,
    seen: Tensor,
    num_nodes: int,
    inputs: list[Tensor],
    learned: bool,
    has_own_inputs: bool,
    names: str,
) -> Tensor:
    """For each edge of ``seen``, its place in ``given``. A new self loop gets ``E``."""
    given, seen = given.long(), seen.long()
    count = given.size(1)
    in_order = torch.arange(count, device=seen.device)
    if torch.equal(given, seen):
        return in_order
    if count and given.max() >= num_nodes:  # Pooled nodes have new numbers, which may still match.
        refuse(names, "a layer's graph has another number of nodes")

    def agree(these: Tensor, those: Tensor) -> bool:
        """Whether it makes no difference which of the two an edge is taken for."""
        these, those = these[these != those], those[these != those]
        return not len(these) or (not learned and all(_same(t[these], t[those]) for t in inputs))

    known, order = (given[0] << 32 | given[1]).sort(stable=True)
    wanted, places = (seen[0] << 32 | seen[1]).sort(stable=True)
    first, end = torch.searchsorted(known, wanted), torch.searchsorted(known, wanted, right=True)
    own_first = torch.searchsorted(wanted, wanted)
    copies = torch.searchsorted(wanted, wanted, right=True) - own_first
    # The nth of some parallel edges is taken for the nth of the given ones.
    nth = first + torch.arange(len(wanted), device=seen.device) - own_first
    found = nth < end
    rows = torch.empty_like(wanted)
    rows[places] = F.pad(order, (0, 1), value=count)[nth.masked_fill(~found, count)]

    is_complete = bool((found | (seen[0] == seen[1])[places]).all())
    if torch.equal(given.flip(0), seen):
        if is_complete and not agree(rows, in_order):
            refuse(names, "a layer's graph may be either their reversal or their rearrangement")
        return in_order
    if not is_complete:
        refuse(names, "a layer's graph has other edges")
    unsure = (end - first > 1) & ((copies != end - first) | has_own_inputs)
    group = torch.searchsorted(known, known)
    doubtful = torch.isin(group, first[unsure])
    if not agree(order[doubtful], order[group[doubtful]]):
        refuse(names, "it sorts or filters parallel edges, which a layer cannot tell apart")
    return rows


def _same(these: Tensor, those: Tensor) -> bool:
    return bool(((these == those) | (these.isnan() & those.isnan())).all())


_SCHEMA = (  # torch 2.5 cannot infer it.
    "(Tensor given, Tensor seen, SymInt num_nodes, Tensor[] inputs, bool learned, "
    "bool has_own_inputs, str names) -> Tensor"
)
_match_op = torch.library.custom_op(
    "graphattn::match_edges", _match, mutates_args=(), schema=_SCHEMA
)
_match_op.register_fake(lambda _, seen, *__: seen.new_empty(seen.size(1), dtype=torch.long))
