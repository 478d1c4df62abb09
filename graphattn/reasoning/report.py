"""A predictor's results as the commands give them: a table for people, rows for a spreadsheet, and
data for JSON."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from graphattn.files.table import write_table
from graphattn.kg import KnowledgeGraph
from graphattn.kg.showing import captions, plain, shown
from graphattn.kg.statements import Statement
from graphattn.kg.write.save import save_probable
from graphattn.reasoning.audit.findings import Finding
from graphattn.reasoning.explaining import explain
from graphattn.reasoning.explanation.result import Explanation, outlook
from graphattn.reasoning.predictor import LinkPredictor, Suggestion
from graphattn.reasoning.questions.asking import Solution, weak_triples
from graphattn.reasoning.questions.search import BEAM
from graphattn.render import Result, Table, Tree, fact

Audited = tuple[Finding, Statement, str]  # With its statement, and the text that shows that.
_MAX_EXPLAINED = 100  # Answers to a question.
_WEAK = re.compile(r"(  \[truth [^\[\]]*, )given\]$", re.MULTILINE)  # A leaf that is not certain.


class Report:
    """``model`` shows its progress, and has the ``added`` graphs. Where a method is given an
    ``output``, the rows go into that file and not into the result's text."""

    def __init__(self, model: LinkPredictor, added: Iterable[KnowledgeGraph]) -> None:
        model._shows_progress = True
        for kg in added:
            model = model.add(kg)
        self.model, self._kg, self._relations = model, model.graph, model._model.relations
        self.scored = model._scored

    def ranking(
        self, head: str | None, relation: str, tail: str | None, top: int, *, known: bool
    ) -> Result:
        entities = self._kg.entities
        head, tail = (n if n is None else entities[entities.index(n)] for n in (head, tail))
        relation = self._relations[self.model._relation(relation)]
        question: dict[str, Any] = {"head": head, "relation": relation, "tail": tail}
        answers = self.model.predict(**question, top=top, known=known)
        names = captions(self._kg, entities, [answer.entity for answer in answers])
        rows = [
            (rank, answer.probability, "known" if answer.known else f"{answer.score:.3f}", name)
            for rank, (answer, name) in enumerate(zip(answers, names, strict=True), 1)
        ]
        note = "Every other answer is stated already, or would break a constraint."
        if answers:
            note = "These are all known. Pass --new to see what is missing." * answers[-1].known
        columns = {"rank": "{:>4}", "probability": "{:11.3f}", "score": "{}", "answer": "{}"}
        listed = [{"rank": rank, **asdict(answer)} for rank, answer in enumerate(answers, 1)]
        return Result([Table(columns, rows, headed=True), note], {**question, "answers": listed})

    def triples(self, found: list[Suggestion], output: str | None) -> Result:
        kg = self._kg
        unknown = {"probability": None}
        facts = [t._asdict() | unknown if math.isnan(t.probability) else t._asdict() for t in found]
        data = {"facts": facts, "output": output}
        if output is not None:  # A row with no probability would be read back as certain.
            found = [each for each in found if not math.isnan(each.probability)]
            save_probable(found, output, kg.prefixes)
            return Result(
                f"Wrote {output}. Triples with their probabilities: {len(found):,}.", data
            )
        rows = []
        for head, relation, tail, probability in found:
            head, tail = captions(kg, kg.entities, [head, tail])
            text = fact(head, captions(kg, self._relations, [relation])[0], tail)
            rows.append(("unknown" if math.isnan(probability) else f"{probability:.3f}", text))
        table = Table({"probability": "{:>11}", "triple": "{}"}, rows, headed=bool(rows))
        return Result([table], data)

    def outlook(self, found: list[Suggestion]) -> str:
        if not found and self.model._view.is_schema_relation.all():
            return "The graph is all ontology. To complete one of its relations, pass --relation."
        return outlook([each.probability for each in found])

    def reasons(self, triple: Suggestion) -> Explanation:
        """From the side that its probability comes from, and without the costly test."""
        reasoner, view = self.model._reasoner, self.model._view
        (query,) = view.habits.as_asked(self.model._query(triple[:3])[None])
        return explain(reasoner, view.miner, query, 2, triple.probability, max_checked=0)

    @staticmethod
    def explanations(whys: Iterable[Explanation]) -> Result:
        shown = [why._shown for why in whys]
        data = {"explanations": [each.data for each in shown]}
        return Result([Result(str(each)) for each in shown], data)

    def answers(
        self,
        query: str,
        top: int | None,
        least: float,
        beam: int | None,
        output: str | None,
        why: bool,
    ) -> Result:
        variables, found = self.model._asked(query, top, least, beam or BEAM)
        data = {"answers": list(map(data_of, found)), "output": output}
        if output is not None:
            write_table(output, [[*variables, "probability", "predicted"], *map(_row_of, found)])
            listed = Result(f"Wrote {output}. Answers: {len(found):,}.", data)
        elif found:
            is_cut = len(found) == top and found[-1].probability == 1
            note = "These are all certain. Raise --top to see the predicted ones." * is_cut
            listed = Result([table_of(found, self._kg), note], data)
        else:
            listed = Result(
                "No answer is certain, and none is predicted with that probability.", data
            )
        return Result([listed, self._proofs(found)]) if why else listed

    def _proofs(self, found: list[Solution]) -> Result:
        """Each answer's proofs, and then the reasons for each predicted triple, once."""
        explained = found[:_MAX_EXPLAINED]
        proofs = [[_WEAK.sub(r"\1predicted]", str(p)) for p in each.proofs] for each in explained]
        triples = dict.fromkeys(triple for each in explained for triple in each.predicted)
        whys = self.explanations(self.reasons(t) for t in triples if t.relation in self._relations)
        parts = [
            Result([Tree(proof, margin=2) for proof in each], title=f"Answer {number}")
            for number, each in enumerate(proofs, 1)
        ]
        more = f"Reasons are given for the first {len(explained)}." * (len(explained) < len(found))
        return Result([Result(parts, {"proofs": proofs}), whys, more])

    def audited(self, top: int, shapes: KnowledgeGraph | None) -> list[Audited]:
        kg, rows = self._kg, []
        for finding, statement in self.model._audited(top, shapes):
            _, head, relation, tail, *_ = finding
            predicates = kg.relations if kg.relations.exact(relation) is not None else kg.properties
            head, tail = captions(kg, kg.entities, [head, tail or "?"])
            (name,) = captions(kg, predicates, [relation])
            rows.append((finding, statement, fact(head, name, tail) if relation else head))
        return rows

    @staticmethod
    def findings(audited: Sequence[Audited], output: str | None) -> Result:
        found = [finding for finding, *_ in audited]
        data = {"findings": [each._asdict() for each in found], "output": output}
        if output is not None:
            write_table(output, [Finding._fields, *([*map(str, each)] for each in found)])
            return Result(f"Wrote {output}. Findings: {len(found):,}.", data)
        rows = []
        for each, _, text in audited:
            rows += [(f"{each.probability:.2f}", each.kind, text), ("", "", f"  {each.reason}")]
        columns = {"probability": "{:>11}", "kind     ": "{:<9}", "finding": "{}"}
        return Result([Table(columns, rows, headed=True)] if rows else "Nothing looks wrong.", data)


def table_of(found: list[Solution], kg: KnowledgeGraph) -> Table:
    def rests_on(each: Solution) -> str:
        def text(triple: Suggestion) -> str:
            return fact(*(shown(kg, name) for name in triple[:3]))

        absent = weak_triples(each._answer, negated=True)
        return ", ".join(
            [f"{text(triple)} {triple.probability:.2g}" for triple in each.predicted]
            + [f"not {text(triple)} {1 - triple.probability:.2g}" for triple in absent]
        )

    answers = [
        ", ".join(f"{name} = {shown(kg, value)}" for name, value in each.bindings.items()) or "yes"
        for each in found
    ]
    width = max(map(len, [*answers, "answer"]))
    rows = [
        (_rounded(each.probability), answer, rests_on(each))
        for each, answer in zip(found, answers, strict=True)
    ]
    columns = {"probability": "{:>11}", "answer".ljust(width): f"{{:{width}}}", "rests on": "{}"}
    return Table(columns, rows, headed=True)


def _rounded(probability: float) -> str:
    if probability == 1:
        return "certain"
    return "<0.001" if probability < 0.0005 else f"{min(probability, 0.999):.3f}"


def _row_of(each: Solution) -> list[str]:
    """In full names."""
    predicted = ", ".join(fact(*triple[:3]) for triple in each.predicted)
    return [*map(str, plain(each.bindings).values()), repr(each.probability), predicted]


def data_of(each: Solution) -> dict[str, Any]:
    return {
        "bindings": plain(each.bindings),
        "probability": each.probability,
        "predicted": [triple._asdict() for triple in each.predicted],
    }
