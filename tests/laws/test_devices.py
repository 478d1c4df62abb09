"""The laws hold on a second device, whether or not it has float64."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

FILES = "test_removed", "test_state", "test_like_pyg", "test_inputs", "on_second_device"
# A case takes a quarter of a second there. So every layer meets one law on the stricter device,
# and a few layers meet the others. The simulation has no compiler, checkpoint or sparse tensor.
CASES = (
    "no_float64 and (test_removed_edge_is_absent[ or test_padding_is_absent)",
    "with_float64 and (test_removed_edge_is_absent[ or behind) and (decoder or shared or within)",
    "with_float64 and GATv2 and (weights_of_one or new_one or (weights_carry and reference))",
    "decoder and (left_padding or goes_on or (with_float64 and prompt_alone and flags))",
    "on_second_device.py",
)


@pytest.mark.skipif(
    not hasattr(torch._C, "_acc") or torch.cuda.is_available(),
    reason="this torch cannot add a device from Python",
)
def test_laws_hold_on_a_second_device():
    chosen = " or ".join(f"({case})" for case in CASES)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.laws.second_device", "-k", chosen]
    command += ["-p", "no:cacheprovider", *(f"tests/laws/{name}.py" for name in FILES)]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-5000:] + run.stderr[-2000:]
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) >= 55
