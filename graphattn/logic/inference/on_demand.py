"""Goal-directed evaluation: answers and violations without the whole closure."""

from graphattn.logic.binding.clauses import Clause
from graphattn.logic.binding.demand import rewritten
from graphattn.logic.inference.questions import Answer, Question, Violation, violations
from graphattn.logic.inference.truths import Truths
from graphattn.logic.language.bodies import Body


def answers_on_demand(truths: Truths, body: Body, *, strict: bool) -> list[Answer]:
    question = Question(truths.program, body, strict=strict)
    derive_for(
        truths, truths.program.clauses + question.helpers + question.demands, question.clauses, []
    )
    return question.answers(truths, [])


def violations_on_demand(truths: Truths) -> list[Violation]:
    if constraints := [clause for clause in truths.program.clauses if clause.is_constraint]:
        derive_for(truths, truths.program.clauses, constraints, constraints)
    return violations(truths)


def derive_for(
    truths: Truths, rules: list[Clause], goals: list[Clause], also: list[Clause]
) -> None:
    """Derive what ``goals`` need of ``rules``, and run ``also`` beside that."""
    # Evidence can bear on any fact, and a clause that its callers guard cannot be guarded again.
    if truths.program.rules._evidence or truths.program.callers.inputs:
        truths.derive(rules)
    else:
        truths.derive(rules, rewritten(truths.program, rules, goals)[0] + also)
