import gc
import sys
from types import SimpleNamespace

import pytest
import torch

from graphattn.ops import memory
from graphattn.ops.cache import Attached, PlanCache

SIZE = memory.LARGE


@pytest.fixture(autouse=True)
def _no_idle_blocks(monkeypatch):
    monkeypatch.setattr(memory, "_blocks", {})


def idle():
    return sum(lease() is None for lease in memory._blocks.values())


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
    assert idle() == 1
    assert new().data_ptr() == address


def test_idle_blocks_make_way_for_another_size(monkeypatch):
    monkeypatch.setattr(memory, "SLACK", 0)
    blocks = [new() for _ in range(4)]
    del blocks
    larger = new(3 * SIZE)
    assert (larger.nbytes, idle()) == (3 * SIZE, 1)


def test_idle_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "MAX_IDLE", 2 * SIZE)
    blocks = [new() for _ in range(5)]
    del blocks
    assert idle() == 2


def test_tensor_saves_and_moves_to_shared_memory(tmp_path):
    tensor = new().fill_(7)
    torch.save(tensor, tmp_path / "saved.pt")
    tensor.share_memory_()
    new().fill_(0)
    assert torch.equal(torch.load(tmp_path / "saved.pt"), tensor)
    assert tensor.eq(7).all()


def test_freeing_a_tensor_runs_no_python_that_could_swallow_ctrl_c():
    tensor, attached, plans, calls = new(), Attached(), PlanCache(), []
    attached[tensor] = attached[tensor.untyped_storage()] = "known"
    plans.put("key", SimpleNamespace(nbytes=1, owner=plans.discard_with(tensor, "key")))
    assert (attached.get(tensor), len(attached), len(plans)) == ("known", 2, 1)
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    del tensor
    sys.setprofile(None)
    assert (calls, len(attached), len(plans), idle()) == ([], 0, 0, 1)
