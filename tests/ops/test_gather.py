import pytest
import torch

from graphattn.ops import dispatch
from graphattn.ops.gather import _gather_from_copies, gather


@pytest.mark.parametrize("row", [(), (4,), (3, 70)])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("gather", [gather, _gather_from_copies])
def test_gather_equals_indexing_to_the_second_derivative(gather, row, dtype):
    table = torch.randn(7, *row, dtype=torch.float64, requires_grad=True)
    index = torch.randint(6, (10_000,), dtype=dtype)[::2]
    found = []
    for rows in (gather(table, index), table[index]):
        loss = rows.pow(3).sum()
        (plain,) = torch.autograd.grad(loss, table, retain_graph=True)
        (slope,) = torch.autograd.grad(loss, table, create_graph=True)
        found.append((rows, plain, *torch.autograd.grad(slope.sum(), table)))
    torch.testing.assert_close(*found)


def test_gradient_needs_no_kernel_where_nothing_compiles(monkeypatch):
    def refuse(*_):
        raise PermissionError("no executable memory")

    monkeypatch.setattr("graphattn.ops.cpu.compiler.kernel.__call__", refuse)
    monkeypatch.setattr(dispatch, "_load", dispatch._load.__wrapped__)
    table, index = torch.randn(7, 4, requires_grad=True), torch.randint(7, (5000,))
    gather(table, index).sum().backward()
    torch.testing.assert_close(table.grad, index.bincount().float().unsqueeze(1).expand(7, 4))
