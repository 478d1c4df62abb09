"""A model as JSON, safetensors and rule text, and back. Reading one never runs code."""

import json
import os
from dataclasses import asdict
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from graphattn import __version__
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.names import Names
from graphattn.logic import Rules
from graphattn.reasoning.model import folder
from graphattn.reasoning.model import mixer
from graphattn.reasoning.model.embeddings import Embeddings
from graphattn.reasoning.attention.network import PathAttention, Shape
from graphattn.reasoning.rules.own import OwnRules
from graphattn.reasoning.rules.paths import PathRules
from graphattn.reasoning.model.reasoner import Learned

_WEIGHTS, _GRAPH, _RULES = folder.FILES
_MAX_DEPTH = 64

Saved = tuple[Learned, KnowledgeGraph, dict[str, Any]]


def save(
    path: str | os.PathLike[str], learned: Learned, kg: KnowledgeGraph, report: dict[str, Any]
) -> None:
    arrays = {
        **{f"network.{key}": value for key, value in learned.network.state_dict().items()},
        **{f"rules.{key}": getattr(learned.mined, key) for key in ("heads", "bodies", "weights")},
        "rules.counts": learned.counts,
        "mixer.weights": learned.weights,
        "graph.triples": kg._triples,
        "graph.attributes": kg._attributes,
    }
    if learned.embeddings:
        arrays |= {
            f"embeddings.{key}": table for key, table in learned.embeddings._asdict().items()
        }
    tensors = {key: torch.as_tensor(value).cpu().contiguous() for key, value in arrays.items()}
    names = {key: list(getattr(kg, key)) for key in ("entities", "relations", "properties")}
    graph = {**names, "literals": list(kg.literals), "prefixes": kg.prefixes}
    settings = {
        "written_by": f"graphattn {__version__}",
        "report": report,
        "network": asdict(learned.network.shape),
        "relations": list(learned.relations),
    }
    files = {
        _WEIGHTS: safetensors.torch.save(tensors),
        _GRAPH: json.dumps({**graph, "embedded": list(learned.embedded)}).encode(),
        _RULES: f"{learned.own.rules}\n".encode(),
    }
    folder.write(path, settings, files)


def load(path: str | os.PathLike[str]) -> Saved:
    settings, files = folder.read(path)
    try:
        return _decoded(settings, files)
    except (LookupError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise folder.damaged(path, f"its files do not fit together ({error})") from None


def _decoded(settings: dict[str, Any], files: dict[str, bytes]) -> Saved:
    tensors, names = safetensors.torch.load(files[_WEIGHTS]), json.loads(files[_GRAPH])
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("a weight is not finite")
    kg = KnowledgeGraph(
        names["entities"],
        names["relations"],
        tensors["graph.triples"],
        properties=names["properties"],
        literals=[Literal(*literal) for literal in names["literals"]],
        attributes=tensors["graph.attributes"],
        prefixes=names["prefixes"],
    )
    relations = Names(settings["relations"], prefixes=kg.prefixes)
    rules = {key: tensor.numpy() for key, tensor in _under("rules.", tensors).items()}
    embeddings = _under("embeddings.", tensors)
    learned = Learned(
        relations=relations,
        network=_network(Shape(**settings["network"]), _under("network.", tensors)),
        counts=rules.pop("counts"),
        mined=PathRules(len(relations), **rules),
        own=OwnRules(Rules.parse(files[_RULES].decode()), relations),
        embeddings=Embeddings(**embeddings) if embeddings else None,
        embedded=Names(names["embedded"]),
        weights=tensors["mixer.weights"],
    )
    _check_sizes(learned)
    return learned, kg, settings["report"]


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}


def _network(shape: Shape, weights: dict[str, Tensor]) -> PathAttention:
    if not (0 < shape.depth <= _MAX_DEPTH and shape.max_edges > 0 and shape.max_new > 0):
        raise ValueError(f"no network has {shape}")
    with torch.random.fork_rng([]):  # The first weights are random, and soon overwritten.
        network = PathAttention(shape)
    network.load_state_dict(weights)
    return network.eval()


def _check_sizes(learned: Learned) -> None:
    """Compiled loops trust these."""
    size, mined = len(learned.relations), learned.mined
    fits = (
        learned.network.shape.num_relations == size
        and learned.weights.shape == (2, 2 * size, mixer.NUM_FEATURES)
        and (mined.bodies.ndim, mined.bodies.dtype) == (2, np.int64)
        and mined.bodies.shape[1] > 0
        and len(mined.bodies) == len(mined.weights) == len(learned.counts) == len(mined)
        and len(learned.embedded) == (len(learned.embeddings.entities) if learned.embeddings else 0)
    )
    if not fits:
        raise ValueError("their sizes differ")
