"""Buffers that follow from a module's arguments, and so stay out of its ``state_dict``."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import Module

from graphattn.ops.contract import sum_dtype


class WithConstants(Module):
    """A module whose constants survive the meta device, ``to_empty`` and ``half``."""

    def _register_constant(self, name: str, value: Tensor) -> None:
        """Add a buffer that always holds ``value``, a CPU tensor."""
        self.__dict__.setdefault("_constants", {})[name] = value
        self.register_buffer(name, value.to(torch.get_default_device()), persistent=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self._restore_constants()
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(state_dict, *args, **kwargs)
        # With assign=True, a module leaves the meta device by taking the loaded tensors.
        loaded = (t.device for t in state_dict.values() if isinstance(t, Tensor))
        self._restore_constants(next(loaded, torch.device("cpu")))

    def _restore_constants(self, instead_of_meta: torch.device | None = None) -> None:
        for name, value in self.__dict__.get("_constants", {}).items():
            held = getattr(self, name)
            device = (instead_of_meta or held.device) if held.is_meta else held.device
            dtype = sum_dtype(held.dtype) if value.is_floating_point() else value.dtype
            if instead_of_meta is None or held.is_meta:
                setattr(self, name, value.to(device, dtype))
