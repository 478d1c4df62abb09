"""Tests that only ``test_devices.py`` runs, with the plugin ``second_device``."""

import math

import pytest
import torch

from graphattn.ops import last_path
from graphattn.sequence import rope, sinusoidal
from tests.laws.layers import GRAPH_LAYERS, random_graph


def test_laws_do_run_there():
    layer = GRAPH_LAYERS[0]
    out = layer.run(layer.built(), random_graph(0))
    assert last_path().reason == "there is no fused kernel for second"
    assert (out.dtype == torch.float64) == out.has_float64
    with pytest.raises(RuntimeError, match="two devices"):
        out + out.cpu()


def test_far_position_keeps_its_angle():
    far = torch.tensor([10**6])
    waves, turned = sinusoidal(far, 4), rope(torch.tensor([[[0.0, 0, 1, 0]]]), far)
    assert waves.device == turned.device == far.device
    sin, cos = math.sin(10**4), math.cos(10**4)
    assert waves[0, 2:].tolist() == pytest.approx([sin, cos], abs=1e-6)
    assert turned[0, 0, 2:].tolist() == pytest.approx([cos, sin], abs=1e-6)
