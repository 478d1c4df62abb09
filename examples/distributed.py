"""Train a GraphBiasTransformer on several processes or machines, with DistributedDataParallel.

    torchrun --nproc-per-node 2 examples/distributed.py

Each process takes its share of every batch of graphs, and DDP averages the gradients. The graphs
are made up: each node must find the mean signal of its neighbours, leaving out those of one kind.
"""

import argparse
import os
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import scatter

from graphattn import GraphBiasTransformer, RelationBias

NODES, EDGES, MISLEADING = 30, 240, 2


def make_graph() -> Data:
    x, edge_index = torch.randn(NODES, 1), torch.randint(NODES, (2, EDGES))
    edge_type = torch.randint(3, (EDGES,))
    source, target = edge_index[:, edge_type != MISLEADING]
    y = scatter(x[source], target, dim_size=NODES, reduce="mean")
    return Data(x=x, edge_index=edge_index, edge_type=edge_type, y=y)


def train(epochs: int, device: torch.device) -> None:
    torch.manual_seed(0)  # Every process makes the same graphs. The sampler deals them out.
    graphs = [make_graph() for _ in range(128)]
    sampler = DistributedSampler(graphs)
    loader = DataLoader(graphs, batch_size=8, sampler=sampler)
    model = GraphBiasTransformer(1, 16, 1, 1, heads=2, biases=[RelationBias(3)])
    model = DistributedDataParallel(model.to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

    for epoch in range(1, epochs + 1):
        sampler.set_epoch(epoch)
        total = torch.zeros((), device=device)
        for batch in loader:
            batch = batch.to(device)
            optimizer.zero_grad()
            loss = F.mse_loss(model(batch.x, batch.edge_index, edge_type=batch.edge_type), batch.y)
            loss.backward()
            optimizer.step()
            total += loss.detach()
        dist.all_reduce(total)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: loss {total.item() / len(loader) / dist.get_world_size():.4f}")

    if dist.get_rank() == 0:
        scores = model.module.blocks[0].conv.biases[0].weight.mean(1)
        print("bias per kind of edge:", *(f"{score:.2f}" for score in scores.tolist()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=20)
    epochs = parser.parse_args().epochs
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with: torchrun --nproc-per-node 2 examples/distributed.py")

    device = torch.device("cpu")
    if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        train(epochs, device)
    finally:
        time.sleep(0.2)  # torch 2.5 hangs if the group goes while Gloo frees its last message.
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
