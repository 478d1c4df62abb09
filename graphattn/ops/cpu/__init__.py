"""The fused CPU backend.

``passes`` prepares the tensors and runs the ``kernels`` over the chunks of a ``plan``. Those are
written in ``language`` and ``tables``, turned into machine code by ``compiler``, and run by
``threads``. ``function`` joins an eager call to autograd. The others are further steps of a
layer: its ``linear`` maps and a block's ``chain``, which both run as ``steps`` on ``matrices``,
GAT's ``dots`` and ``loops``, and the sum of gathered ``rows``.
"""

from graphattn.ops.cpu import linear as linear
from graphattn.ops.cpu.chain import Chain as Chain
from graphattn.ops.cpu.dots import head_dots as head_dots
from graphattn.ops.cpu.function import attend as attend
from graphattn.ops.cpu.loops import with_loops as with_loops
from graphattn.ops.cpu.passes import backward as backward
from graphattn.ops.cpu.passes import forward as forward
from graphattn.ops.cpu.passes import weighted_sum as weighted_sum
from graphattn.ops.cpu.plan import try_compiler as try_compiler
from graphattn.ops.cpu.rows import scatter_sum as scatter_sum
