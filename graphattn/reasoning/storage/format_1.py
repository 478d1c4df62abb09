"""The migration of format 1's settings and tensors to the current keys."""

import re
from typing import Any

import torch.nn.functional as F
from torch import Tensor

_RENAMED = (
    (r"network\.layers\.(\d+)\.lin_query\.", r"network.encoder.lin_bias.\1.0."),
    (r"network\.layers\.(\d+)\.lin_bias\.", r"network.encoder.lin_bias.\1.1."),
    (r"network\.(?!layers|lin_state|lin_out|gate|encoder)", "network.encoder."),
    (r"own\.", "unchained."),
)


def migrated(
    settings: dict[str, Any], tensors: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    for old, new in _RENAMED:
        tensors = {re.sub(f"^{old}", new, key): value for key, value in tensors.items()}
    tensors["mixer.weights"] = F.pad(tensors["mixer.weights"], (0, 1))  # It lacks the last feature.
    added = {"encoder": "lookup", "ontology": True, "split_seed": settings["report"]["seed"]}
    return settings | added, tensors
