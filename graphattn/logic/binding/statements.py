"""What ``rdf/3`` with a variable predicate means for the order in which rules can run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from graphattn.logic.binding.clauses import Clause
from graphattn.logic.language.bodies import substitute
from graphattn.logic.language.strata import Dependencies
from graphattn.logic.language.syntax import (
    STATEMENT,
    Atom,
    Comparison,
    Condition,
    Signature,
    Term,
    Variable,
    is_class,
    is_relation,
)


def keeps_its_predicate(clause: Clause) -> bool:
    """Whether it is like ``rdf(Y, P, O) :- same(X, Y), rdf(X, P, O)``: it never mixes relations."""
    if clause.head.signature != STATEMENT or not isinstance(clause.head.terms[1], Variable):
        return False
    read = [atom for atom, _ in clause.reads() if atom.signature == STATEMENT]
    return (
        len(read) == 1
        and read[0] in clause.body
        and not read[0].negated
        and read[0].terms[1] == clause.head.terms[1]
    )


def instances(clause: Clause, predicates: Sequence[Signature], type_name: str) -> Iterator[Clause]:
    """Such a clause for each relation and class apart, so that each feeds only itself.

    Classes are told apart only where the clause carries the class over unchanged.
    """
    _, predicate, tail = clause.head.terms
    (read,) = (atom for atom in clause.atoms if atom.signature == STATEMENT)
    by_class = isinstance(tail, Variable) and read.terms[2] == tail
    by_class &= any(map(is_class, predicates))
    for name, arity in predicates:
        if (arity == 1 and not by_class) or (by_class and (name, arity) == (type_name, 2)):
            continue
        values: dict[Term, Term] = {predicate: name} if arity == 2 else {predicate: type_name}
        values |= {tail: name} if arity == 1 else {}
        head, *body = (_plain(substitute(p, values), arity) for p in (clause.head, *clause.body))
        if not any(_is_false(part) for part in body) and isinstance(head, Atom):
            shown = tuple(_plain(substitute(p, values), arity) for p in clause.resolved.body)
            resolved = replace(clause.resolved, head=head, body=shown)
            instance = clause.instance and tuple(values.get(t, t) for t in clause.instance)
            yield replace(clause, head=head, body=tuple(body), resolved=resolved, instance=instance)


def _plain(part: Condition, arity: int) -> Condition:
    if not isinstance(part, Atom) or part.signature != STATEMENT:
        return part
    head, predicate, tail = part.terms
    return Atom(str(tail), (head,)) if arity == 1 else Atom(str(predicate), (head, tail))


def _is_false(part: Condition) -> bool:
    return isinstance(part, Comparison) and part.operator == "\\=" and part.left == part.right


def unseen_by_rules(
    clauses: Sequence[Clause], of_graph: Iterable[Signature], type_name: str
) -> set[Signature]:
    """The new relations and classes that are derived from ``rdf/3``, which does not read them.

    Otherwise a rule for ``degree(X, N)`` would count its own facts.
    With ``rdf/3`` in a head, all is read.
    """
    readers = [c for c in clauses if any(atom.signature == STATEMENT for atom, _ in c.reads())]
    if not readers or any(clause.head.signature == STATEMENT for clause in clauses):
        return set()
    rules = [(clause.head.signature, clause.reads()) for clause in clauses]
    apart = Dependencies(rules, type_name, {head for head, _ in rules})
    fed = apart.fed_by({clause.head.signature for clause in readers})
    return {head for head in fed if is_class(head) or is_relation(head)}.difference(of_graph)
