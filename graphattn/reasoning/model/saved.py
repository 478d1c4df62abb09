"""A model as JSON and safetensors, and back. Reading one never runs code.

Every key is spelled out here, but for those of the network's ``state_dict``. The format also fixes
what the numbers mean: ``r + R`` is relation ``r`` backwards, the mixer's columns are in the order
of ``mixer.features``, and ``trained_on`` holds ``fingerprints``. A change to any of these needs a
new ``folder.FORMAT_VERSION``.
"""

import json
import os
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from graphattn.errors import check_count
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.names import Names
from graphattn.logic import Rules
from graphattn.reasoning.attention.network import PathAttention, Shape
from graphattn.reasoning.model import folder, mixer
from graphattn.reasoning.model.embeddings import Embeddings
from graphattn.reasoning.model.labels import relation_names
from graphattn.reasoning.model.reasoner import Learned
from graphattn.reasoning.rules.own import OwnRules
from graphattn.reasoning.rules.paths import PathRules

_SHAPE = ("depth", "channels", "heads", "rank", "max_edges", "max_new")
_MAX_DEPTH, _MAX_WIDTH = 64, 1024
_MISFITS = (LookupError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError)

Saved = tuple[Learned, KnowledgeGraph, dict[str, Any]]


def save(
    path: str | os.PathLike[str], learned: Learned, kg: KnowledgeGraph, report: dict[str, Any]
) -> None:
    settings = {
        "report": report,
        "network": {key: getattr(learned.network.shape, key) for key in _SHAPE},
        "relations": list(learned.relations),
        "own_rules": str(learned.own.logic).split("\n"),
    }
    names = {
        "entities": list(kg.entities),
        "relations": list(kg.relations),
        "properties": list(kg.properties),
        "literals": [[each.text, each.datatype, each.language] for each in kg.literals],
        "prefixes": kg.prefixes,
        "embedded": list(learned.embedded),
    }
    files = {
        folder.TENSORS: safetensors.torch.save(_tensors(learned, kg), folder.SIGNATURE),
        folder.NAMES: json.dumps(names).encode(),
    }
    folder.write(path, settings, files)


def load(path: str | os.PathLike[str]) -> Saved:
    settings, files = folder.read(path)
    try:
        tensors = safetensors.torch.load(files[folder.TENSORS])
        return _decoded(settings, json.loads(files[folder.NAMES]), tensors)
    except _MISFITS as error:
        raise folder.damaged(path, f"its files do not fit together ({error})") from None


def _tensors(learned: Learned, kg: KnowledgeGraph) -> dict[str, Tensor]:
    arrays = {
        **{f"network.{key}": value for key, value in learned.network.state_dict().items()},
        **_path_arrays("mined", learned.mined),
        "mined.support": learned.counts[:, 0].copy(),
        "mined.pairs": learned.counts[:, 1].copy(),
        **_path_arrays("own", learned.own.paths),
        "mixer.weights": learned.weights,
        "trained_on": learned.trained_on.view(np.int64),
        "graph.triples": kg.triples,
        "graph.attributes": kg.attributes,
    }
    if learned.embeddings:
        arrays["embeddings.entities"] = learned.embeddings.entities
        arrays["embeddings.relations"] = learned.embeddings.relations
    return {key: torch.as_tensor(value).cpu().contiguous() for key, value in arrays.items()}


def _path_arrays(kind: str, rules: PathRules) -> dict[str, np.ndarray]:
    return {
        f"{kind}.heads": rules.heads,
        f"{kind}.bodies": rules.bodies,
        f"{kind}.weights": rules.weights,
    }


def _decoded(settings: dict[str, Any], names: dict[str, Any], tensors: dict[str, Tensor]) -> Saved:
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("a weight is not finite")
    check_count("the seed", settings["report"]["seed"], least=0)
    kg = KnowledgeGraph(
        names["entities"],
        names["relations"],
        tensors["graph.triples"],
        properties=names["properties"],
        literals=[
            Literal(text, datatype=datatype, language=language)
            for text, datatype, language in names["literals"]
        ],
        attributes=tensors["graph.attributes"],
        prefixes=names["prefixes"],
    )
    size, logic = len(settings["relations"]), Rules.parse("\n".join(settings["own_rules"]))
    learned = Learned(
        relations=relation_names(kg, settings["relations"]),
        network=_network(size, settings["network"], tensors),
        mined=_path_rules("mined", size, tensors),
        counts=np.stack([tensors["mined.support"], tensors["mined.pairs"]], 1),
        own=OwnRules(_path_rules("own", size, tensors), logic),
        embeddings=_embeddings(len(names["embedded"]), size, tensors),
        embedded=Names(names["embedded"]),
        weights=tensors["mixer.weights"],
        trained_on=tensors["trained_on"].numpy().view(np.uint64),
    )
    if learned.weights.shape != (2, 2 * size, mixer.NUM_FEATURES):
        raise ValueError("the mixer has another size")
    if learned.counts.shape != (len(learned.mined), 2) or (learned.counts < 1).any():
        raise ValueError("the mined rules lack counts")
    return learned, kg, settings["report"]


def _network(size: int, saved: dict[str, int], tensors: dict[str, Tensor]) -> PathAttention:
    numbers: dict[str, Any] = {key: check_count(key, saved[key]) for key in _SHAPE}
    shape = Shape(size, **numbers)
    if shape.depth > _MAX_DEPTH or max(shape.channels, shape.heads, shape.rank) > _MAX_WIDTH:
        raise ValueError(f"no network has {shape}")
    with torch.random.fork_rng([]):  # The first weights are random, and soon overwritten.
        network = PathAttention(shape)
    network.load_state_dict({key: tensors[f"network.{key}"] for key in network.state_dict()})
    return network.eval()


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
