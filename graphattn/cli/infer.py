"""``graphattn infer``: apply rules to a graph, write what follows, and answer questions."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import add_loading_options, load_graph, load_rules
from graphattn.cli.output import check_output
from graphattn.errors import InputError

if TYPE_CHECKING:
    from graphattn.logic import Facts, Proof, Rules
    from graphattn.logic.inference.facts import Answer

_SHOWN_VIOLATIONS = 10


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="RDF, or TSV or CSV triples")
    add("--rules", action="append", default=[], metavar="R", help="a rules file; may be repeated")
    add("--ontology", action="store_true", help="apply the graph's own RDFS and OWL axioms")
    add("-o", "--output", metavar="OUT", help="write the given and the derived statements here")
    add("--query", metavar="Q", help="print the answers to, say, 'ancestor(ann, X)'")
    add("--why", action="store_true", help="print the proof of each answer")
    add("--min-truth", type=float, default=0.0, metavar="T", help="write no fact that is less true")
    add("--max-size", type=int, metavar="N", help="limit on the number of derived facts")
    add_loading_options(parser)


def _run(args: Namespace) -> Result:
    from graphattn.cli.terminal import legend
    from graphattn.kg.write.save import output_format
    from graphattn.logic.rules import MAX_SIZE, Rules

    if not (args.rules or args.ontology) and args.query is None:
        raise InputError("There are no rules to apply. Pass --rules FILE, --ontology, or both.")
    if args.why and args.query is None:
        raise InputError("--why explains answers. Ask for some, as in --query 'ancestor(ann, X)'.")
    if args.output is not None:
        output_format(args.output)
        check_output(args.output, [*args.files, *args.rules])
    rules = load_rules(args.rules)
    kg = load_graph(args.files, args)
    if args.ontology:
        rules = Rules.from_ontology(kg) + rules

    max_size = MAX_SIZE if args.max_size is None else args.max_size
    facts = rules.infer(kg, min_truth=args.min_truth, max_size=max_size)

    parts = [_counts(rules, facts, args.output), _left_out(rules), _violations(facts)]
    answers = [] if args.query is None else facts.query(args.query)
    if args.query is not None:
        parts.append(_answers(answers, args.why))
    parts.append(Result(legend(facts, _terms_shown(facts, answers, args.why)), {}))
    if args.output is not None:
        facts.save(args.output)
    text = "\n\n".join(part.text for part in parts if part.text)
    return Result(text, {key: value for part in parts for key, value in part.data.items()})


def _counts(rules: Rules, facts: Facts, output: str | None) -> Result:
    triples, attributes = len(facts.triple_array), len(facts.attribute_array)
    counts = {"rules": len(rules), "given": triples + attributes - facts.num_derived}
    counts |= {"derived": facts.num_derived, "violations": len(facts.violations)}
    lines = [f"{name:<12}{count:>12,}" for name, count in counts.items()]
    if output is not None:
        lines.append(f"Wrote {triples + attributes:,} statements to {output}.")
        if any(rule.weight < 1 for rule in rules):
            lines.append("The file holds no truth values: --min-truth leaves out weak facts.")
    totals = {"triples": triples, "attributes": attributes, "output": output}
    return Result("\n".join(lines), counts | totals)


def _left_out(rules: Rules) -> Result:
    lines = [f"{count:>12,}  {kind}" for kind, count in rules.left_out.items()]
    return Result(
        "\n".join(["axioms left out", *lines] if lines else []), {"left_out": rules.left_out}
    )


def _violations(facts: Facts) -> Result:
    shown = [str(violation) for violation in facts.violations[:_SHOWN_VIOLATIONS]]
    if len(facts.violations) > len(shown):
        shown.append(f"and {len(facts.violations) - len(shown):,} more; --json lists them all.")
    listed = [
        {"constraint": str(v.constraint), "witnesses": _plain(v.witnesses), "truth": v.truth}
        for v in facts.violations
    ]
    return Result("\n\n".join(shown), {"violations": listed})


def _answers(answers: list[Answer], why: bool) -> Result:
    lines, listed = [], []
    for answer in answers:
        proofs = [str(proof) for proof in answer.proofs] if why else []
        lines += [str(answer), *(f"{proof}\n" for proof in proofs)]
        listed.append({"values": _plain(answer), "truth": answer.truth})
        if why:
            listed[-1]["proofs"] = proofs
    return Result("\n".join(lines).rstrip() or "no", {"answers": listed})


def _terms_shown(facts: Facts, answers: list[Answer], why: bool) -> Iterator[str]:
    """The names in the answers, and in the statements that the printed proofs rest on."""
    proofs: list[Proof] = [violation.proof for violation in facts.violations[:_SHOWN_VIOLATIONS]]
    proofs += [proof for answer in answers for proof in answer.proofs] if why else []
    rows = chain((answer.values() for answer in answers), *(proof.given() for proof in proofs))
    return (term for row in rows for term in row if isinstance(term, str))


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """For JSON, which has no literals and no infinity."""
    return {
        name: str(value)
        if value in (float("inf"), -float("inf"))
        else getattr(value, "text", value)
        for name, value in values.items()
    }


INFER = Command(
    name="infer",
    summary="Apply rules or an ontology to a graph, with proofs and violated constraints.",
    example="graphattn infer family.ttl --rules family.pl -o all.ttl --query 'uncle(X, cy)' --why",
    add_arguments=_add_arguments,
    run=_run,
)
