"""The migration of a classifier of format 1, which was a single safetensors file."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

SIGNED = rb'"format_version":"1"'  # It stands in the file's first 256 bytes.


def is_one(path: Path) -> bool:
    with open(path, "rb") as file:
        return SIGNED in file.read(256)


def migrated(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray], dict[str, Any]]:
    """The settings, the arrays and the names. One array held the first and the last as JSON."""
    arrays = safetensors.numpy.load_file(path)
    with safetensors.safe_open(path, "numpy") as file:
        if file.metadata()["sha256"] != hashlib.sha256(safetensors.numpy.save(arrays)).hexdigest():
            raise ValueError(f"{path.name} has changed since it was saved")
    settings = json.loads(arrays.pop("settings").tobytes())
    # Its walks stopped at hubs.
    settings |= {"format_version": 1, "min_truth": 0.5, "hub_sample": 0}
    arrays |= {f"graph.{name}": arrays.pop(name) for name in ("triples", "attributes")}
    return settings, arrays, settings
