"""Goal-directed evaluation: answers and violations without the whole closure."""

from graphattn.kg import KnowledgeGraph
from graphattn.logic.engine.demand import demanded
from graphattn.logic.engine.program import Program
from graphattn.logic.engine.rounds import Engine
from graphattn.logic.inference.export import derived_graph
from graphattn.logic.inference.questions import Answer, Question, Violation, violations
from graphattn.logic.language.rule_set import RuleSet


class OnDemand:
    """Rules on a graph, of which each question runs the part that it needs."""

    def __init__(self, rules: RuleSet, kg: KnowledgeGraph, *, strict: bool = True) -> None:
        self._program = Program(rules, kg)
        self._rules = list(self._program.clauses)
        self._strict = strict
        if strict:
            self._program.check()

    def answers(self, text: str, max_size: int) -> list[Answer]:
        program = self._program
        question = Question.parse(program, text, strict=self._strict)
        engine = Engine(program, max_size)
        engine.run(demanded(program, self._rules + question.helpers, question.clauses))
        return question.answers(engine)

    def violations(self, max_size: int) -> list[Violation]:
        program = self._program
        constraints = [clause for clause in self._rules if clause.is_constraint]
        Engine(program, max_size).run(demanded(program, self._rules, constraints) + constraints)
        return violations(program)

    def num_derived(self, min_truth: float) -> int:
        """How many triples and attributes have been derived so far."""
        graph = derived_graph(self._program, min_truth)
        return len(graph["triples"]) + len(graph["attributes"])
