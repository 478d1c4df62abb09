"""Every form of the operation compiles for sm_80 and sm_90, into sound binaries."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ops.cuda.compiled import CAPABILITIES, CASES, LAYERS

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def report():
    command = [sys.executable, "-m", "tests.ops.cuda.compiled"]
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))


@pytest.fixture(params=CAPABILITIES)
def kernels(request, report):
    return report["kernels"][f"sm_{request.param}"]


@pytest.mark.parametrize("case", CASES)
def test_case_compiles_without_spills_or_atomics(kernels, case):
    assert {"_attend", "_pull_values", "_merge"} <= {kernel["name"] for kernel in kernels[case]}
    assert not [kernel for kernel in kernels[case] if kernel["spilled bytes"] or kernel["atomics"]]


@pytest.mark.parametrize("case", CASES)
def test_case_fits_the_shared_memory_of_any_card(kernels, case):
    assert max(kernel["shared bytes"] for kernel in kernels[case]) <= 48 * 1024


@pytest.mark.parametrize("case", LAYERS)
def test_usual_layer_gathers_16_bytes_at_a_time_in_few_registers(kernels, case):
    for kernel in kernels[case]:
        assert kernel["registers"] <= 168, kernel  # 12 warps on a multiprocessor.
        assert kernel["16-byte loads"] or kernel["name"] not in ("_attend", "_pull_values"), kernel


def test_other_graphs_layouts_and_options_compile_nothing_new(report):
    assert report["recompiled"] == []


def test_debug_mode_lets_the_dropout_hash_wrap_around(report):
    assert report["overflow checks"] == []
