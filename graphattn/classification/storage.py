"""What a classifier is made from, and how that is kept in an archive.

The ridge and the rules are fitted anew from the stored graph, so the format also fixes how
``paths.py`` numbers steps and nodes, and what ``views.py`` finds. Changing them needs a new format.
"""

import os
from dataclasses import dataclass

import numpy as np
import torch

from graphattn.classification.ensemble import Learned
from graphattn.classification.leakage import Leaks
from graphattn.classification.network import Network
from graphattn.classification.paths import HUB_SAMPLE
from graphattn.classification.ridge import Hyperparameters
from graphattn.classification.views import View
from graphattn.kg import KnowledgeGraph
from graphattn.storage.archive import Archive, Contents, group

ARCHIVE = Archive(
    noun="classifier",
    command="graphattn classify FILE --labels TRAIN --save DIR",
    version=2,
    files=("classifier.json", "classifier.safetensors", "classifier.names.json"),
)
_SETTINGS = ("labels", "validation_accuracy", "min_truth", "hub_sample")


@dataclass(frozen=True)
class State:
    """All that a classifier is made from.

    Attributes:
        classes: Each entity's place in ``labels``, or -1.
        types: The classes of ``kg`` whose instances are predicted by default. Empty for all.
        hub_sample: How the graph is read. A classifier that was first saved in
            format 1 keeps the reading that it learned from.
    """

    kg: KnowledgeGraph
    labels: list[str]
    classes: np.ndarray
    types: np.ndarray
    leaks: Leaks
    learned: Learned
    validation_accuracy: float
    min_truth: float
    hub_sample: int = HUB_SAMPLE


def save(folder: str | os.PathLike[str], state: State) -> None:
    kg, learned = state.kg, state.learned
    weights, degree, penalty = learned.hyperparameters
    settings = {
        **{name: getattr(state, name) for name in _SETTINGS},
        "ridge": [[[view, float(weight)] for view, weight in weights.items()], degree, penalty],
        "networks": len(learned.networks),
    }
    arrays = {
        "classes": state.classes,
        "types": state.types,
        "fitted": learned.entities,
        "embedded": learned.embedded,
        "decoder": learned.weights,
        **{f"leaks.{name}": kinds for name, kinds in state.leaks._asdict().items()},
    }
    for fold, network in enumerate(learned.networks):
        arrays |= {f"network{fold}.{k}": t.numpy() for k, t in network.state_dict().items()}
    ARCHIVE.write(folder, Contents(settings, arrays, kg))


def decoded(contents: Contents) -> State:
    settings, arrays, kg = contents.settings, contents.arrays, contents.kg
    leaks = Leaks(**group("leaks", arrays))
    visible, networks = leaks.hidden_in(kg, arrays["classes"]), []
    for fold in range(settings["networks"]):
        own = {key: torch.tensor(each) for key, each in group(f"network{fold}", arrays).items()}
        with torch.random.fork_rng(devices=[]):
            networks.append(Network(visible, len(arrays["embedded"]), len(settings["labels"])))
        networks[-1].eval().load_state_dict(own)
    weights, degree, penalty = settings["ridge"]
    ridge = Hyperparameters({View(*view): weight for view, weight in weights}, degree, penalty)
    learned = Learned(arrays["fitted"], ridge, arrays["embedded"], networks, arrays["decoder"])
    plain = {name: settings[name] for name in _SETTINGS}
    classes, types = arrays["classes"], arrays["types"]
    return State(kg, classes=classes, types=types, leaks=leaks, learned=learned, **plain)
