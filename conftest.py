import os
import sys
from importlib.util import find_spec

import pytest

# The simulated device changes torch as it is imported, so it gets a process of its own.
collect_ignore = ["tests/laws/second_device.py", "tests/laws/on_second_device.py"]

# Triton is published for Linux alone. There, a missing one must fail the run.
if sys.platform != "linux" and not find_spec("triton"):
    collect_ignore_glob = ["graphattn/ops/cuda/*", "tests/ops/cuda/*"]


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """The user's calibrations are neither read nor replaced."""
    os.environ["GRAPHATTN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
