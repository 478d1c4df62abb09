"""When "auto" trusts the Triton kernels, and that "triton" never falls back."""

import os
import subprocess
import sys
import warnings

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from graphattn.errors import InputError
from graphattn.ops import cuda, dispatch, graph_attention, last_path
from tests.ops.cases import FORMS, GRAPHS, arguments, assert_equals_reference


@pytest.fixture(autouse=True)
def _auto_means_triton(monkeypatch):
    """On the CPU too, and with nothing checked or warned of yet."""
    monkeypatch.setitem(dispatch._FUSED_ON, "cpu", "triton")
    monkeypatch.setattr(dispatch, "cpu_kernels", lambda *_: None)
    monkeypatch.setattr(dispatch, "_faults", {})
    dispatch._warn_once.cache_clear()
    dispatch._load.cache_clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "graphattn uses its reference")
        yield
    dispatch._load.cache_clear()


@pytest.fixture
def given(device):
    return arguments(GRAPHS["random"](), device=device)


def assert_falls_back_with_one_warning(given, cause):
    with pytest.warns(RuntimeWarning, match=cause):
        assert_equals_reference(given, "auto")
    graph_attention(**given, return_weights=True)
    assert last_path().backend == "reference"
    assert cause in last_path().reason


@pytest.mark.parametrize(
    ("form", "dtype"),
    [
        ("mean", torch.float32),
        ("relations and everything", torch.bfloat16),
        ("everything", torch.bfloat16),
        ("additive everything", torch.float16),
    ],
    ids=str,
)
def test_sound_kernels_pass_their_check(form, dtype, device):
    given = arguments(GRAPHS["random"](), **FORMS[form], dtype=dtype, device=device)
    graph_attention(**given, return_weights=True)
    assert last_path().backend == "triton"


def test_each_variant_is_checked_once_whatever_the_graph(device, monkeypatch):
    checks = []
    monkeypatch.setattr(cuda.self_check, "fault", lambda *args: checks.append(args))
    for graph in ("random", "more targets", "one edge"):
        graph_attention(**arguments(GRAPHS[graph](), device=device))
    assert len(checks) == 1
    graph_attention(**arguments(GRAPHS["random"](), dropout=0.1, device=device))
    assert len(checks) == 2


def test_check_leaves_the_random_generators_alone(given, device):
    def draw_after(backend):
        torch.manual_seed(0)
        graph_attention(**given, dropout=0.5, backend=backend)
        return torch.rand(2).tolist() + torch.rand(2, device=device).tolist()

    assert draw_after("auto") == draw_after("reference")


def test_check_passes_under_inference_mode(given):
    with torch.inference_mode():
        graph_attention(**given, return_weights=True)
    assert last_path().backend == "triton"


def test_check_passes_under_checkpointing_and_autocast(given, device):
    given["v"].requires_grad_()
    with torch.autocast(device, torch.float16):
        out = checkpoint(graph_attention, **given, use_reentrant=False)
    out.sum().backward()
    assert last_path().backend == "triton"


def test_kernel_that_does_not_compile_gives_way_to_the_reference(given, monkeypatch):
    def broken(*_):
        raise RuntimeError("ptxas is missing")

    monkeypatch.setattr(cuda, "forward", broken)
    assert_falls_back_with_one_warning(given, "RuntimeError: ptxas is missing")
    with pytest.raises(RuntimeError, match="ptxas is missing"):
        graph_attention(**given, backend="triton")


@pytest.mark.parametrize("factor", [1.02, torch.nan])
def test_wrong_gradient_gives_way_to_the_reference(given, factor, monkeypatch):
    def wrong(*args, backward=cuda.backward):
        found = backward(*args)
        return found | {"v": found["v"] * factor}

    monkeypatch.setattr(cuda, "backward", wrong)
    assert_falls_back_with_one_warning(given, "disagree with the reference on the gradient of v")


def test_check_notices_hubs_that_are_not_merged(given, monkeypatch):
    monkeypatch.setattr(cuda.hubs, "merged", lambda _side, sums, *_: sums[0])
    assert_falls_back_with_one_warning(given, "disagree with the reference on out")


def test_missing_triton_is_named_with_its_cure(given, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, "graphattn.ops.cuda")
    assert_falls_back_with_one_warning(given, "pip install 'triton>=3.6'")
    with pytest.raises(InputError, match="pip install 'triton"):
        graph_attention(**given, backend="triton")


def test_unchecked_variant_is_not_checked_during_a_capture(given, monkeypatch):
    with monkeypatch.context() as capture:
        capture.setattr(cuda, "is_capturing", lambda _: True)
        with pytest.warns(RuntimeWarning, match="run the same step once before the capture"):
            graph_attention(**given)
    assert last_path().backend == "reference"
    graph_attention(**given)
    assert last_path().backend == "triton"


@pytest.mark.parametrize(
    ("form", "cause"),
    [(dict(dtype=torch.float64), "not float64"), (dict(channels=2**15 + 1), "at most 32768")],
)
def test_what_the_kernels_do_not_take_goes_to_the_reference(form, cause, device):
    given = arguments(GRAPHS["one edge"](), **form, device=device)
    assert_equals_reference(given, "auto")
    graph_attention(**given)
    assert cause in last_path().reason
    with pytest.raises(InputError, match=cause):
        graph_attention(**given, backend="triton")


def test_cpu_tensors_without_the_interpreter_are_refused():
    script = (
        "import torch; from graphattn.ops import graph_attention;"
        "v, edge_index = torch.ones(1, 1, 1), torch.tensor([[0], [0]]);"
        "graph_attention(None, None, v, edge_index, backend='triton')"
    )
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert b"InputError" in run.stderr
    assert b"TRITON_INTERPRET=1" in run.stderr
