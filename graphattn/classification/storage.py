"""A classifier as one safetensors file in a folder, and back. Reading it never runs code.

The ridge and the rules are fitted anew from the stored graph, so the format also fixes how
``paths.py`` numbers steps and nodes, and what ``views.py`` finds. Changing them needs a new format.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from graphattn.classification.ensemble import Learned
from graphattn.classification.leakage import Leaks
from graphattn.classification.network import Network
from graphattn.classification.ridge import Hyperparameters
from graphattn.classification.views import View
from graphattn.errors import InputError
from graphattn.files.atomic import replacing
from graphattn.kg import KnowledgeGraph, Literal

FILE, _FORMAT = "classifier.safetensors", 1
_MISFITS = (LookupError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError)


@dataclass(frozen=True)
class State:
    """All that a classifier is made from.

    Attributes:
        classes: Each entity's place in ``labels``, or -1.
        types: The classes of ``kg`` whose instances are predicted by default. Empty for all.
    """

    kg: KnowledgeGraph
    labels: list[str]
    classes: np.ndarray
    types: np.ndarray
    leaks: Leaks
    learned: Learned
    validation_accuracy: float


def save(folder: str | os.PathLike[str], state: State) -> None:
    kg, learned = state.kg, state.learned
    weights, degree, penalty = learned.hyperparameters
    settings = {
        "entities": list(kg.entities),
        "relations": list(kg.relations),
        "properties": list(kg.properties),
        "literals": list(kg.literals),
        "prefixes": kg.prefixes,
        "labels": state.labels,
        "validation_accuracy": state.validation_accuracy,
        "ridge": [[[view, float(weight)] for view, weight in weights.items()], degree, penalty],
        "networks": len(learned.networks),
    }
    arrays = {
        "settings": np.frombuffer(json.dumps(settings).encode(), np.uint8),
        "triples": kg.triple_array,
        "attributes": kg.attribute_array,
        "classes": state.classes,
        "types": state.types,
        "fitted": learned.entities,
        "embedded": learned.embedded,
        "decoder": learned.weights,
        **{f"leaks.{name}": kinds for name, kinds in state.leaks._asdict().items()},
    }
    for fold, network in enumerate(learned.networks):
        arrays |= {f"network{fold}.{k}": t.numpy() for k, t in network.state_dict().items()}
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    metadata = {"format_version": str(_FORMAT), "sha256": _digest(arrays)}
    Path(folder).mkdir(parents=True, exist_ok=True)
    with replacing(Path(folder, FILE)) as file:
        file.write(safetensors.numpy.save(arrays, metadata))


def load(folder: str | os.PathLike[str]) -> State:
    path = Path(folder, FILE)
    if not path.is_file():
        raise InputError(
            f"{folder} holds no classifier. Make one with: graphattn classify --save DIR"
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata, arrays = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if int(metadata["format_version"]) <= _FORMAT:
            if metadata["sha256"] != _digest(arrays):
                raise ValueError("it has changed since it was saved")
            return _decoded(json.loads(arrays["settings"].tobytes()), arrays)
    except _MISFITS as error:
        raise InputError(f"{path} is damaged ({error}). Copy it anew, or classify again.") from None
    raise InputError(f"{path} has a newer format than this graphattn reads. Upgrade graphattn.")


def _decoded(settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> State:
    kg = KnowledgeGraph(
        settings["entities"],
        settings["relations"],
        arrays["triples"],
        properties=settings["properties"],
        literals=[Literal(*each) for each in settings["literals"]],
        attributes=arrays["attributes"],
        prefixes=settings["prefixes"],
    )
    leaks = Leaks(*(arrays[f"leaks.{name}"] for name in Leaks._fields))
    visible, networks = leaks.hidden_in(kg, arrays["classes"]), []
    for prefix in (f"network{fold}." for fold in range(settings["networks"])):
        own = {
            k.removeprefix(prefix): torch.tensor(v)
            for k, v in arrays.items()
            if k.startswith(prefix)
        }
        with torch.random.fork_rng(devices=[]):
            networks.append(Network(visible, len(arrays["embedded"]), len(settings["labels"])))
        networks[-1].eval().load_state_dict(own)
    weights, degree, penalty = settings["ridge"]
    ridge = Hyperparameters({View(*view): weight for view, weight in weights}, degree, penalty)
    learned = Learned(arrays["fitted"], ridge, arrays["embedded"], networks, arrays["decoder"])
    return State(
        *(kg, settings["labels"], arrays["classes"], arrays["types"]),
        *(leaks, learned, settings["validation_accuracy"]),
    )


def _digest(arrays: dict[str, np.ndarray]) -> str:
    return hashlib.sha256(safetensors.numpy.save(arrays)).hexdigest()
