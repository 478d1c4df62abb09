"""The fused CPU backend.

``passes`` prepares the tensors and runs the ``kernels`` over the chunks of a ``plan``. Those are
written in ``language`` and ``tables``, turned into machine code by ``compiler``, and run by
``threads``. ``function`` joins an eager call to autograd. The others are further steps of a
layer: its ``linear`` maps, GAT's ``dots`` and ``loops``, and the sum of gathered ``rows``.
"""

from graphattn.ops.cpu import linear
from graphattn.ops.cpu.dots import head_dots
from graphattn.ops.cpu.function import attend
from graphattn.ops.cpu.loops import with_loops
from graphattn.ops.cpu.passes import backward, forward
from graphattn.ops.cpu.plan import try_compiler

__all__ = ["attend", "backward", "forward", "head_dots", "linear", "try_compiler", "with_loops"]
