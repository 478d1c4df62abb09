"""Learn to read digits from their sums alone: no image's own label is ever shown.

    python examples/digit_sums.py [--digits 2]

The task is from DeepProbLog (Manhaeve et al. 2018). The images are the 1,797 handwritten digits of
Alpaydin and Kaynak 1998 that come with scikit-learn. Each training image is part of one sum.
"""

import argparse
import time
from statistics import mean, pstdev

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import Tensor, nn

from graphattn import RuleFunction

RULES = {
    1: "total(S) :- a(A), b(B), S is A + B.",
    2: "total(S) :- a(A), b(B), c(C), d(D), S is 10 * A + B + 10 * C + D.",
}
TEST_SHARE, BATCH = 0.2, 16


def adder(digits: int, **options: object) -> RuleFunction:
    """The sum of two numbers with so many digits each."""
    inputs = dict.fromkeys("abcd"[: 2 * digits], range(10))
    outputs = {"total": range(2 * 10**digits - 1)}
    return RuleFunction(RULES[digits], inputs, outputs, exclusive=list(inputs), **options)


def reader() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 4 * 4, 10), nn.Softmax(dim=1)),
    )


def loss_of(network: nn.Module, add: RuleFunction, images: Tensor, sums: Tensor) -> Tensor:
    """``images`` is ``[batch, digits of both numbers, 1, 8, 8]``."""
    digits = network(images.flatten(0, 1)).unflatten(0, images.shape[:2])
    total = add(**dict(zip(add.inputs, digits.unbind(1), strict=True)))["total"]
    return F.nll_loss((total + 1e-12).log(), sums)


def accuracy_after_training(add: RuleFunction, seed: int, epochs: int) -> float:
    torch.manual_seed(seed)
    data, size = load_digits(), len(add.inputs)
    images, labels = torch.tensor(data.images / 16).float()[:, None], torch.tensor(data.target)
    order, held_out = torch.randperm(len(labels)), int(TEST_SHARE * len(labels))
    test, train = order[:held_out], order[held_out:]
    groups = train[: len(train) // size * size].view(-1, size)
    sums = labels[groups] @ (10 ** torch.arange(size // 2).flip(0)).repeat(2)

    network = reader()
    optimizer = torch.optim.Adam(network.parameters())
    steps = epochs * len(sums.split(BATCH))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(sums)).split(BATCH):
            optimizer.zero_grad()
            loss_of(network, add, images[groups[batch]], sums[batch]).backward()
            optimizer.step()
            schedule.step()
    return (network.eval()(images[test]).argmax(1) == labels[test]).float().mean().item()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--digits", type=int, choices=RULES, default=1, help="in each number")
    parser.add_argument("--semiring", default="exact")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=15)
    args = parser.parse_args(argv)

    start, add = time.process_time(), adder(args.digits, semiring=args.semiring)
    found = [100 * accuracy_after_training(add, seed, args.epochs) for seed in range(args.seeds)]
    seconds = (time.process_time() - start) / args.seeds
    print(f"Digits read right: {mean(found):.1f} ± {pstdev(found):.1f}% over {args.seeds} seeds")
    print(f"CPU time: {seconds:.0f} s a seed")


if __name__ == "__main__":
    main()
