import os
from importlib.util import find_spec

import pytest
import torch

if not torch.cuda.is_available():  # Triton reads this once, when anything first imports it.
    os.environ["TRITON_INTERPRET"] = "1"

if find_spec("hypothesis"):  # The GPU tests run without it.
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time, and the test processes must all arrive at the same names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def _fused_on_small_graphs(request, monkeypatch):
    """The tests' graphs are so small that some accelerated calls would be left to PyG."""
    if not request.node.get_closest_marker("unforced"):
        monkeypatch.setattr("graphattn.nn.accelerated.base.SMALL_COST", 0)


@pytest.fixture(autouse=True)
def _graph_breaks_on_old_torch(request, monkeypatch):
    """There a compiled model must give the same results, but cannot be one graph."""
    from graphattn.ops.eager import TRACES_LAYERS  # After the choice of Triton's mode.

    if not TRACES_LAYERS:
        if request.node.get_closest_marker("traced"):
            pytest.skip("this torch cannot trace the layers")
        whole = torch.compile
        monkeypatch.setattr(torch, "compile", lambda *a, fullgraph=False, **k: whole(*a, **k))
