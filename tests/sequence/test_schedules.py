import pytest
import torch

from graphattn import InputError
from graphattn.sequence import noam_schedule, warmup_cosine_schedule


def rates(make, updates, lr):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=lr)
    schedule, used = make(optimizer), []
    for _ in range(updates):
        used.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step()
    return used


def test_noam_rises_to_its_peak_and_falls_with_the_root():
    used = rates(lambda optimizer: noam_schedule(optimizer, 25, warmup=4), 16, lr=1)
    assert [*used[:4], used[8], used[15]] == pytest.approx([0.025, 0.05, 0.075, 0.1, 1 / 15, 0.05])


def test_cosine_warms_up_and_ends_on_its_floor():
    used = rates(lambda optimizer: warmup_cosine_schedule(optimizer, 2, 5, floor=0.2), 7, lr=10)
    assert used == pytest.approx([5, 10, 10, 8, 4, 2, 2])


def test_cosine_needs_updates_after_the_warm_up():
    with pytest.raises(InputError, match="total is 5"):
        rates(lambda optimizer: warmup_cosine_schedule(optimizer, 5, 5), 1, lr=1)
