"""``graphattn infer``: apply rules to a graph, write what follows, and answer questions."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from graphattn.cli.loading import check_output, load_graph, load_rules
from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.names import local_name
from graphattn.kg.showing import labelled, plain, shown
from graphattn.kg.truths import check_probability
from graphattn.kg.write.save import output_format
from graphattn.logic import Rules
from graphattn.logic.language.parser import parse_query
from graphattn.logic.language.rule import Axiom
from graphattn.logic.probability.options import checked_k
from graphattn.logic.rules import MAX_SIZE
from graphattn.logic.sparql.text import has_keyword, is_sparql, prefixes_of
from graphattn.logic.values.reading import python_value
from graphattn.render import Result, Table, Tree, counts, legend

if TYPE_CHECKING:  # The rule engine is slow to load, and converting a file does not need it.
    from graphattn.logic import Facts, Proof
    from graphattn.logic.inference.questions import Answer, Violation

_SHOWN_VIOLATIONS = 10
_SIZE_BESIDE_A_QUERY = 500_000  # The facts that checking the constraints may add to a query's.


def infer(args: Namespace) -> Result:
    if not (args.files or args.rules):
        raise InputError("There is nothing to read. Pass a graph's FILE, --rules FILE, or both.")
    checked_k(args.semiring, args.k)
    if not (args.rules or args.ontology) and args.query is None and args.output is None:
        raise InputError(
            "There is nothing to do. Pass --rules FILE, --ontology, or both; or -o OUT to convert."
        )
    if args.why and args.query is None:
        raise InputError("--why explains answers. Ask for some, as in --query 'ancestor(ann, X)'.")
    if args.why and is_sparql(args.query):
        raise InputError("--why needs a query that is a rule's body. For SPARQL, use `ask --why`.")
    if args.only_derived and (args.output is None or not (args.rules or args.ontology)):
        raise InputError("--only-derived needs -o OUT, and --rules FILE or --ontology.")
    check_probability("--min-truth", args.min_truth)
    if args.output is not None:
        output_format(args.output)
        check_output(args.output, [*args.files, *args.rules, *dict(args.context).values()])
    rules = load_rules(args.rules)
    kg = load_graph(args.files, args) if args.files else KnowledgeGraph([], [], [])
    if args.ontology:
        rules = Rules.from_ontology(kg) + rules

    max_size = MAX_SIZE if args.max_size is None else args.max_size
    if is_sparql(args.query):
        return _sparql(rules, kg, args, max_size)
    is_question = args.query is not None and args.output is None and not rules._queries
    outcome = (_ask if is_question else _derive)(rules, kg, args, max_size)
    parts = _report(rules, kg, outcome, args.output)
    if args.query is not None:
        parts.append(_answers(outcome.answers, args.why))
    terms = dict.fromkeys(_terms_shown(outcome, args.why))
    return Result([*parts, legend(labelled(kg, kg.entities, term) for term in terms)])


class _Outcome(NamedTuple):
    derived: int
    violations: list[Violation] | None  # None if they were too costly to look for.
    answers: list[Answer]
    graph: KnowledgeGraph | None  # None if only a query's part has been derived.
    facts: Facts | None = None


def _derive(rules: Rules, kg: KnowledgeGraph, args: Namespace, max_size: int) -> _Outcome:
    has_work = rules or rules._directives or args.min_truth or args.only_derived
    if not has_work and args.query is None:
        outcome = _Outcome(0, [], [], kg)
    else:
        facts = rules.infer(
            kg, semiring=args.semiring, k=args.k, min_truth=args.min_truth, max_size=max_size
        )
        answers = [] if args.query is None else facts.query(args.query)
        graph = facts.only_derived() if args.only_derived else facts
        outcome = _Outcome(facts.num_derived, facts.violations, answers, graph, facts)
    if args.output is not None and outcome.graph is not None:
        outcome.graph.save(args.output)
    return outcome


def _ask(rules: Rules, kg: KnowledgeGraph, args: Namespace, max_size: int) -> _Outcome:
    from graphattn.logic.evaluation.join import SizeError
    from graphattn.logic.inference.export import grown_graph
    from graphattn.logic.inference.on_demand import answers_on_demand, violations_on_demand
    from graphattn.logic.inference.truths import Truths

    truths = rules._bound(kg, args.semiring, args.k, True, max_size)
    answers = answers_on_demand(truths, parse_query(args.query, rules.prefixes), strict=True)
    graph, _ = grown_graph(truths, args.min_truth, given=False)
    derived = len(graph["triples"]) + len(graph["attributes"])
    size = min(max_size, _SIZE_BESIDE_A_QUERY)
    try:
        violations = violations_on_demand(Truths(truths.program, args.semiring, args.k, size))
    except SizeError:
        violations = None
    return _Outcome(derived, violations, answers, None)


def _sparql(rules: Rules, kg: KnowledgeGraph, args: Namespace, max_size: int) -> Result:
    from graphattn.logic.sparql.running import check_query, run_query  # It is slow to load.

    check_query(args.query, prefixes_of(kg, rules.prefixes))  # Before the work of deriving.
    outcome = _derive(rules, kg, Namespace(**vars(args) | {"query": None}), max_size)
    graph = kg if outcome.facts is None else outcome.facts
    rows = [
        {name: python_value(v) if isinstance(v, Literal) else v for name, v in row.items()}
        for row in run_query(graph, args.query)
    ]
    lines = [", ".join(f"{name} = {shown(graph, v)}" for name, v in row.items()) for row in rows]
    if has_keyword(args.query, "ASK"):
        text = "yes" if rows else "no"
    else:
        text = "\n".join(line or "(no variable has a value)" for line in lines) or "No answers."
    data = {"answers": [{"values": plain(row), "truth": 1.0} for row in rows]}
    return Result([*_report(rules, kg, outcome, args.output), Result(text, data)])


def _report(rules: Rules, kg: KnowledgeGraph, outcome: _Outcome, out: str | None) -> list[Result]:
    parts = [_counts(rules, kg, outcome, out), _left_out(rules), _violations(outcome)]
    return [*parts, _unsatisfiable(rules.unsatisfiable(kg)), _probabilities(outcome)]


def _counts(rules: Rules, kg: KnowledgeGraph, outcome: _Outcome, output: str | None) -> Result:
    given, found = len(kg.triple_array) + len(kg.attribute_array), outcome.violations
    numbers = {"rules": len(rules), "given": given, "derived": outcome.derived}
    lines: list[str | Table] = [counts(numbers, derived="for this query" * (outcome.graph is None))]
    if found is None:
        lines.append("Violations were not looked for, which takes long: leave out --query.")
    elif rules.left_out and not found:
        lines.append(
            "No violation was found among the axioms within OWL 2 RL. Others may hide one."
        )
    else:
        lines.append(counts({"violations": len(found)}))
    graph = kg if outcome.graph is None else outcome.graph
    triples, attributes = len(graph.triple_array), len(graph.attribute_array)
    if output is not None:
        lines.append(f"Wrote {triples + attributes:,} statements to {output}.")
        if graph.weak:
            lines.append(f"{len(graph.weak):,} of them are weak, and keep their probabilities.")
    totals = {"triples": triples, "attributes": attributes, "output": output}
    return Result(lines, numbers | totals)


def _probabilities(outcome: _Outcome) -> Result:
    if (facts := outcome.facts) is None:
        return Result("", {"probabilities": {}, "approximate": [], "intervals": {}})
    weighed = facts._truths.queried()
    lines = [
        f"{atom}: {w.truth:.8g}" + f"  [approximate]  {w.ends()}" * w.approximate
        for atom, w in weighed
    ]
    if facts.num_approximate:
        lines.append(
            f"{facts.num_approximate:,} facts are approximate. Their truth is an estimate with a "
            "95% interval, or with top-k a lower bound."
        )
    data = {"probabilities": facts.probabilities, "approximate": facts.approximate}
    return Result(
        lines, data | {"intervals": facts.intervals, "num_approximate": facts.num_approximate}
    )


def _left_out(rules: Rules) -> Result:
    table = Table({"axioms": "{:>12,}", "kind": "{}"}, [(n, k) for k, n in rules.left_out.items()])
    title = "axioms left out, in whole or in part, as they lie outside OWL 2 RL"
    return Result([table], {"left_out": rules.left_out}, title=title)


def _violations(outcome: _Outcome) -> Result:
    if (found := outcome.violations) is None:
        return Result("", {"violations": None})
    shown = [Result([Tree(str(violation))]) for violation in found[:_SHOWN_VIOLATIONS]]
    if len(found) > len(shown):
        shown.append(Result(f"and {len(found) - len(shown):,} more; --json lists them all."))
    listed = [
        {
            "constraint": str(replace(violation.constraint, axiom=Axiom())),
            "axiom": violation.axiom,
            "witnesses": plain(violation.witnesses),
            "truth": violation.truth,
        }
        | _mark(violation.proof)
        for violation in found
    ]
    return Result(shown, {"violations": listed})


def _unsatisfiable(found: dict[str, Violation]) -> Result:
    shown = [Result([Tree(str(each))]) for each in list(found.values())[:_SHOWN_VIOLATIONS]]
    names = (local_name(k) + f" [truth {v.truth:.4g}]" * (v.truth < 1) for k, v in found.items())
    lines = ["These classes can have no member: " + ", ".join(names)] * bool(found)
    listed = [{"class": name, "axiom": v.axiom, "truth": v.truth} for name, v in found.items()]
    return Result([*lines, *shown], {"unsatisfiable": listed})


def _answers(answers: list[Answer], why: bool) -> Result:
    lines, listed = [], []
    for answer in answers:
        proofs = [str(proof) for proof in answer.proofs] if why else []
        lines += [str(answer), *(f"{proof}\n" for proof in proofs)]
        listed.append({"values": plain(answer), "truth": answer.truth} | _mark(answer))
        if why:
            listed[-1]["proofs"] = proofs
    return Result("\n".join(lines).rstrip() or "no", {"answers": listed})


def _mark(found: Answer | Proof) -> dict[str, Any]:
    return {"approximate": True, "interval": found.interval} if found.approximate else {}


def _terms_shown(outcome: _Outcome, why: bool) -> Iterator[str]:
    """The names in the answers, and in the statements that the printed proofs rest on."""
    answers, violations = outcome.answers, outcome.violations or []
    proofs: list[Proof] = [violation.proof for violation in violations[:_SHOWN_VIOLATIONS]]
    proofs += [proof for answer in answers for proof in answer.proofs] if why else []
    rows = chain((answer.values() for answer in answers), *(proof.given() for proof in proofs))
    return (term for row in rows for term in row if isinstance(term, str))
