import pytest
import torch


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def device():
    """The GPU if there is one. Otherwise the kernels run in Triton's interpreter."""
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def gpu_tiles(monkeypatch):
    """The small tiles of a GPU, in the interpreter too."""
    monkeypatch.setattr("graphattn.ops.cuda.tiles.INTERPRETED", False)


@pytest.fixture(autouse=True)
def _poisoned_memory(monkeypatch):
    """New buffers hold NaN, so that a cell which no kernel writes fails its test."""

    def poisoned(allocate):
        def allocate_nan(*args, **options):
            tensor = allocate(*args, **options)
            return tensor.fill_(torch.nan) if tensor.is_floating_point() else tensor

        return allocate_nan

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned(torch.Tensor.new_empty))
    monkeypatch.setattr(torch, "empty_like", poisoned(torch.empty_like))
