"""Learning-rate schedules. Each scales the optimizer's rate; call ``step()`` after every update."""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from graphattn.errors import check_count, check_share


def noam_schedule(optimizer: Optimizer, channels: int, warmup: int = 4000) -> LambdaLR:
    """At update ``t = 1, 2, ...``: ``min(t ** -0.5, t * warmup ** -1.5) / sqrt(channels)``.

    With ``lr=1`` in the optimizer, these are the rates of Vaswani et al. 2017.
    """
    channels, warmup = check_count("channels", channels), check_count("warmup", warmup)

    def factor(done: int) -> float:
        return min((done + 1) ** -0.5, (done + 1) * warmup**-1.5) * channels**-0.5

    return LambdaLR(optimizer, factor)


def warmup_cosine_schedule(
    optimizer: Optimizer, warmup: int, total: int, *, floor: float = 0.0
) -> LambdaLR:
    """Rise in a line to 1 over ``warmup`` updates, then fall on a cosine to ``floor``.

    It stays at ``floor`` once ``total`` updates are done.
    """
    warmup = check_count("warmup", warmup, least=0)
    total = check_count("total", total, least=warmup + 1)
    check_share("floor", floor)

    def factor(done: int) -> float:
        if done < warmup:
            return (done + 1) / warmup
        progress = min((done - warmup) / (total - warmup), 1)
        return floor + (1 - floor) * (1 + math.cos(math.pi * progress)) / 2

    return LambdaLR(optimizer, factor)
