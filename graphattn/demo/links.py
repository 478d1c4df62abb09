"""Complete a real knowledge graph with no training, and check it against held-out facts."""

import time
from dataclasses import dataclass

import numpy as np

from graphattn.reasoning import Explanation, LinkPredictor, Solution, Suggestion, evaluate
from graphattn.reasoning.report import table_of
from graphattn.reasoning.splits.splitting import link_splits
from graphattn.render import Table, fact

CREDIT = "UMLS semantic network, McCray 2003; split of Dettmers et al. 2018"
_SUGGESTED, _SHOWN = 100, 5
QUESTION = "uses(_P, clinical_drug), treats(_P, X)"
IN_WORDS = "What is treated by something that uses a clinical drug?"


@dataclass(frozen=True)
class Links:
    """``held_out`` tells of each suggestion whether it is a fact that the reasoner never saw.
    ``answers`` are those to ``QUESTION``, and ``why_answered`` explains the first predicted triple
    that one rests on."""

    metrics: dict[str, float]
    seconds: float
    suggestions: list[Suggestion]
    held_out: list[bool]
    why: Explanation
    answers: list[Solution]
    answers_table: Table
    why_answered: Explanation

    @property
    def summary(self) -> str:
        expected = sum(each.probability for each in self.suggestions)
        return (
            f"With no training, it took {self.seconds:.0f} s to suggest {len(self.held_out)} "
            f"missing triples. By their probabilities {expected:.0f} should be true, and "
            f"{sum(self.held_out)} are among the facts that were held out. The filtered MRR on "
            f"{self.metrics['queries']:,} test queries is {self.metrics['mrr']:.3f}."
        )

    @property
    def table(self) -> Table:
        pairs = list(zip(self.suggestions, self.held_out, strict=True))[:_SHOWN]
        rows = [(each.probability, fact(*each[:3]), "[held out]" * held) for each, held in pairs]
        return Table({"probability": "{:.3f}", "triple": "{}", "note": "{}"}, rows, margin=2)


def complete() -> Links:
    """The reasoner sees the train triples alone, and its pretraining saw none of this graph."""
    splits, started = link_splits("umls"), time.monotonic()
    model, kg = LinkPredictor.pretrained(splits, device="cpu"), splits.graph
    found = model.complete(_SUGGESTED)
    seconds, rows = time.monotonic() - started, np.concatenate([splits.valid, splits.test])
    true = {(kg.entities[h], kg.relations[r], kg.entities[t]) for h, r, t in rows.tolist()}
    metrics, why = evaluate(model, splits, progress=True), model.explain(*found[0][:3], top=2)
    answers = model.ask(QUESTION, _SHOWN)
    triple = next(triple for each in answers for triple in each.predicted)
    asked = answers, table_of(answers, model.graph), model.explain(*triple[:3], top=1)
    return Links(metrics, seconds, found, [each[:3] in true for each in found], why, *asked)
