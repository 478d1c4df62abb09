"""The fused operation in Triton: a ``graphattn.ops.contract.Kernels``. See docs/gpu.md."""

import torch
import triton
import triton.language as tl

from graphattn.ops.contract import Operands
from graphattn.ops.cuda import self_check
from graphattn.ops.cuda.backward_pass import backward
from graphattn.ops.cuda.forward_pass import forward
from graphattn.ops.cuda.tiles import INTERPRETED
from graphattn.ops.sync import is_capturing

__all__ = ["backward", "forward", "is_capturing", "obstacle", "self_check"]

MAX_CHANNELS = 2**15

# Triton reads TRITON_INTERPRET as each function is defined: its own as well as ours.
_RUNS_ON_CPU = INTERPRETED and not isinstance(tl.sum, triton.JITFunction)


def obstacle(x: Operands) -> str | None:
    """Why the kernels cannot take these operands, or ``None`` if they can."""
    if not (x.v.is_cuda or (x.v.is_cpu and _RUNS_ON_CPU)):
        return (
            f"the tensors are on {x.v.device}, and Triton needs them on a GPU (or, to interpret "
            "the kernels on the CPU, TRITON_INTERPRET=1 set before Python starts)"
        )
    if x.v.dtype == torch.float64:
        return "the Triton kernels take float32, bfloat16 and float16, not float64"
    if any(t is not None and t.size(-1) > MAX_CHANNELS for t in (x.v, x.q, x.edge_attr)):
        return f"the Triton kernels take at most {MAX_CHANNELS} channels a head"
    return None
