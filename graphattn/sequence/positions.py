"""Positions that enter through the features. Those that enter through the score are biases."""

import torch
from torch import Tensor

from graphattn.errors import InputError, check_count, check_positive


def sinusoidal(positions: int | Tensor, channels: int, *, base: float = 10000.0) -> Tensor:
    """``sin`` and ``cos`` of ``position / base ** (2 c / channels)``, in channels ``2c, 2c + 1``.

    ``positions`` is a length, or a tensor of any shape (Vaswani et al. 2017).

    >>> sinusoidal(2, 2)
    tensor([[0.0000, 1.0000],
            [0.8415, 0.5403]])
    """
    if not isinstance(positions, Tensor):
        positions = torch.arange(check_count("positions", positions, least=0))
    waves = _waves(positions, check_count("channels", channels), base, torch.get_default_dtype())
    return waves.flatten(-2)[..., :channels]


def rope(x: Tensor, positions: Tensor | None = None, *, base: float = 10000.0) -> Tensor:
    """Rotate the channel pairs ``2c, 2c + 1`` of ``[..., n, heads, C]`` queries or keys.

    The angles are those of ``sinusoidal``, so the dot product of a query and a key depends on
    their offset alone (Su et al. 2021). ``positions`` is ``[n]`` or ``[..., n]``, and defaults to
    ``0 .. n - 1``.
    """
    if x.dim() < 3 or x.size(-1) % 2:
        raise InputError(
            f"x has shape {list(x.shape)}, but RoPE needs [..., n, heads, C] with an even C."
        )
    if positions is None:
        positions = torch.arange(x.size(-3), device=x.device)
    positions = torch.as_tensor(positions, device=x.device)
    if positions.shape not in (x.shape[-3:-2], x.shape[:-2]):
        raise InputError(f"positions has shape {list(positions.shape)}, not [{x.size(-3)}].")
    sin, cos = _waves(positions, x.size(-1), base, x.dtype).unsqueeze(-3).unbind(-1)
    even, odd = x.unflatten(-1, (-1, 2)).unbind(-1)
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], dim=-1).flatten(-2)


def _waves(positions: Tensor, channels: int, base: float, dtype: torch.dtype) -> Tensor:
    """``[..., channels / 2, 2]``: the sine and cosine of each angle.

    In float32, the angle at position 1,000,000 is off by hundredths. So the CPU computes them for a
    device that may have no float64.
    """
    check_positive("base", base)
    exact = positions if positions.is_cuda or positions.is_meta else positions.cpu()
    steps = torch.arange(0, channels, 2, dtype=torch.float64, device=exact.device)
    angles = exact.unsqueeze(-1).double() * base ** (-steps / channels)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).to(dtype).to(positions.device)
