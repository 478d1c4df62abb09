"""Two gloo processes on loopback."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch_geometric.data import Batch
from torch_geometric.nn import GAT

from graphattn import accelerate
from tests.pyg.support import HEADS, WIDTH, biases, graph, inputs_of, shaken, transformer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")
EXAMPLE = Path(__file__).parents[2] / "examples" / "distributed.py"


def backward(model, data):
    model.zero_grad()
    model(data.x, data.edge_index, **inputs_of(data)).sin().mean().backward()
    return [p.grad for p in model.parameters() if p.requires_grad]


@pytest.mark.skipif(torch.cuda.is_available(), reason="autograd cannot fork beside a GPU")
def test_two_processes_get_the_gradients_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    models = [transformer(), shaken(accelerate(GAT(WIDTH, WIDTH, 2, heads=HEADS), biases=biases()))]
    graphs = [graph(7, 24), graph(7, 15)]

    def work(rank):
        torch.set_num_threads(1)
        dist.init_process_group("gloo", f"file://{tmp_path}/store", world_size=2, rank=rank)
        found = []
        for model in map(DistributedDataParallel, models):
            backward(model, graphs[rank])  # DDP reports an unused parameter on the second step.
            found.append(backward(model, graphs[rank]))
        torch.save(found, tmp_path / f"{rank}.pt")
        time.sleep(0.2)  # See the example.
        dist.destroy_process_group()

    expected = [[g.clone() for g in backward(m, Batch.from_data_list(graphs))] for m in models]
    torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
    for rank in range(2):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), expected)


def test_example_learns_under_torchrun():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    printed = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, EXAMPLE, "--epochs", "8"],
        env=os.environ | dict(GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES=""),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=300,
    ).stdout
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert len(losses) == 8
    assert losses[-1] < losses[0] / 5
    *useful, misleading = map(float, printed.split("edge:")[1].split())
    assert misleading < min(useful) - 1
