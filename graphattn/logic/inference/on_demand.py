"""Goal-directed evaluation: answers and violations without the whole closure."""

from functools import partial

from graphattn.kg import KnowledgeGraph
from graphattn.logic.engine.clauses import Clause
from graphattn.logic.engine.demand import demanded
from graphattn.logic.engine.program import Program
from graphattn.logic.engine.rounds import Engine
from graphattn.logic.inference.export import grown_graph
from graphattn.logic.inference.questions import Answer, Question, Violation, violations
from graphattn.logic.inference.truths import Truths
from graphattn.logic.language.rule_set import RuleSet


class OnDemand:
    """Rules on a graph, of which each question runs the part that it needs."""

    def __init__(
        self,
        rules: RuleSet,
        kg: KnowledgeGraph,
        *,
        semiring: str = "exact",
        k: int | None = None,
        strict: bool = True,
    ) -> None:
        self._program = Program(rules, kg)
        self._rules = list(self._program.clauses)
        self._new_truths = partial(Truths, self._program, semiring, k, on_demand=True)
        self._truths = self._new_truths()
        self._strict = strict
        if strict:
            self._program.check()

    def answers(self, text: str, max_size: int) -> list[Answer]:
        question = Question.parse(self._program, text, strict=self._strict)
        engine = self._derive(self._rules + question.helpers, question.clauses, [], max_size)
        return question.answers(engine, self._truths)

    def violations(self, max_size: int) -> list[Violation]:
        constraints = [clause for clause in self._rules if clause.is_constraint]
        if constraints:
            self._derive(self._rules, constraints, constraints, max_size)
        return violations(self._truths)

    def _derive(
        self, rules: list[Clause], goals: list[Clause], also: list[Clause], max_size: int
    ) -> Engine:
        program, truths = self._program, self._new_truths()
        engine = truths.engine(max_size)
        # Evidence can bear on any fact, also through its causes.
        engine.run(rules if program.rules._evidence else demanded(program, rules, goals) + also)
        truths.weigh(rules, max_size)
        self._truths = truths
        return engine

    def num_derived(self, min_truth: float) -> int:
        """How many triples and attributes have been derived so far."""
        graph = grown_graph(self._truths, min_truth, given=False)
        return len(graph["triples"]) + len(graph["attributes"])
