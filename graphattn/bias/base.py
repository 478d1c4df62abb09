"""The base class of all biases."""

import warnings
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parameter import is_lazy

from graphattn.errors import InputError

Setup = Callable[[Any, int], None]


def _once(setup: Setup) -> Setup:
    """Run ``setup`` for the first layer only, so that later layers share its parameters."""

    @wraps(setup)
    def guarded(self: "EdgeBias", heads: int) -> None:
        if not self._is_set_up:
            self.heads = heads
            setup(self, heads)
            self._is_set_up = True
            if type(self).reset_parameters is EdgeBias.reset_parameters:
                bare = (item for item in _bare_parameters(self) if not is_lazy(item[1]))
                self._initial = {name: value.detach().clone() for name, value in bare}
        elif heads != self.heads:
            raise InputError(
                f"This {type(self).__name__} is set up for {self.heads} heads, so a layer with "
                f"{heads} cannot share it. Give that layer an instance of its own."
            )

    return guarded


class EdgeBias(Module):
    """A module that returns a score per edge: ``[E, H]``, ``[E, 1]`` or ``[E]``.

    ``forward`` names its inputs as PyG's ``message`` does. ``name_i`` and ``name_j`` gather the
    node input ``name`` at each edge's target and source, any other name is passed as it is, and an
    argument with a default is optional.

    >>> class Upwind(EdgeBias):
    ...     def forward(self, pos_i, pos_j, wind_i):
    ...         return ((pos_i - pos_j) * wind_i).sum(-1)

    Besides the layer's keyword inputs, a bias can ask for ``x``, ``edge_attr``, ``edge_index``,
    and the layer's ``query`` and ``key`` (``[N, heads, channels]``).
    """

    heads: int
    _is_set_up = False
    _initial: dict[str, Tensor] | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "setup" in vars(cls):
            cls.setup = _once(cls.setup)  # type: ignore[method-assign]

    @_once
    def setup(self, heads: int) -> None:
        """Make the parameters that depend on the number of heads. The layer calls it."""

    def reset_parameters(self) -> None:
        """Start the parameters afresh.

        By default, submodules reset their own, and a bare parameter goes back to its first value.
        """
        reset_children(self)
        if self._initial is None:
            return
        for name, parameter in _bare_parameters(self):
            initial = self._initial.get(name)
            if initial is not None and initial.is_meta == parameter.is_meta:
                with torch.no_grad():
                    parameter.copy_(initial)
            elif not parameter.is_meta:
                warnings.warn(
                    f"{type(self).__name__}.{name} was not reset, since its first value is not "
                    "known. Load a state_dict, or give the bias a reset_parameters().",
                    stacklevel=2,
                )

    def _require_setup(self) -> None:
        if not self._is_set_up:
            raise InputError(
                f"This {type(self).__name__} has no parameters yet. Give it to a layer, or call "
                "setup(heads)."
            )


def _bare_parameters(module: Module, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    """The parameters that ``reset_children`` does not reach, by name."""
    yield from module.named_parameters(prefix, recurse=False)
    for name, child in module.named_children():
        if not hasattr(child, "reset_parameters"):
            yield from _bare_parameters(child, f"{prefix}.{name}" if prefix else name)


def reset_children(module: Module) -> None:
    """Call ``reset_parameters`` on the outermost submodules that have it."""
    for child in module.children():
        reset = getattr(child, "reset_parameters", None)
        if reset is None:
            reset_children(child)
        else:
            reset()
