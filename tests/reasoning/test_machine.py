import pytest
import torch

from graphattn import InputError
from graphattn.reasoning.machine import chosen_device


@pytest.fixture(autouse=True)
def _two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.delenv("LOCAL_RANK", raising=False)


def test_gpu_is_used_only_when_asked_for():
    found = [str(chosen_device(name)) for name in (None, "cuda", "cuda:1")]
    assert found == ["cpu", "cuda", "cuda:1"]


def test_processes_under_torchrun_share_out_the_gpus(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "3")
    found = [str(chosen_device(name)) for name in (None, "cuda", "cuda:0")]
    assert found == ["cpu", "cuda:1", "cuda:0"]


@pytest.mark.parametrize("name", ["mps", "cuda:2", "fast", 1.5])
def test_other_device_is_refused_with_those_that_are_taken(name):
    with pytest.raises(InputError, match=r"takes 'cpu', 'cuda' or 'cuda:N'.*'cuda:1'\.$"):
        chosen_device(name)
