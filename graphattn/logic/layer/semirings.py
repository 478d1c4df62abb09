"""How truths combine: "and" over a rule's body, "or" over the rules for one head.

``parts`` is ``[K, G]``, ``truths`` is ``[G]`` and ``values`` is ``[nodes]``, each with a last batch
dimension or without; ``heads`` is ``[G]``. Every slope is finite at 0 and at 1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from graphattn.ops.eager import exports_to_onnx


def widest(like: Tensor) -> torch.dtype:
    """The most precise type that this tensor's device has."""
    return torch.float32 if like.device.type == "mps" else torch.float64


def per_row(vector: Tensor, like: Tensor) -> Tensor:
    """``[n]`` spread over the batch dimension of ``like``, if it has one."""
    return vector if like.dim() == 1 else vector[:, None].expand(-1, like.size(1))


def sum_by(heads: Tensor, amounts: Tensor, size: int) -> Tensor:
    """Not by ``index_add``, whose ONNX from the TorchScript exporter drops repeated heads."""
    zeros = amounts.new_zeros(size, *amounts.shape[1:])
    return zeros.scatter_add_(0, per_row(heads.long(), amounts), amounts)


def best_by(heads: Tensor, amounts: Tensor, size: int) -> Tensor:
    """The largest amount for each head, and at least 0."""
    if amounts.dim() == 2 and exports_to_onnx():  # TorchScript's exporter assumes a vector here.
        batch = amounts.size(1)
        cells = heads[:, None] * batch + torch.arange(batch, device=heads.device)
        return best_by(cells.flatten(), amounts.flatten(), size * batch).view(size, batch)
    zeros = amounts.new_zeros(size, *amounts.shape[1:])
    return zeros.scatter_reduce_(0, per_row(heads, amounts), amounts, "amax")


def _product(parts: Tensor) -> Tensor:
    result = parts[0]
    for part in parts[1:]:  # In one fixed order: the backward pass finds the best rule by `==`.
        result = result * part
    return result


def _product_slopes(parts: Tensor, truths: Tensor) -> Tensor:
    """The product of all the other parts."""
    slopes = torch.ones_like(parts)
    for k in range(1, len(parts)):
        slopes[k] = slopes[k - 1] * parts[k - 1]
    after = parts[-1]
    for k in reversed(range(len(parts) - 1)):
        slopes[k] *= after
        after = after * parts[k]
    return slopes


def _minimum(parts: Tensor) -> Tensor:
    return parts.amin(dim=0)


def _minimum_slopes(parts: Tensor, truths: Tensor) -> Tensor:
    """The weakest parts share the slope."""
    weakest = (parts == truths).to(parts.dtype)
    return weakest / weakest.sum(dim=0)


def _best_slopes(heads: Tensor, truths: Tensor, values: Tensor) -> Tensor:
    """The best rules share the slope."""
    best = (truths == values.index_select(0, heads)).to(truths.dtype)
    return best / sum_by(heads, best, len(values)).index_select(0, heads).clamp_(min=1)


def _noisy_or(heads: Tensor, truths: Tensor, size: int) -> Tensor:
    """``1 - prod(1 - truth)``, by logarithms, which keep the digits of small truths."""
    logs = sum_by(heads, torch.log1p(-truths), size)
    return 1 - logs.exp() if exports_to_onnx() else logs.expm1_().abs_()


def _noisy_or_slopes(heads: Tensor, truths: Tensor, values: Tensor) -> Tensor:
    """The probability that all the head's other rules fail. Certain rules are counted apart."""
    certain = (truths == 1).to(truths.dtype)
    failure = torch.log1p(certain - truths)
    others_fail = sum_by(heads, failure, len(values)).index_select(0, heads) - failure
    no_other_certain = sum_by(heads, certain, len(values)).index_select(0, heads) == certain
    return others_fail.exp_() * no_other_certain


def _sum_slopes(heads: Tensor, truths: Tensor, values: Tensor) -> Tensor:
    return truths.new_ones(())


@dataclass(frozen=True)
class Semiring:
    """Only one whose "or" picks the best rule may run round a cycle, which then adds nothing."""

    conjoin: Callable[[Tensor], Tensor]
    conjoin_slopes: Callable[[Tensor, Tensor], Tensor]
    disjoin: Callable[[Tensor, Tensor, int], Tensor]
    disjoin_slopes: Callable[[Tensor, Tensor, Tensor], Tensor]


SEMIRINGS = {
    "max-product": Semiring(_product, _product_slopes, best_by, _best_slopes),
    "max-min": Semiring(_minimum, _minimum_slopes, best_by, _best_slopes),
    "noisy-or": Semiring(_product, _product_slopes, _noisy_or, _noisy_or_slopes),
}
SUM_PRODUCT = Semiring(_product, _product_slopes, sum_by, _sum_slopes)
