"""``P(root | evidence) = P(root, evidence) / P(evidence)``, as more nodes of a ground program."""

from typing import NamedTuple

import numpy as np

from graphattn.logic.probability.cone import cone_of, totals
from graphattn.logic.probability.ground_program import FALSE, NO, TRUE, Ground, starts
from graphattn.logic.probability.levels import levels


class Conditioned(NamedTuple):
    """Each root's probability is that of its node in ``joint``, divided by that in ``given``.

    The observations fall into ``groups`` that share no choice. A root ignores those that it does
    not touch, so a thousand independent sensors cost a thousand small diagrams.
    """

    ground: Ground
    joint: np.ndarray
    given: np.ndarray
    groups: np.ndarray


def conditioned(ground: Ground, roots: np.ndarray, evidence: np.ndarray) -> Conditioned:
    """``evidence`` has the parts that are known to hold."""
    if not len(evidence):
        return Conditioned(ground, roots, np.full(len(roots), TRUE), evidence)
    size, observed = ground.num_nodes, np.maximum(evidence, ~evidence)
    level = cone_of(ground, observed).level
    group = _connected(ground, level >= 0, observed)
    order = np.lexsort((observed, level[observed], group[observed]))
    lengths = np.bincount(group[observed])
    everything = size + len(lengths)
    parts = np.append(evidence[order], np.arange(size, everything))
    # The least and the greatest group that each root touches through one of its choices.
    weighted, cone = np.flatnonzero(ground.outcome != NO), cone_of(ground, roots)
    touched = group[size + ground.choice[ground.outcome[weighted]]]
    ends = np.zeros((2, size))
    for end, labels in zip(ends, (touched + 1, len(lengths) - touched), strict=True):
        np.maximum.at(end, ground.heads[weighted], labels * (touched >= 0))
    last, first = (totals(ground, cone, end, False)[roots].astype(np.int64) for end in ends)
    given = np.where(last - 1 == len(lengths) - first, size + last - 1, everything)
    joint = np.select([np.isin(roots, evidence), np.isin(~roots, evidence)], [TRUE, FALSE], roots)
    is_joint = (last > 0) & (joint > FALSE)
    given[~is_joint] = TRUE
    parts = np.append(parts, np.stack([roots, given], axis=1)[is_joint])
    joint[is_joint] = everything + 1 + np.arange(is_joint.sum())
    lengths = np.concatenate([lengths, [len(lengths)], np.full(is_joint.sum(), 2)])
    return Conditioned(ground.with_nodes(lengths, parts), joint, given, np.arange(size, everything))


def _connected(ground: Ground, wanted: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """A number for each node and then each choice, which those share that ``wanted`` rules link."""
    heads, weighted = ground.heads, np.flatnonzero(ground.outcome != NO)
    to_parts = heads.repeat(np.diff(ground.first_part)), ground.needs[1]
    to_choices = heads[weighted], ground.num_nodes + ground.choice[ground.outcome[weighted]]
    ends = np.hstack([to_parts, to_choices])
    ends = ends[:, wanted[ends[0]]]
    sources, targets = ends.ravel(), ends[::-1].ravel()
    counts = np.bincount(sources, minlength=ground.num_nodes + len(ground.first_outcome))
    return levels(starts(counts), targets[sources.argsort(kind="stable")], roots)[2]
