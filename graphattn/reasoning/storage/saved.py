"""A model as JSON and safetensors, and back. Reading one never runs code.

Every key is spelled out here, but for those of two ``state_dict``s. The format also fixes
what the numbers mean: ``r + R`` is relation ``r`` backwards, the mixer's columns are in the order
of ``mixer.features``, the encoder's and the calibrator's inputs are those of ``graph/``, and
``trained_on`` holds ``fingerprints``. A change to any of these needs a new format version.
"""

import os
from dataclasses import asdict, fields
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from graphattn.errors import check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.logic import Rules
from graphattn.reasoning.evidence import mixer
from graphattn.reasoning.evidence.calibrator import Calibrator
from graphattn.reasoning.evidence.embeddings import Embeddings
from graphattn.reasoning.evidence.model import Model
from graphattn.reasoning.graph.labels import relation_names
from graphattn.reasoning.network.attention import PathAttention, Shape
from graphattn.reasoning.network.encoder import Encoder
from graphattn.reasoning.network.lookup import LookupEncoder
from graphattn.reasoning.rules.paths import PathRules
from graphattn.reasoning.storage import ARCHIVE, format_1
from graphattn.storage.archive import Contents

_MAX_DEPTH, _MAX_WIDTH = 64, 1024

Module = TypeVar("Module", bound=torch.nn.Module)
Saved = tuple[Model, KnowledgeGraph, dict[str, Any]]


def save(
    path: str | os.PathLike[str], model: Model, kg: KnowledgeGraph, report: dict[str, Any]
) -> None:
    encoder = model.network.encoder
    is_lookup = isinstance(encoder, LookupEncoder)
    settings = {
        "report": report,
        "network": asdict(model.network.shape) | ({"rank": encoder.rank} if is_lookup else {}),
        "encoder": "lookup" if is_lookup else "statistics",
        "ontology": model.ontology,
        "split_seed": model.split_seed,
        "relations": list(model.relations),
        "own_rules": str(model.rules).split("\n"),
    }
    ARCHIVE.write(path, Contents(settings, _arrays(model), kg, {"embedded": list(model.embedded)}))


def load(path: str | os.PathLike[str]) -> Saved:
    return ARCHIVE.read(path, _decoded)


def _arrays(model: Model) -> dict[str, np.ndarray]:
    arrays: dict[str, Any] = {
        **{f"network.{key}": value for key, value in model.network.state_dict().items()},
        **_path_arrays("mined", model.mined),
        "mined.support": model.counts[:, 0].copy(),
        "mined.pairs": model.counts[:, 1].copy(),
        "mixer.weights": model.weights,
        "trained_on": model.trained_on.view(np.int64),
    }
    if model.unchained is not None:
        arrays |= _path_arrays("unchained", model.unchained)
    if model.calibrator:
        arrays |= {f"calibrator.{k}": value for k, value in model.calibrator.state_dict().items()}
    if model.embeddings:
        arrays["embeddings.entities"] = model.embeddings.entities
        arrays["embeddings.relations"] = model.embeddings.relations
    return {key: torch.as_tensor(value).numpy(force=True) for key, value in arrays.items()}


def _path_arrays(kind: str, rules: PathRules) -> dict[str, np.ndarray]:
    return {
        f"{kind}.heads": rules.heads,
        f"{kind}.bodies": rules.bodies,
        f"{kind}.weights": rules.weights,
    }


def _decoded(contents: Contents) -> Saved:
    settings, kg, names = contents.settings, contents.kg, contents.names
    tensors = {key: torch.from_numpy(array) for key, array in contents.arrays.items()}
    if settings["format_version"] == 1:
        settings, tensors = format_1.migrated(settings, tensors)
    check_count("the seed", settings["report"]["seed"], least=0)
    is_lookup = settings["encoder"] == "lookup"
    size, rules = len(settings["relations"]), Rules.parse("\n".join(settings["own_rules"]))
    model = Model(
        relations=relation_names(kg, settings["relations"]),
        network=_network(size, settings["network"], is_lookup, tensors),
        rules=rules,
        ontology=bool(settings["ontology"]),
        mined=_path_rules("mined", size, tensors),
        counts=np.stack([tensors["mined.support"], tensors["mined.pairs"]], 1),
        embeddings=_embeddings(len(names["embedded"]), size, tensors),
        embedded=Names(names["embedded"]),
        weights=tensors["mixer.weights"].float().numpy(),
        trained_on=tensors["trained_on"].numpy().view(np.uint64),
        calibrator=_filled(Calibrator(), "calibrator", tensors)
        if "calibrator.shift" in tensors
        else None,
        split_seed=check_count("the split's seed", settings["split_seed"], least=0),
        unchained=_path_rules("unchained", size, tensors) if is_lookup else None,
    )
    if model.weights.shape != (2, 2 * size, mixer.NUM_FEATURES):
        raise ValueError("the mixer has another size")
    if model.counts.shape != (len(model.mined), 2) or (model.counts < 1).any():
        raise ValueError("the mined rules lack counts")
    return model, kg, settings["report"]


def _network(
    size: int, saved: dict[str, int], is_lookup: bool, tensors: dict[str, Tensor]
) -> PathAttention:
    shape = Shape(*(check_count(each.name, saved[each.name]) for each in fields(Shape)))
    rank = check_count("rank", saved.get("rank", 1))
    if shape.depth > _MAX_DEPTH or max(shape.channels, shape.heads, rank) > _MAX_WIDTH:
        raise ValueError(f"no network has {shape}")
    is_trained = "network.encoder.relations.of_query" in tensors
    with torch.random.fork_rng([]), torch.device("cpu"):  # The first weights are random.
        encoder = (
            LookupEncoder(shape, size, rank) if is_lookup else Encoder(shape, size * is_trained)
        )
        return _filled(PathAttention(shape, encoder).float(), "network", tensors)


def _filled(module: Module, name: str, tensors: dict[str, Tensor]) -> Module:
    module.load_state_dict({key: tensors[f"{name}.{key}"] for key in module.state_dict()})
    return module


def _path_rules(kind: str, size: int, tensors: dict[str, Tensor]) -> PathRules:
    """Checked, since compiled loops trust them."""
    heads, bodies, weights = (tensors[f"{kind}.{key}"] for key in ("heads", "bodies", "weights"))
    fits = (
        (heads.dtype, bodies.dtype, weights.dtype) == (torch.int64, torch.int64, torch.float64)
        and heads.shape == weights.shape == bodies[:, 0].shape == (len(bodies),)
        and ((heads >= 0) & (heads < size) & (bodies[:, 0] >= 0)).all()
        and (bodies < 2 * size).all()
    )
    if not fits:
        raise ValueError(f"the {kind} rules are no paths over its relations")
    return PathRules(size, heads.numpy(), bodies.numpy(), weights.numpy())


def _embeddings(count: int, size: int, tensors: dict[str, Tensor]) -> Embeddings | None:
    if not count:
        return None
    entities, relations = tensors["embeddings.entities"], tensors["embeddings.relations"]
    width = entities.size(-1) // 2 * 2
    if (entities.shape, relations.shape) != ((count, width), (2 * size, width)):
        raise ValueError("the embeddings have another size")
    return Embeddings(entities, relations)
