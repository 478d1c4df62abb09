"""When a shortcut around a torch operation is safe."""

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter


def is_plain_cpu(*tensors: Tensor) -> bool:
    """Whether these are ordinary full-precision CPU tensors that nothing traces or transforms."""
    return (
        not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and not torch.is_autocast_enabled("cpu")
        and forward_ad._current_level < 0
        and all(
            type(t) in (Tensor, Parameter)
            and t.is_cpu
            and t.layout == torch.strided
            and t.dtype in (torch.float32, torch.float64)
            and not torch._C._functorch.is_legacy_batchedtensor(t)
            for t in tensors
        )
    )
