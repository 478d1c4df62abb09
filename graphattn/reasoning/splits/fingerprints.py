"""Random 64-bit numbers that depend only on names. Saved models rely on these numbers, and on the
split that they decide."""

from collections.abc import Iterable

import numpy as np
import xxhash

from graphattn.kg import KnowledgeGraph


def fingerprints(kg: KnowledgeGraph, triples: np.ndarray, seed: int = 0) -> np.ndarray:
    """One for each triple, in the ids of ``kg``."""
    return mixed_codes(name_codes(kg.entities, seed), name_codes(kg.relations, seed), triples)


def name_codes(names: Iterable[str], seed: int) -> np.ndarray:
    digests = [xxhash.xxh3_64_intdigest(ascii((seed, name)).encode()) for name in names]
    return np.array(digests, np.uint64)


def mixed_codes(entities: np.ndarray, relations: np.ndarray, triples: np.ndarray) -> np.ndarray:
    """One for each triple, from the codes of its three names."""
    mixed = np.zeros(len(triples), np.uint64)
    for codes, ids in zip((entities, relations, entities), triples.T, strict=True):
        mixed = (mixed ^ codes[ids]) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return mixed
