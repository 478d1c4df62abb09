"""The linear maps' kernels against float64 products."""

import ctypes
import mmap
import sys

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from graphattn.ops.cpu import linear

WIDTHS = st.sampled_from([1, 3, 15, 16, 17, 33, 64, 200, 255, 256])


def before_a_closed_page(*shape):
    """Random numbers. Reading or writing one more than they are kills the process."""
    values = torch.randn(shape)
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    block = mmap.mmap(-1, size + mmap.PAGESIZE)
    end = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(block)) + size)
    assert ctypes.CDLL(None).mprotect(end, mmap.PAGESIZE, 0) == 0
    place = dict(offset=size - values.nbytes, count=values.numel())
    return torch.frombuffer(block, dtype=torch.float32, **place).view(shape).copy_(values)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("tile", linear._TILES.values(), ids=linear._TILES)
@settings(max_examples=40)
@given(
    rows=st.sampled_from([1, 5, 11, 40, 253, 1100]),
    channels=WIDTHS,
    widths=st.lists(WIDTHS, min_size=1, max_size=4),
    has_bias=st.booleans(),
    wants_x=st.booleans(),
)
@example(rows=40, channels=200, widths=[200, 255, 33], has_bias=True, wants_x=True)
@example(rows=40, channels=200, widths=[200, 255, 33], has_bias=True, wants_x=False)
@example(rows=1100, channels=255, widths=[17, 256], has_bias=True, wants_x=True)
def test_any_shape(tile, rows, channels, widths, has_bias, wants_x):
    new = before_a_closed_page
    x, weights = new(rows, channels), [new(width, channels) for width in widths]
    biases = [new(width) if has_bias else None for width in widths]
    outs, grads = ([new(rows, width) for width in widths] for _ in range(2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "_TILE", tile)
        linear.forward(x, [t for pair in zip(weights, biases, strict=True) for t in pair], outs)
        found = linear.backward(x, weights if wants_x else [], grads)

    x, weights, grads = x.double(), [w.double() for w in weights], [g.double() for g in grads]
    exact = [x @ w.t() + (0 if b is None else b) for w, b in zip(weights, biases, strict=True)]
    exact.append(sum(map(torch.mm, grads, weights)) if wants_x else None)
    exact += [t for g in grads for t in (g.t() @ x, g.sum(0))]
    assert_close([*outs, *found], exact, rtol=0, atol=3e-4, check_dtype=False)


@pytest.mark.skipif(linear._TILE is None, reason="this processor uses torch's products")
@pytest.mark.parametrize("rows", [40, 3000])
def test_same_bits_on_any_number_of_threads(rows, monkeypatch):
    x, weights, found = torch.randn(rows, 200), [torch.randn(200, 200)] * 2, []
    for threads in 1, 3:
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        found.append(linear.backward(x, weights, [x, x]))
    assert_close(*found, rtol=0, atol=0)
