"""The fused CPU backend.

``passes`` prepares the tensors and runs the ``kernels`` over the chunks of a ``plan``. Those are
written in ``language`` and ``tables``, turned into machine code by ``compiler``, and run by
``threads``.
"""

from graphattn.ops.cpu import linear
from graphattn.ops.cpu.passes import backward, forward
from graphattn.ops.cpu.plan import try_compiler

__all__ = ["backward", "forward", "linear", "try_compiler"]
