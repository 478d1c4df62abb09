import os
import subprocess
import sys


def run(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, text=True, env=os.environ | environment).strip()


HEAVY = "print(*sorted({%s} & set(sys.modules)))"


def test_import_and_help_load_nothing_heavy():
    heavy = "'torch', 'numpy', 'rdflib', 'matplotlib', 'numba', 'llvmlite', 'triton'"
    assert run("import sys, graphattn, graphattn.cli;" + HEAVY % heavy) == ""


def test_layer_and_transform_run_with_numba_switched_off():
    code = """
import torch
from torch_geometric.data import Data
from graphattn import AddGraphDistance, DistanceBias, GraphBiasAttention
from graphattn.ops import last_path
data = AddGraphDistance(2)(Data(torch.ones(3, 1), torch.tensor([[0, 1], [1, 2]])))
conv = GraphBiasAttention(1, 2, biases=[DistanceBias(2)])
conv(data.x, data.edge_index, edge_distance=data.edge_distance)
print(data.edge_distance.tolist(), last_path().backend)
"""
    assert run(code, NUMBA_DISABLE_JIT="1") == "[1, 1, 0, 2, 0, 0] cpu"


def test_star_import_leaves_torchs_nn_alone():
    code = "nn = 1; from graphattn import *; print(nn, accelerate.__name__, Rules.__name__)"
    assert run(code) == "1 accelerate Rules"
