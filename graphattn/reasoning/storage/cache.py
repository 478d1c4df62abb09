"""Keeping a graph's calibration from one run to the next.

A file holds a few hundred fitted numbers, and no name or triple. It is named by a digest of all
that they were fitted to. A cache that is missing, damaged or read-only only costs time.
"""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.numpy

from graphattn import __version__
from graphattn.errors import InputError
from graphattn.files.atomic import replacing
from graphattn.kg import KnowledgeGraph
from graphattn.reasoning.calibration.calibrator import PRIOR
from graphattn.reasoning.model import Model
from graphattn.reasoning.storage import saved
from graphattn.storage import graph
from graphattn.storage.archive import Arrays

_REVISION = 3  # Raise it when the fitting changes, so that nothing that was kept is read.
_MAX_FILES = 500  # The oldest go first.


def kept(kind: str, model: Model, kg: KnowledgeGraph, fit: Callable[[], Arrays]) -> Arrays:
    """What ``fit`` gives, which must depend on the model and the graph alone."""
    folder = Path(os.environ.get("GRAPHATTN_CACHE") or platformdirs.user_cache_dir("graphattn"))
    path = folder / f"{_digest(model, kg)}.{kind}"
    with suppress(OSError, safetensors.SafetensorError):
        return safetensors.numpy.load(path.read_bytes())
    arrays = fit()
    with suppress(OSError, InputError):
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(safetensors.numpy.save(arrays))
        files = sorted(folder.glob(f"{'?' * len(path.stem)}.{kind}"), key=os.path.getmtime)
        for old in files[:-_MAX_FILES]:
            old.unlink()
    return arrays


def _digest(model: Model, kg: KnowledgeGraph) -> str:
    digest = hashlib.sha256(
        json.dumps([__version__, _REVISION, PRIOR, list(model.embedded)]).encode()
    )
    for plain, arrays in (saved.encoded(model), graph.encoded(kg)):
        digest.update(json.dumps(plain, sort_keys=True).encode())
        digest.update(
            safetensors.numpy.save({k: np.asarray(a, order="C") for k, a in arrays.items()})
        )
    return digest.hexdigest()
