from collections import deque

import pytest
import torch

from graphattn.ops import memory

SIZE = memory.LARGE


@pytest.fixture(autouse=True)
def _no_idle_blocks(monkeypatch):
    monkeypatch.setattr(memory, "_idle", deque())


def new(size=SIZE):
    return memory.empty(size, dtype=torch.uint8)


@pytest.mark.parametrize(
    "keep", [lambda t: t[5:], torch.Tensor.numpy, torch.Tensor.untyped_storage]
)
def test_block_is_reused_only_once_nothing_sees_it(keep):
    tensor = new()
    address, held = tensor.data_ptr(), keep(tensor)
    del tensor
    other = new()
    assert other.data_ptr() != address
    del held
    assert len(memory._idle) == 1
    assert new().data_ptr() == address


def test_idle_blocks_make_way_for_another_size():
    blocks = [new() for _ in range(4)]
    del blocks
    larger = new(3 * SIZE)
    assert (larger.nbytes, len(memory._idle)) == (3 * SIZE, 1)


def test_idle_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "MAX_IDLE", 2 * SIZE)
    blocks = [new() for _ in range(5)]
    del blocks
    assert len(memory._idle) == 2


def test_tensor_saves_and_moves_to_shared_memory(tmp_path):
    tensor = new().fill_(7)
    torch.save(tensor, tmp_path / "saved.pt")
    tensor.share_memory_()
    new().fill_(0)
    assert torch.equal(torch.load(tmp_path / "saved.pt"), tensor)
    assert tensor.eq(7).all()
