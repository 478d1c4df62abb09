"""Classify the papers of Cora (McCallum et al. 2000; split by Yang et al. 2016).

    GRAPHATTN_DATA=path/to/data python examples/cora.py

A paper attends to itself and to those within one or two citations; a bias tells which are which.
Each run reports the test accuracy of its best epoch on the validation set.
"""

import argparse
import statistics

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

from graphattn import AddGraphDistance, DistanceBias, GraphBiasAttention, InputError, datasets


class Classifier(torch.nn.Module):
    def __init__(self, words: int, topics: int, hops: int | None) -> None:
        super().__init__()
        self.embed = torch.nn.EmbeddingBag(words, 64, mode="sum")
        torch.nn.init.xavier_uniform_(self.embed.weight)
        options = {"dropout": 0.6, "root_weight": False, "strict": False}
        self.convs = torch.nn.ModuleList(
            GraphBiasAttention(
                64, width, heads, biases=[DistanceBias(hops)] if hops else [], **options
            )
            for width, heads in ((16, 4), (topics, 1))
        )

    def forward(self, data: Data) -> Tensor:
        x = self.embed(data.words, data.first_word, F.dropout(data.share, 0.6, self.training))
        for conv in self.convs:
            x = F.dropout(F.elu(x), 0.6, self.training)
            x = conv(x, data.edge_index, edge_distance=data.edge_distance)
        return x


def prepare(data: Data, hops: int) -> Data:
    """Widen the graph, and list each paper's words: a paper has few, so that beats a matrix."""
    data = AddGraphDistance(hops)(data)
    paper, data.words = data.x.nonzero().t().contiguous()
    data.first_word = torch.searchsorted(paper, torch.arange(data.num_nodes))
    data.share = 1 / data.x.sum(1)[paper]
    return data


def train(data: Data, hops: int | None, seed: int, epochs: int) -> tuple[float, float]:
    """The best validation accuracy, and the test accuracy of that epoch."""
    torch.manual_seed(seed)
    model = Classifier(data.num_features, int(data.y.max()) + 1, hops)
    groups = [
        {"params": [p], "lr": 0.1, "weight_decay": 0} if ".biases." in name else {"params": [p]}
        for name, p in model.named_parameters()
    ]
    optimizer = torch.optim.Adam(groups, lr=0.01, weight_decay=5e-4)
    history = []
    for _ in range(epochs):
        optimizer.zero_grad()
        F.cross_entropy(model.train()(data)[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            right = (model.eval()(data).argmax(1) == data.y).float()
        history.append((right[data.val_mask].mean().item(), right[data.test_mask].mean().item()))
    return max(history, key=lambda scores: scores[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="the data folder (default: GRAPHATTN_DATA)")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=150)
    args = parser.parse_args()
    try:
        cora = datasets.cora(args.data)
    except (InputError, OSError) as error:
        parser.error(str(error))

    print(f"{'Accuracy (%), mean ± sd of ' + str(args.seeds) + ' seeds':36} validation   test")
    for hops, biased in ((1, False), (1, True), (2, False), (2, True)):
        data = prepare(cora, hops)
        runs = [
            train(data, hops if biased else None, seed, args.epochs) for seed in range(args.seeds)
        ]
        cells = [
            f"{100 * statistics.mean(c):.1f} ± {100 * statistics.pstdev(c):.1f}"
            for c in zip(*runs, strict=True)
        ]
        name = f"within {hops}, {'DistanceBias' if biased else 'no bias'}"
        print(f"{name:36} {cells[0]:12} {cells[1]}", flush=True)


if __name__ == "__main__":
    main()
