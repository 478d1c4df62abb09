import pytest
import torch


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def device():
    """The GPU if there is one. Otherwise the kernels run in Triton's interpreter."""
    return "cuda" if torch.cuda.is_available() else "cpu"
