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
