"""Forecast next month's high at Colorado weather stations (COmonthlyMet; Nychka et al.).

    GRAPHATTN_DATA=path/to/data python examples/forecast.py

Each station attends its own past, and then its neighbours, the less the more their heights differ.
The years are split in order: two thirds to train, a sixth to choose when to stop, a sixth to test.
"""

import argparse
import statistics
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Linear, Module
from torch_geometric.data import Data

from graphattn import DistanceBias, ElevationBias, GraphBiasAttention, InputError, datasets
from graphattn.sequence import DecoderBlock, masks, warmup_cosine_schedule

# These four were chosen by the error on the validation years.
WIDTH, WINDOW, NEIGHBOURS, RATE = 16, 12, 12, 0.01
CROP = 36  # Months in a training step.
LEAST_READINGS = 5  # Of a calendar month in the training years, for a station to have a normal.


class Task(NamedTuple):
    """Column ``t`` of ``x`` is what is known before the month whose anomaly is ``y[:, t]``."""

    x: Tensor  # [stations, months, 4]
    y: Tensor  # [stations, months], in °C above the station's normal. NaN if unknown.
    elevation: Tensor
    edge_index: Tensor
    train: slice
    validation: slice
    test: slice


class Forecaster(Module):
    def __init__(self, elevation_bias: bool) -> None:
        super().__init__()
        self.embed = Linear(4, WIDTH)
        self.time = DecoderBlock(WIDTH, 2, biases=[DistanceBias(None, mode="linear")])
        biases = [ElevationBias(penalize="both")] if elevation_bias else []
        self.space = GraphBiasAttention(WIDTH, WIDTH // 2, 2, biases=biases, strict=False)
        self.read_out = Linear(WIDTH, 1)
        for parameter in self.read_out.parameters():  # Start from the climatology.
            torch.nn.init.zeros_(parameter)

    def forward(self, task: Task, months: slice = slice(None)) -> Tensor:
        h = self.time(self.embed(task.x[:, months]), mask=masks.window(WINDOW))
        stations, length, _ = h.shape
        # One copy of the station graph for each month, so that no edge crosses time.
        edges = task.edge_index.unsqueeze(1) + stations * torch.arange(length).unsqueeze(1)
        h = h.transpose(0, 1).flatten(0, 1)
        h = self.space(h, edges.flatten(1), elevation=task.elevation.repeat(length))
        return self.read_out(h).view(length, stations).t()


def make_task(data: Data) -> Task:
    months = data.tmax.size(1)
    first, second = 2 * months // 3, 5 * months // 6
    anomaly = torch.empty_like(data.tmax)
    for month in range(1, 13):
        known = data.tmax[:, :first][:, data.month[:first] == month]
        normal = known.nanmean(1).where(known.isfinite().sum(1) >= LEAST_READINGS, torch.nan)
        anomaly[:, data.month == month] = data.tmax[:, data.month == month] - normal.unsqueeze(1)

    last = torch.cat([torch.full_like(anomaly[:, :1], torch.nan), anomaly[:, :-1]], dim=1)
    season = (data.month * torch.pi / 6).expand_as(last)
    x = torch.stack([last.nan_to_num(), last.isfinite().float(), season.sin(), season.cos()], 2)

    place = data.pos * torch.tensor([data.pos[:, 1].mean().deg2rad().cos(), 1])
    near = torch.cdist(place, place).topk(min(NEIGHBOURS, len(place)), largest=False).indices
    targets = torch.arange(len(place)).repeat_interleave(near.size(1))
    splits = slice(first), slice(first, second), slice(second, None)
    return Task(x, anomaly, data.elevation, torch.stack([near.flatten(), targets]), *splits)


def rmse(forecast: Tensor, y: Tensor) -> Tensor:
    return (forecast - y)[y.isfinite()].square().mean().sqrt()


def errors(forecast: Tensor, task: Task) -> list[float]:
    """On the validation years, and on the test years."""
    return [rmse(forecast[:, s], task.y[:, s]).item() for s in (task.validation, task.test)]


def baselines(task: Task) -> dict[str, Tensor]:
    last = task.x[..., 0]
    x, y = last[:, task.train], task.y[:, task.train]
    damping = (x * y).nansum() / x[y.isfinite()].square().sum()
    return {
        "monthly climatology": torch.zeros_like(last),
        "last month's anomaly": last,
        f"the same times {damping:.2f}, as fitted": damping * last,
    }


def train(task: Task, elevation_bias: bool, seed: int, steps: int) -> Forecaster:
    """The model as it was when its error on the validation years was lowest."""
    torch.manual_seed(seed)
    model = Forecaster(elevation_bias)
    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE)
    schedule = warmup_cosine_schedule(optimizer, steps // 10, steps)
    with_past = slice(max(task.validation.start - WINDOW, 0), task.validation.stop)
    target = task.y[:, task.validation]
    best, lowest = model, torch.inf
    for step in range(steps):
        start = int(torch.randint(max(task.train.stop - CROP, 0) + 1, ()))
        months = slice(start, min(start + CROP, task.train.stop))
        optimizer.zero_grad()
        rmse(model(task, months), task.y[:, months]).backward()
        optimizer.step()
        schedule.step()
        if (steps - 1 - step) % 10 == 0:
            with torch.no_grad():
                error = rmse(model(task, with_past)[:, -target.size(1) :], target).item()
            if error < lowest:
                best, lowest = deepcopy(model), error
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="the data folder (default: GRAPHATTN_DATA)")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()
    if min(args.seeds, args.steps) < 1:
        parser.error("--seeds and --steps must be at least 1.")
    try:
        data = datasets.stations(args.data)
    except (InputError, OSError) as error:
        parser.error(str(error))
    task = make_task(data)

    def report(name: str, runs: list[list[float]]) -> None:
        cells = [
            f"{statistics.mean(e):.3f}" + (f" ± {statistics.pstdev(e):.3f}" if e[1:] else "")
            for e in zip(*runs, strict=True)
        ]
        print(f"{name:36} {cells[0]:22} {cells[1]}", flush=True)

    spans = [f"{data.year[s][0]}-{data.year[s][-1]}" for s in (task.validation, task.test)]
    print(f"{'RMSE (°C), mean ± sd over seeds':36} validation {spans[0]:11} test {spans[1]}")
    for name, forecast in baselines(task).items():
        report(name, [errors(forecast, task)])
    for name, biased in (("attention, no elevation bias", False), ("attention", True)):
        models = [train(task, biased, seed, args.steps) for seed in range(args.seeds)]
        with torch.no_grad():
            report(name, [errors(model(task), task) for model in models])


if __name__ == "__main__":
    main()
