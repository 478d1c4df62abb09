"""A model as the contents of an archive, and back.

Every key is spelled out here, but for those of the ``state_dict``s and the features' names. The
format also fixes what the numbers mean: ``r + R`` is relation ``r`` backwards, the encoder's inputs
are those of ``graph/``, the calibrator's are in the order of its ``PRIOR``, and ``trained_on``
holds ``fingerprints``. A change to any of these needs a new format version, and a migration beside
this.
"""

from dataclasses import asdict, fields
from typing import Any, NamedTuple

import numpy as np
import torch

from graphattn.errors import check_count
from graphattn.files.atomic import FilePath
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.kg.truths import check_min_truth
from graphattn.logic import Rules
from graphattn.reasoning.calibration.calibrator import PRIOR, Calibrator
from graphattn.reasoning.graph.labels import relation_names
from graphattn.reasoning.model import Model
from graphattn.reasoning.network.attention import PathAttention, Shape
from graphattn.reasoning.network.complex import Embeddings
from graphattn.reasoning.network.encoder import Encoder
from graphattn.reasoning.rules.paths import PathRules
from graphattn.reasoning.storage import ARCHIVE, format_1, format_2
from graphattn.reasoning.storage.lookup import LookupEncoder
from graphattn.storage.archive import Arrays, Contents, group

_MAX_DEPTH, _MAX_WIDTH = 64, 1024
_RULE_KEYS = "heads", "bodies", "weights", "support", "pairs"
_MIGRATIONS = format_1.migrated, format_2.migrated  # Each leads to the next format.


class Saved(NamedTuple):
    model: Model
    graph: KnowledgeGraph
    report: dict[str, Any]
    calibrator: Calibrator | None


def save(path: FilePath, saved: Saved) -> None:
    settings, arrays = encoded(saved.model)
    if saved.calibrator:
        arrays |= {f"calibrator.{key}": each for key, each in saved.calibrator._asdict().items()}
    names = {"embedded": list(saved.model.embedded)}
    ARCHIVE.write(path, Contents({"report": saved.report} | settings, arrays, saved.graph, names))


def encoded(model: Model) -> tuple[dict[str, Any], Arrays]:
    encoder = model.network.encoder
    is_lookup = isinstance(encoder, LookupEncoder)
    settings = {
        "network": asdict(model.network.shape) | ({"rank": encoder.rank} if is_lookup else {}),
        "encoder": "lookup" if is_lookup else "statistics",
        "ontology": model.ontology,
        "min_truth": float(model.min_truth),
        "split_seed": model.split_seed,
        "relations": list(model.relations),
        "own_rules": str(model.rules).split("\n"),
    }
    groups: dict[str, dict[str, Any]] = {
        "network": model.network.state_dict(),
        "weights": model.weights,
        "embedded_weights": model.embedded_weights,
        "embeddings": model.embeddings._asdict() if model.embeddings else {},
    }
    arrays = {
        f"{name}.{key}": torch.as_tensor(value, device="cpu").numpy()
        for name, values in groups.items()
        for key, value in values.items()
    }
    arrays["trained_on"] = model.trained_on.view(np.int64)
    for kind in ("mined", "unchained"):
        if (rules := getattr(model, kind, None)) is not None:
            arrays |= {f"{kind}.{key}": getattr(rules, key) for key in _RULE_KEYS}
    return settings, arrays


def load(path: FilePath) -> Saved:
    return ARCHIVE.read(path, _decoded)


def _decoded(contents: Contents) -> Saved:
    settings, arrays, embedded = contents.settings, contents.arrays, contents.names["embedded"]
    for migrated in _MIGRATIONS[settings["format_version"] - 1 :]:
        settings, arrays = migrated(settings, arrays)
    check_count("the seed", settings["report"]["seed"], least=0)
    check_min_truth(settings["min_truth"])
    size = len(settings["relations"])
    parts: dict[str, Any] = dict(
        relations=relation_names(contents.kg, settings["relations"]),
        network=_network(size, settings, _tensors("network", arrays)),
        rules=Rules.parse("\n".join(settings["own_rules"])),
        ontology=bool(settings["ontology"]),
        min_truth=settings["min_truth"],
        embeddings=_embeddings(len(embedded), size, _tensors("embeddings", arrays)),
        embedded=Names(embedded),
        trained_on=arrays["trained_on"].view(np.uint64),
        split_seed=check_count("the split's seed", settings["split_seed"], least=0),
    )
    for kind in ("weights", "embedded_weights"):
        parts[kind] = group(kind, arrays)
        if any(each.shape != (2 * size,) for each in parts[kind].values()):
            raise ValueError("the mixer has another size")
    for kind in ("mined", "unchained"):
        if rules := group(kind, arrays):
            parts[kind] = _path_rules(size, rules)
    calibrator = None
    if fitted := group("calibrator", arrays):
        calibrator = Calibrator(**fitted)
        calibrator.probabilities(np.zeros((1, len(PRIOR))), np.array([2 * size]))  # It must fit.
    return Saved(
        (format_1.Format1Model if "unchained" in parts else Model)(**parts),
        contents.kg,
        settings["report"],
        calibrator,
    )


def _tensors(name: str, arrays: Arrays) -> dict[str, torch.Tensor]:
    return {key: torch.from_numpy(each) for key, each in group(name, arrays).items()}


def _network(size: int, settings: dict[str, Any], state: dict[str, torch.Tensor]) -> PathAttention:
    saved = settings["network"]
    shape = Shape(*(check_count(each.name, saved[each.name]) for each in fields(Shape)))
    rank = check_count("rank", saved.get("rank", 1))
    if shape.depth > _MAX_DEPTH or max(shape.channels, shape.heads, rank) > _MAX_WIDTH:
        raise ValueError(f"no network has {shape}")
    with torch.random.fork_rng([]), torch.device("cpu"):  # The first weights are random.
        encoder: torch.nn.Module = Encoder(shape, size * ("encoder.relations.of_query" in state))
        if settings["encoder"] == "lookup":
            encoder = LookupEncoder(shape, size, rank)
        network = PathAttention(shape, encoder).float()
    network.load_state_dict(state)
    return network


def _path_rules(size: int, arrays: Arrays) -> PathRules:
    """Checked, since compiled loops trust them. The user's rules of format 1 have no counts."""
    ones = np.ones(len(arrays["heads"]), np.int64)
    rules = PathRules(size, **{"support": ones, "pairs": ones} | arrays)
    heads, bodies, weights, support, pairs = (getattr(rules, key) for key in _RULE_KEYS)
    fits = (
        (heads.dtype, bodies.dtype, weights.dtype) == (np.int64, np.int64, np.float64)
        and heads.shape == weights.shape == bodies[:, 0].shape == support.shape == pairs.shape
        and ((heads >= 0) & (heads < size) & (bodies[:, 0] >= 0) & (pairs > 0)).all()
        and ((bodies >= -1) & (bodies < 2 * size)).all()
    )
    if not fits:
        raise ValueError("some rules are no paths over its relations")
    return rules


def _embeddings(count: int, size: int, tables: dict[str, torch.Tensor]) -> Embeddings | None:
    if not count:
        return None
    found = Embeddings(**tables)
    width = found.entities.size(-1) // 2 * 2
    if (found.entities.shape, found.relations.shape) != ((count, width), (2 * size, width)):
        raise ValueError("the embeddings have another size")
    return found
