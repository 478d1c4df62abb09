import pytest
import torch
from torch_geometric.data import Data

from examples import forecast


@pytest.fixture
def data():
    """Six stations over 24 years, whose anomalies tend to flip their sign each month."""
    months, anomaly = torch.arange(288), torch.zeros(6, 288)
    for t in range(1, 288):
        anomaly[:, t] = -0.8 * anomaly[:, t - 1] + torch.randn(6)
    tmax = 15 - 10 * (months * torch.pi / 6).cos() + anomaly
    tmax[torch.rand_like(tmax) < 0.05] = torch.nan
    place = dict(pos=torch.rand(6, 2), elevation=3000 * torch.rand(6))
    return Data(tmax=tmax, year=1968 + months // 12, month=months % 12 + 1, **place)


def test_forecast_beats_both_baselines_on_later_years(data):
    task = forecast.make_task(data)
    model = forecast.train(task, elevation_bias=True, seed=0, steps=40)
    climatology, persistence, _ = forecast.baselines(task).values()
    ours, *others = (forecast.errors(f, task)[1] for f in (model(task), climatology, persistence))
    assert ours < 0.85 * min(others)


def test_neither_training_nor_a_forecast_sees_the_future(data):
    def run():
        task = forecast.make_task(data)
        return forecast.train(task, elevation_bias=True, seed=0, steps=3)(task)

    before, first_test_month = run(), 240
    data.tmax[:, first_test_month:] += 5
    same = (run() == before).all(0)
    assert same[: first_test_month + 1].all()
    assert not same[first_test_month + 1]
