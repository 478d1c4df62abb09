"""``mine``: a graph's path rules, for people to read, edit and pass back."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from graphattn.datasets.graphs import Data, given_graph
from graphattn.errors import InputError, check_count
from graphattn.files.atomic import write_text
from graphattn.kg.truths import MIN_TRUTH, check_probability
from graphattn.kg.vocabulary import RDF, RDFS
from graphattn.logic import Rule, Rules
from graphattn.logic.language.printing import Printer
from graphattn.progress import Progress
from graphattn.reasoning.graph.index import Graph
from graphattn.reasoning.rules.mining import MAX_LENGTH, MIN_SUPPORT, Miner
from graphattn.reasoning.rules.text import as_rule
from graphattn.reasoning.splits.splitting import training_part

_HEADER = """\
% Mined rules. Keep those that you trust, and pass the file to any command as --rules FILE.
% Support counts the pairs for which body and head both hold, and confidence is their share of
% the pairs for which the body holds. The weight is a little lower, the fewer pairs there are."""


@dataclass(frozen=True)
class MinedRule:
    """The body holds for ``pairs`` pairs of entities, and the head for ``support`` of those.

    With ``sampled``, the counts cover a random part of the graph.
    """

    rule: Rule
    support: int
    pairs: int
    sampled: bool

    @property
    def confidence(self) -> float:
        return self.support / self.pairs


class MinedRules:
    """Iterates over ``MinedRule``. ``str()`` is a rules file, with the counts as comments."""

    def __init__(self, mined: list[MinedRule], prefixes: Mapping[str, str]) -> None:
        self._mined, self._prefixes = mined, prefixes

    @property
    def rules(self) -> Rules:
        return Rules((each.rule for each in self), prefixes=self._prefixes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write ``str(self)`` as UTF-8. A failure leaves the old file."""
        write_text(path, [f"{self}\n"])

    def __iter__(self) -> Iterator[MinedRule]:
        return iter(self._mined)

    def __len__(self) -> int:
        return len(self._mined)

    def __str__(self) -> str:
        printer, lines, head = Printer(self._prefixes), [], None
        for each in self:
            lines += [""] if each.rule.head != head else []
            head = each.rule.head
            counts = f"support {each.support}, confidence {each.confidence:.3f}"
            lines.append(f"{printer.rule(each.rule)}  % {counts}{', in a sample' * each.sampled}")
        return "\n".join([_HEADER, *printer.declarations(), *lines])

    def __repr__(self) -> str:
        return f"<MinedRules: {len(self):,}>"


def mine(
    data: Data,
    *,
    max_length: int = MAX_LENGTH,
    min_support: int = MIN_SUPPORT,
    min_confidence: float = 0.1,
    top: int = 20,
    seed: int = 0,
    min_truth: float = MIN_TRUTH,
    progress: bool = False,
) -> MinedRules:
    """For each relation, the ``top`` rules of up to ``max_length`` steps that best predict it.

    ``data`` is as for ``train``. Only the triples that ``train`` would learn from are read, so the
    rules can be passed to it without flattering its validation and test. A weak triple counts
    from ``min_truth`` up.
    """
    if check_count("max_length", max_length) > MAX_LENGTH:
        raise InputError(f"max_length is {max_length}, but the most is {MAX_LENGTH}.")
    check_probability("min_confidence", min_confidence)
    check_count("min_support", min_support)
    check_count("top", top)
    kg = given_graph(training_part(data)).likely(min_truth)
    if not len(kg.triple_array):
        raise InputError("The graph has no triples between entities, so there is nothing to mine.")
    graph, mined = Graph(kg.triple_array, len(kg.entities), len(kg.relations)), []
    miner = Miner(graph, check_count("seed", seed, least=0), max_length)
    with Progress("rules", progress) as shown:
        for head in range(graph.num_relations):
            good = [r for r in miner.rules(head) if r.reaches(min_support, min_confidence)]
            for each in good[:top]:
                rule = as_rule(head, each.body, each.weight, kg.relations, miner.loops)
                mined.append(MinedRule(rule, each.support, each.pairs, each.sampled))
            shown.update((head + 1) / graph.num_relations, f"{len(mined):,} mined")
    return MinedRules(mined, {"rdf": RDF, "rdfs": RDFS} | kg.prefixes)
