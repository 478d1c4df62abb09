"""A trial of one kernel variant against the reference, on a tiny graph with a hub on each side."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from graphattn.ops import reference
from graphattn.ops.contract import Kernels, Operands, Outputs, Settings
from graphattn.ops.cuda.plan import SEGMENT_EDGES

_NODES, _RELATIONS, _EDGES = 8, 3, SEGMENT_EDGES + 40
# Of a tensor's largest value. Torch may take float32 matrix products in TF32.
_TOLERANCE = {torch.float32: 3e-3, torch.float16: 5e-3, torch.bfloat16: 4e-2}


def variant(x: Operands, settings: Settings) -> tuple:
    """All that decides which compiled kernels a call runs. The graph has no part in it."""
    shapes = (None if t is None else t.shape[1:] for t in x)
    flags = (settings.dropout > 0, settings.sum_edges, settings.keep_weights)
    return x.v.device, x.v.dtype, settings.heads, *shapes, *flags


def fault(kernels: Kernels, x: Operands, settings: Settings) -> str | None:
    """What is wrong with the variant that this call needs, or ``None`` if it passes."""
    # A new thread is free of the caller's autocast, grad mode, hooks and dispatch modes.
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(_disagreement, kernels, x, settings).result()
        except torch.OutOfMemoryError:
            raise  # No fault of the kernels, and the reference needs more.
        except Exception as error:
            return f"the Triton kernels failed to compile or run ({type(error).__name__}: {error})"


def _disagreement(kernels: Kernels, like: Operands, settings: Settings) -> str | None:
    generator = torch.Generator().manual_seed(0)  # The user's generators stay untouched.
    settings = settings._replace(
        num_targets=_NODES,
        scale=1.0 if like.q is None else like.q.size(2) ** -0.5,
        negative_slope=0.25,
        dropout=0.25 if settings.dropout else 0.0,
    )
    edge_index, x = _graph(generator), _operands(like, generator)
    seed = torch.tensor([12345, 2**31 - 1], device="cpu") if settings.dropout else None
    outputs = reference.attend(x, edge_index, seed, settings)
    grad = Outputs._make(None if t is None else _noise(t.shape, generator) for t in outputs)
    expected = _present(outputs)
    if settings.keep_weights:
        loss = torch.stack([(t * getattr(grad, name)).sum() for name, t in expected.items()]).sum()
        gradients = torch.autograd.grad(loss, list(_present(x).values()))
        expected |= dict(zip(_present(x), gradients, strict=True))
    else:
        del expected["weights"]

    actual = _fused(kernels, like, x, edge_index, seed, settings, grad)
    for name, wanted in expected.items():
        error = (actual[name].cpu() - wanted).abs().max() / wanted.abs().max().clamp(min=1)
        if not error <= _TOLERANCE[like.v.dtype]:
            what = name if name in Outputs._fields else f"the gradient of {name}"
            return f"the Triton kernels disagree with the reference on {what}, by {error:.2g}"
    return None


def _fused(
    kernels: Kernels,
    like: Operands,
    x: Operands,
    edge_index: Tensor,
    seed: Tensor | None,
    settings: Settings,
    grad: Outputs,
) -> dict[str, Tensor]:
    """The kernels' results and gradients, on the device and in the types of ``like``."""
    device, edge_type = like.v.device, x.edge_type
    x = Operands(**{name: t.detach().to(getattr(like, name)) for name, t in _present(x).items()})
    x = x._replace(edge_type=None if edge_type is None else edge_type.to(device))
    inputs = (x, edge_index.to(device), None if seed is None else seed.to(device), settings)
    found = _present(kernels.forward(*inputs))
    if settings.keep_weights:
        grad = grad._replace(**{name: getattr(grad, name).to(t) for name, t in found.items()})
        found |= kernels.backward(*inputs, found["weights"], grad, frozenset(_present(x)))
    return found


def _graph(generator: torch.Generator) -> Tensor:
    """Node 0 sends most edges, node 1 receives most, and the last node has none."""
    edge_index = torch.randint(_NODES - 1, (2, _EDGES), generator=generator, device="cpu")
    edge_index[0, : SEGMENT_EDGES + 1] = 0
    edge_index[1, -SEGMENT_EDGES - 1 :] = 1
    return edge_index


def _operands(like: Operands, generator: torch.Generator) -> Operands:
    rows = dict.fromkeys(("v", "q", "k", "edge_query"), _NODES)
    rows |= dict.fromkeys(("bias", "edge_attr", "edge_k", "edge_v"), _EDGES)
    rows |= dict.fromkeys(("relation_key", "relation_value"), _RELATIONS)
    shapes = {name: (rows.get(name, len(t)), *t.shape[1:]) for name, t in _present(like).items()}
    x = Operands(**{name: _noise(s, generator).requires_grad_() for name, s in shapes.items()})
    if like.edge_type is None:
        return x
    edge_type = torch.randint(_RELATIONS, (_EDGES,), generator=generator, device="cpu")
    return x._replace(edge_type=edge_type.int())


def _noise(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Eighths, which every float type holds exactly: no rounding can cross leaky_relu's kink."""
    return torch.randint(-8, 9, shape, generator=generator, device="cpu").double() / 8


def _present(tensors: Operands | Outputs) -> dict[str, Tensor]:
    """The floating-point ones."""
    return {
        name: t for name, t in tensors._asdict().items() if t is not None and name != "edge_type"
    }
