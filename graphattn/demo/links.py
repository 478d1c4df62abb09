"""Learn a real knowledge graph, and predict a fact that was held out of it."""

from dataclasses import dataclass

import numpy as np

from graphattn.datasets.graphs import Splits, link_splits
from graphattn.reasoning import Explanation, LinkPredictor, evaluate, train

CREDIT = "UMLS semantic network, McCray 2003; split of Dettmers et al. 2018"


@dataclass(frozen=True)
class Links:
    """``why`` explains one of ``drawn`` test facts, of which ``ranked_first`` came first."""

    metrics: dict[str, float]
    seconds: float
    drawn: int
    ranked_first: int
    why: Explanation

    @property
    def choice(self) -> str:
        return (
            f"Of {self.drawn} held-out facts drawn at random, {self.ranked_first} came first among "
            "the new answers, where other held-out facts compete too. "
            f"Of all {self.drawn}, this one's score depends most on its reasons."
        )


def learn(*, minutes: float, steps: int | None, drawn: int, seed: int) -> Links:
    """Neither training nor the model's graph has the test triples."""
    model = train("umls", seed=seed, minutes=minutes, steps=steps, device="cpu", progress=True)
    splits = link_splits("umls")
    metrics = evaluate(model, splits, progress=True)
    explained = _explain_some(model, splits, drawn, seed)
    ranked_first = sum(why.rank == 1 for why in explained)
    why = max(explained, key=fall_without_reasons)
    return Links(metrics, model.report["seconds"], drawn, ranked_first, why)


def _explain_some(model: LinkPredictor, splits: Splits, count: int, seed: int) -> list[Explanation]:
    kg, rows = splits.graph, np.random.default_rng(seed).permutation(splits.test)[:count]
    return [
        model.explain(kg.entities[head], kg.relations[relation], kg.entities[tail], top=2)
        for head, relation, tail in rows.tolist()
    ]


def fall_without_reasons(why: Explanation) -> float:
    return 0.0 if why.score_without_reasons is None else why.score - why.score_without_reasons
